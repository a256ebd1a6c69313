"""Show a command that `shlex` quoted, so that pasting it into bash or zsh runs that very command."""

import os
from itertools import groupby

from pipeline.core.notation import printable
from pipeline.report.logs import inert


def one_line(command: str) -> str:
    """Control characters, which are always inside single quotes, become $'\\x1b'."""
    command = inert(command, filler="''")  # likewise inside quotes, where the shell drops this filler
    if command.isprintable():
        return command
    shown = ""
    for plain, chars in groupby(command, lambda char: printable(char) == char):
        run = "".join(chars)
        shown += run if plain else "'$'{}''".format("".join(f"\\x{byte:02x}" for byte in os.fsencode(run)))
    return shown
