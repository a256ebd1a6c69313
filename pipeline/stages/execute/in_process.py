"""Run the worker's functions in this process, for pdb, gdb and msprof."""

import os
import re
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from tempfile import NamedTemporaryFile
from typing import Any

from pipeline.core.errors import GoldenError
from pipeline.runtime.workers import Result, WorkerFailure, describe, results_of


class InProcess:
    """Stands in for a `Worker`. Output stays live, and there is no timeout."""

    def __init__(self, watch: re.Pattern[bytes] | None) -> None:
        self._watch = watch
        self._results: Iterator[Any] = iter(())
        self.log = self.noticed = ""
        self.pid = os.getpid()

    def call(self, function: Callable[..., Result], *args: Any, timeout: float | None) -> Result:
        self.send(function, *args, timeout=timeout)
        result: Result = self.receive(timeout)
        return result

    def send(self, function: Callable[..., Any], *args: Any, timeout: float | None) -> None:
        self._results = results_of(function, *args)

    def receive(self, timeout: float | None) -> Any:
        self.log = self.noticed = ""
        try:
            with copying_stderr(self._notice) if self._watch else nullcontext():
                return next(self._results)
        except (Exception, SystemExit) as error:
            if not isinstance(error, GoldenError):
                self.log = traceback.format_exc()
                sys.stderr.write(self.log)
            raise WorkerFailure(describe(error), self.log) from error

    def stop(self, *, gently: bool = False) -> None:
        """There is no other process to end."""

    def kill(self) -> None:
        """Ctrl-C reaches the kernel by itself."""

    def _notice(self, printed: bytes) -> None:
        if self._watch and (match := self._watch.search(printed)):
            self.noticed = match[0].decode(errors="replace")


@contextmanager
def copying_stderr(keep: Callable[[bytes], None]) -> Iterator[None]:
    """Through a process, which still shows the last words of a crash where a thread would not."""
    with NamedTemporaryFile() as copy:
        original = os.dup(2)
        tee = subprocess.Popen(["tee", copy.name], stdin=subprocess.PIPE, stdout=original, start_new_session=True)
        assert tee.stdin
        os.dup2(tee.stdin.fileno(), 2)
        tee.stdin.close()
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)
            with suppress(subprocess.TimeoutExpired):  # a child of the kernel still holds the pipe
                tee.wait(1)
        keep(copy.read())
