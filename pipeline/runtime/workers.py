"""A process to run code in that may crash or hang."""

import ctypes
import faulthandler
import gc
import math
import os
import pickle
import re
import select
import signal
import socket
import struct
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from pipeline.core.errors import GoldenError

Result = TypeVar("Result")

LOG_BYTES = 8192
_START_SECONDS = 300  # for Python and our own imports, which do not count against a call's timeout
_EXIT_SECONDS = 5

# Unlike multiprocessing, this never imports the caller's main script again.
_BOOT = "import sys; sys.path[:] = sys.argv[3:]; from pipeline.runtime.workers import serve; serve(*sys.argv[1:3])"
# Its input ends when we do, however we die. A thread in the worker could not act while a kernel holds the GIL.
_WATCHDOG = 'read _; kill -s KILL -- "-$0"'
# The dump of a crash ends with what tells least: the frames of this package, and a list of modules.
_PACKAGE = re.escape(str(Path(__file__).parents[1]))
_OUR_FRAMES = re.compile(
    rf'^(  File "({_PACKAGE}/.*|<string>)", line \d+ in .*\n|\nExtension modules: .*\n?)',
    re.M,
)

_standing_by: list["_Child"] = []

# Set only in a worker.
_supervisor: socket.socket | None = None
_worker_pid = 0


class WorkerFailure(Exception):
    """The call raised, crashed or timed out. `log` is the end of what it printed, with any traceback."""

    def __init__(self, cause: str, log: str = "") -> None:
        super().__init__(cause)
        self.log = log


class Worker:
    """One spawned process, started on the first call and again after a crash or timeout. One call at a time.

    `env` adds to our environment, and `modules` are imported at the start. After each call, `log` is the end of its
    output, `noticed` is the first match of `watch` anywhere in that output, and `pid` is the process that ran it.
    """

    def __init__(
        self,
        env: Mapping[str, str] | None = None,
        *,
        watch: re.Pattern[bytes] | None = None,
        modules: Sequence[str] = (),
    ) -> None:
        self._env, self._watch, self._modules = dict(env or {}), watch, modules
        self._child: _Child | None = None
        self._killed = False
        self._tail = b""
        self.noticed = ""
        self.pid = 0

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        self.stop(gently=failure is None)

    @property
    def log(self) -> str:
        return _OUR_FRAMES.sub("", self._tail.decode(errors="replace"))

    def call(self, function: Callable[..., Result], *args: Any, timeout: float | None) -> Result:
        """Run a module-level function in the process and return its result, or raise `WorkerFailure`."""
        self.send(function, *args, timeout=timeout)
        result: Result = self.receive(timeout)
        return result

    def send(self, function: Callable[..., Any], *args: Any, timeout: float | None) -> None:
        """The first half of `call`. The caller may do other work until it calls `receive`."""
        self._tail, self.noticed = b"", ""
        request = _pack((function, args))
        if self._child is None:
            self._child = _adopted(self._env) or _Child(self._env, self._modules)
            self._child.keep = self._keep
            self.pid = self._child.process.pid
            self._exchange(self._child.send, _pack((callable, (function,))), _START_SECONDS)
            self.receive(_START_SECONDS)
        self._exchange(self._child.send, request, timeout)

    def receive(self, timeout: float | None) -> Any:
        assert self._child
        reply = self._exchange(self._child.receive, timeout)
        try:
            returned, value = pickle.loads(reply[0], buffers=reply[1:])
        except Exception as error:
            returned, value = False, f"its result cannot be read: {describe(error)}"
        if not returned:
            raise WorkerFailure(value, self.log)
        return value

    def stop(self, *, gently: bool = False) -> None:
        """End the process and its children; the next call starts afresh. `gently` lets exit handlers run first."""
        child, self._child = self._child, None
        if child:
            child.end(gently=gently)

    def kill(self) -> None:
        """From any thread: fail the call in progress and every later one."""
        self._killed = True
        if child := self._child:
            child.kill()

    def _exchange(self, step: Callable[..., Result], *args: Any) -> Result:
        assert self._child
        try:
            if self._killed:
                self._child.kill()
            return step(*args)
        except BaseException as error:
            self.stop()
            if isinstance(error, WorkerFailure):
                error.log = self.log
            raise

    def _keep(self, output: bytes) -> None:
        output = self._tail + output
        if self._watch and not self.noticed and (match := self._watch.search(output)):
            self.noticed = match[0].decode(errors="replace")
        self._tail = output[-LOG_BYTES:]


@contextmanager
def standing_by(env: Mapping[str, str], modules: Sequence[str]) -> Iterator[None]:
    """Start a process now and let it import `modules`, for the next `Worker` that would start one just like it."""
    _standing_by.append(child := _Child(env, modules))
    try:
        yield
    finally:
        if _claim(child):
            child.end(gently=False)


