"""Show a command, quoted as `shlex` does it, so that pasting it into bash or zsh runs that very command."""

import re
import shlex
from itertools import groupby

from pipeline.report.text import COLUMNS, printable, width

_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")
_CONTINUED = " \\"


def one_line(command: str) -> str:
    if command.isprintable():
        return command
    return " ".join(_quote(_value(word)) if "'" in word else printable(word) for word in _WORD.findall(command))


def folded(command: str, indent: str) -> list[str]:
    """Lines that fit the terminal, joined by backslashes."""
    room = COLUMNS - len(_CONTINUED)
    lines: list[str] = []
    for word in _WORD.findall(command):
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
    """A word in parts that are each quoted on their own."""
    if width(whole := one_line(word)) <= room:
        return [whole]
    value, quote = (_value(word), _quote) if "'" in word else (word, printable)
    pieces = [""]
    for char in value:
        if width(quote(pieces[-1] + char)) > room:
            pieces.append("")
        pieces[-1] += char
    return [quote(piece) for piece in pieces]


def _value(word: str) -> str:
    return "".join(shlex.split(word))


def _quote(value: str) -> str:
    """Control characters go as $'\\x1b', which the shell turns back into them."""
    quoted = ""
    for plain, chars in groupby(value, str.isprintable):
        run = "".join(chars)
        escaped = "".join(f"\\x{byte:02x}" for byte in run.encode(errors="surrogateescape"))
        quoted += shlex.quote(run) if plain else f"$'{escaped}'"
    return quoted or "''"
