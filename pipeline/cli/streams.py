"""What is printed must not decide a job's outcome."""

import io
import os
import sys
from collections.abc import Iterable
from typing import Any

import click

from pipeline.core.notation import printable


class _Pipe(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())  # or it would fail again at exit
            if isinstance(error, BrokenPipeError):
                return len(data)
            raise


def make_forgiving() -> None:
    """Carry on when the reader leaves, as `head` does, and spell out characters that the encoding lacks."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream and stream is getattr(sys, f"__{name}__"):
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(pipe, stream.encoding, "backslashreplace", line_buffering=True))


def say(lines: Iterable[str], *, err: bool = False) -> None:
    for line in lines:
        click.echo(printable(line), err=err)