def _adopted(env: Mapping[str, str]) -> "_Child | None":
    return next((child for child in _standing_by[:] if child.setting == _setting(env) and _claim(child)), None)


def _claim(child: "_Child") -> bool:
    """Only one thread succeeds."""
    with suppress(ValueError):
        _standing_by.remove(child)
        return True
    return False


def _setting(env: Mapping[str, str]) -> object:
    """All that a new process inherits, and that loading a user's code may have changed since."""
    return {**os.environ, **env}, sys.path[:], Path().stat().st_ino


def describe(error: BaseException) -> str:
    """An exception on one line."""
    message = " ".join(str(error).encode(errors="replace").decode().split())[:1000]
    return message if isinstance(error, GoldenError) else f"{type(error).__name__}: {message}".removesuffix(": ")


class _Child:
    """The process, in a group of its own so that whatever it starts ends with it."""

    def __init__(self, env: Mapping[str, str], modules: Sequence[str] = ()) -> None:
        self.setting = _setting(env)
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
        self._output = self.process.stdout
        self._socket.setblocking(False)
        os.set_blocking(self._output.fileno(), False)
        self._events = select.poll()
        self._events.register(self._output, select.POLLIN)

    def send(self, request: list[memoryview], timeout: float | None) -> None:
        with self._explaining(timeout):
            _send(self._socket, request, self._waiting_for(select.POLLOUT, timeout))

    def receive(self, timeout: float | None) -> list[Any]:
        with self._explaining(timeout):
            while not (reply := _receive(self._socket, self._waiting_for(select.POLLIN, timeout))):
                pass  # an empty message is `restart_timeout`
        self._drain()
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
                self.keep(output)
            else:
                self._events.unregister(self._output)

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


def _pack(value: object) -> list[memoryview]:
    """A pickle, and then its large arrays, which go to the socket from where they lie."""
    large: list[memoryview] = []

    def in_band(buffer: pickle.PickleBuffer) -> bool:
        if small := buffer.raw().nbytes < 1 << 16:
            return small
        large.append(buffer.raw())
        return False

    return [memoryview(pickle.dumps(value, protocol=5, buffer_callback=in_band)), *large]


def _send(connection: socket.socket, parts: list[memoryview], wait: Callable[[], None]) -> None:
    sizes = struct.pack(f"{len(parts) + 1}Q", len(parts), *map(len, parts))
    for part in (memoryview(sizes + parts[0]), *parts[1:]):
        _move(connection.send, part, wait)


def _receive(connection: socket.socket, wait: Callable[[], None]) -> list[Any]:
    def take(size: int) -> Any:
        buffer = np.empty(size, np.uint8)
        _move(connection.recv_into, buffer.data, wait)
        return buffer

    [count] = struct.unpack("Q", take(8))
    return [take(size) for size in struct.unpack(f"{count}Q", take(8 * count))]


def _move(transfer: Callable[[memoryview], int], rest: memoryview, wait: Callable[[], None]) -> None:
    while rest:
        try:
            moved = transfer(rest)
        except BlockingIOError:
            wait()
            continue
        if not moved:
            raise EOFError
        rest = rest[moved:]


def restart_timeout() -> None:
    """For a function that runs in a worker: give its next step the whole timeout. Elsewhere, nothing."""
    if _supervisor:
        _end_if_forked()
        _supervisor.sendall(struct.pack("Q", 0))


def serve(descriptor: str, modules: str) -> None:
    """The worker's side: answer calls until the other end closes."""
    global _supervisor, _worker_pid
    _worker_pid = os.getpid()
    del sys.argv[1:]
    _import_ahead(modules.split())
    os.set_inheritable(int(descriptor), False)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, chain=True)
    flush_c_streams = partial(ctypes.CDLL(None).fflush, None)
    with socket.socket(fileno=int(descriptor)) as connection, suppress(EOFError, ConnectionError):
        _supervisor = connection
        connection.setblocking(True)
        while True:
            reply = _answer(_receive(connection, lambda: None))
            _end_if_forked()
            flush_c_streams()
            _send(connection, reply, lambda: None)
            del reply


def _import_ahead(modules: Sequence[str]) -> None:
    gc.disable()  # importing torch makes no garbage, and looking for some takes a fifth of its time
    try:
        for name in modules:
            import_module(name)
    except Exception:  # start afresh, so that the call that needs the module meets this same error
        os.execv(sys.executable, [*sys.orig_argv[:5], "", *sys.orig_argv[6:]])
    gc.freeze()
    gc.enable()


def _end_if_forked() -> None:
    """A forked copy that returns or calls sys.exit would answer too, and its reply would be taken for the next."""
    if os.getpid() != _worker_pid:
        os._exit(0)


def _answer(request: list[Any]) -> list[memoryview]:
    try:
        function, args = pickle.loads(request[0], buffers=request[1:])
        return _pack((True, function(*args)))
    except BaseException as error:
        traceback.print_exc()
        return _pack((False, describe(error)))
