"""What is printed must not decide a job's outcome."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import click

from pipeline.core.notation import printable
from pipeline.report.logs import inert


class _Pipe(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())  # or it would fail again at exit
            if isinstance(error, BrokenPipeError):
                return len(data)
            raise


class _Inert:
    """Also for what click and the user's own code print."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._line = stream, ""

    def write(self, text: str) -> int:
        """A line may come in pieces, so each is read after what it continues."""
        whole = inert(self._line + text)
        self._stream.write(whole[len(self._line) :])
        line = whole[max(whole.rfind("\n"), whole.rfind("\r")) + 1 :].lstrip()
        self._line = line if len(line) < 100 else f"...{line[-20:]}"
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def harmless() -> Iterator[None]:
    """Carry on when the reader leaves, as `head` does, spell out what the encoding lacks, and command no CI system."""
    before = sys.stdout, sys.stderr
    for name in ("stdout", "stderr"):
        if stream := getattr(sys, name):
            if stream is getattr(sys, f"__{name}__"):
                pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
                stream = io.TextIOWrapper(pipe, stream.encoding, "backslashreplace", line_buffering=True)
            setattr(sys, name, _Inert(stream))
    try:
        yield
    finally:
        sys.stdout, sys.stderr = before


def say(lines: Iterable[str], *, err: bool = False) -> None:
    for line in lines:
        click.echo(printable(line), err=err)
