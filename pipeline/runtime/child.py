"""A worker's process, as its supervisor holds it."""

import math
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.runtime.wire import END_OF_OUTPUT, receive, send

_EXIT_SECONDS = 5
# Unlike multiprocessing, this never imports the caller's main script again.
_BOOT = "import sys; sys.path[:] = sys.argv[3:]; from pipeline.runtime.workers import serve; serve(*sys.argv[1:3])"
# Its input ends when we do, however we die. A thread in the worker could not act while a kernel holds the GIL.
_WATCHDOG = 'read _; kill -s KILL -- "-$0"'


class WorkerFailure(Exception):
    """The call raised, crashed or timed out. `log` is the end of what it printed, with any traceback."""

    def __init__(self, cause: str, log: str = "") -> None:
        super().__init__(cause)
        self.log = log


class Child:
    """The process, in a group of its own so that whatever it starts ends with it."""

    def __init__(self, env: Mapping[str, str], modules: Sequence[str] = ()) -> None:
        self.setting = setting_of(env)
        self.keep: Callable[[bytes], None] = lambda output: None
        self._socket, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-c", _BOOT, str(theirs.fileno()), " ".join(modules), *map(str, sys.path)],
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, str(self.process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self.process.stdout
        self._output, self._ahead = self.process.stdout, b""  # what was read of it, but is not yet this call's
        self._socket.setblocking(False)
        os.set_blocking(self._output.fileno(), False)
        self._events = select.poll()
        self._events.register(self._output, select.POLLIN)

    def send(self, request: list[memoryview], timeout: float | None) -> None:
        with self._explaining(timeout):
            send(self._socket, request, self._waiting_for(select.POLLOUT, timeout))

    def receive(self, timeout: float | None) -> list[Any]:
        with self._explaining(timeout):
            while not (reply := receive(self._socket, self._waiting_for(select.POLLIN, timeout))):
                pass  # an empty message is `restart_timeout`
        self._pass_on()
        if not self._ahead:
            self._drain()
        self._ahead = self._ahead.removeprefix(END_OF_OUTPUT)
        return reply

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def end(self, *, gently: bool) -> None:
        self._socket.close()
        try:
            if gently:
                self._await_exit(_EXIT_SECONDS)
        finally:
            self.kill()
            self._watchdog.kill()
            self._watchdog.communicate()
            self._await_exit(_EXIT_SECONDS)  # a process stuck in a driver outlasts even SIGKILL
            self._output.close()

    @contextmanager
    def _explaining(self, timeout: float | None) -> Iterator[None]:
        try:
            yield
            return
        except TimeoutError:
            self.process.send_signal(signal.SIGUSR1)  # prints where it hangs, and ends it
            self._await_exit(1)
            cause = f"timed out after {timeout:g} s"
        except (EOFError, ConnectionError):
            self._await_exit(_EXIT_SECONDS)
            cause = _cause_of_death(self.process.returncode)
        self._drain()
        self.keep(self._ahead.replace(END_OF_OUTPUT, b""))
        self._ahead = b""
        raise WorkerFailure(cause) from None

    def _waiting_for(self, event: int, timeout: float | None) -> Callable[[], None]:
        return partial(self._wait, event, time.monotonic() + (math.inf if timeout is None else timeout))

    def _wait(self, event: int, deadline: float) -> None:
        """Return soon after the socket is ready. Its end does not tell of a death, since a child may hold it open."""
        self._events.register(self._socket, event)
        dead = self.process.poll() is not None
        ready = dict(self._events.poll(0 if dead else 50))
        if self._output.fileno() in ready:
            self._drain()
        if self._socket.fileno() not in ready:
            if dead:
                raise EOFError
            if time.monotonic() > deadline:
                raise TimeoutError

    def _drain(self) -> None:
        """One read takes all that a pipe can hold."""
        with suppress(BlockingIOError, KeyError):
            if output := os.read(self._output.fileno(), 1 << 20):
                self._ahead += output
            else:
                self._events.unregister(self._output)
        self._pass_on()

    def _pass_on(self) -> None:
        output = self._ahead.partition(END_OF_OUTPUT)[0]
        self._ahead = self._ahead[len(output) :]
        if output:
            self.keep(output)

    def _await_exit(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and time.monotonic() < deadline:
            self._drain()
            time.sleep(0.002)


def _cause_of_death(status: int | None) -> str:
    if status is None:
        return "the process stopped answering"
    if status >= 0:
        return f"the process exited with status {status}"
    if status == -signal.SIGKILL:
        return "killed by SIGKILL (out of memory?)"
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    return f"crashed with {name} ({signal.strsignal(-status)})"


def setting_of(env: Mapping[str, str]) -> object:
    """All that a new process inherits, and that loading a user's code may have changed since."""
    return {**os.environ, **env}, sys.path[:], Path().stat().st_ino
