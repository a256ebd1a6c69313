"""Show a command that `shlex` quoted, so that pasting it into bash or zsh runs that very command."""

import os
import re
from itertools import groupby

from pipeline.core.notation import printable
from pipeline.report.columns import COLUMNS, width

_QUOTED = r"""\$?'[^']*'|"[^"]*\""""
_WORD = re.compile(rf"(?:--?[a-z-]+ (?=[^-&]))?(?:{_QUOTED}|\S)+")  # an option stays with its value
_PART = re.compile(rf"{_QUOTED}|.")
_CHARACTER = re.compile(r"\\x[0-9a-f]{2}|.")
_CONTINUED = " \\"


def one_line(command: str) -> str:
    """Control characters, which are always inside single quotes, become $'\\x1b'."""
    if command.isprintable():
        return command
    shown = ""
    for plain, chars in groupby(command, lambda char: printable(char) == char):
        run = "".join(chars)
        shown += run if plain else "'$'{}''".format("".join(f"\\x{byte:02x}" for byte in os.fsencode(run)))
    return shown


def folded(command: str, indent: str) -> list[str]:
    """Lines that fit the terminal, joined by backslashes."""
    room = COLUMNS - len(_CONTINUED)
    lines: list[str] = []
    for word in _WORD.findall(one_line(command)):
        first, *rest = _pieces(word, room - len(indent) - 2)
        if not lines:
            lines.append(indent + first)
        elif width(f"{lines[-1]} {first}") <= room and word != "&&":
            lines[-1] += f" {first}"
        else:
            lines[-1] += _CONTINUED
            lines.append(f"{indent}  {first}")
        for piece in rest:  # an indent would end the word
            lines[-1] += "\\"
            lines.append(piece)
    return lines


def _pieces(word: str, room: int) -> list[str]:
    """A long word in pieces, each of which closes the quotes that it opens."""
    if width(word) <= room:
        return [word]
    pieces = [""]
    for part in _PART.findall(word):
        if width(pieces[-1]) > room - len("$'\\x00'"):
            pieces.append("")
        closer = part[-1] if len(part) > 1 else ""
        opener = part[: part.index(closer) + len(closer)]
        pieces[-1] += opener
        for character in _CHARACTER.findall(part.removeprefix(opener).removesuffix(closer)):
            if width(pieces[-1] + character + closer) > room:
                pieces[-1] += closer
                pieces.append(opener)
            pieces[-1] += character
        pieces[-1] += closer
    return pieces
