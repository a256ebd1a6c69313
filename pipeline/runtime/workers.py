"""A process to run code in that may crash or hang."""

import ctypes
import faulthandler
import gc
import os
import pickle
import re
import signal
import socket
import struct
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from types import GeneratorType
from typing import Any, TypeVar

from pipeline.core.errors import GoldenError
from pipeline.runtime.child import Child, setting_of
from pipeline.runtime.child import WorkerFailure as WorkerFailure
from pipeline.runtime.wire import END_OF_OUTPUT, pack, receive, send

Result = TypeVar("Result")

LOG_BYTES = 8192
_UNNOTICED_SECONDS = 0.01  # of a timeout; telling the supervisor would take longer than a tiny step
_YOUNG_OBJECTS = 5000  # between looks for garbage; a batch of results is not yet any
_START_SECONDS = 300  # for Python and our own imports, which do not count against a call's timeout

# The dump of a crash ends with what tells least: the frames of this package, and a list of modules.
_PACKAGE = re.escape(str(Path(__file__).parents[1]))
_OUR_FRAMES = re.compile(
    rf'^(  File "({_PACKAGE}/.*|<string>)", line \d+ in .*\n|\nExtension modules: .*\n?)',
    re.M,
)

_standing_by: list["Child"] = []

# Set only in a worker.
_supervisor: socket.socket | None = None
_worker_pid = 0
_restarted = 0.0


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
        self._child: Child | None = None
        self._killed = self._answered = False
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
        """The first half of `call`. The caller may do other work until it calls `receive`.

        A generator runs ahead, and each item is received like a call's result. The caller must know how many come.
        """
        self._tail, self.noticed, self._answered = b"", "", False
        request = pack((function, args))
        if self._child is None:
            self._child = _adopted(self._env) or Child(self._env, self._modules)
            self._child.keep = self._keep
            self.pid = self._child.process.pid
            self._exchange(self._child.send, pack((callable, (function,))), _START_SECONDS)
            self.receive(_START_SECONDS)
            self._answered = False  # what the start printed counts for this call
        self._exchange(self._child.send, request, timeout)

    def receive(self, timeout: float | None) -> Any:
        assert self._child
        if self._answered:
            self._tail, self.noticed = b"", ""
        self._answered = True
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
    _standing_by.append(child := Child(env, modules))
    try:
        yield
    finally:
        if _claim(child):
            child.end(gently=False)


def _adopted(env: Mapping[str, str]) -> "Child | None":
    return next((child for child in _standing_by[:] if child.setting == setting_of(env) and _claim(child)), None)


def _claim(child: "Child") -> bool:
    """Only one thread succeeds."""
    with suppress(ValueError):
        _standing_by.remove(child)
        return True
    return False


def describe(error: BaseException) -> str:
    """An exception on one line."""
    message = " ".join(str(error).encode(errors="replace").decode().split())[:1000]
    return message if isinstance(error, GoldenError) else f"{type(error).__name__}: {message}".removesuffix(": ")


def restart_timeout() -> None:
    """For a function that runs in a worker: give its next step the whole timeout. Elsewhere, nothing."""
    global _restarted
    if _supervisor and time.monotonic() - _restarted > _UNNOTICED_SECONDS:
        _end_if_forked()
        _restarted = time.monotonic()
        _supervisor.sendall(struct.pack("Q", 0))


def serve(descriptor: str, modules: str) -> None:
    """The worker's side: answer calls until the other end closes."""
    global _supervisor, _worker_pid
    _worker_pid = os.getpid()
    del sys.argv[1:]
    output = os.dup(1)  # a user's code may redirect its own
    _import_ahead(modules.split())
    os.set_inheritable(int(descriptor), False)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, chain=True)
    flush_c_streams = partial(ctypes.CDLL(None).fflush, None)
    with socket.socket(fileno=int(descriptor)) as connection, suppress(EOFError, ConnectionError):
        _supervisor = connection
        connection.setblocking(True)
        while True:
            for reply in _answers(receive(connection, lambda: None)):
                _end_if_forked()
                flush_c_streams()
                os.write(output, END_OF_OUTPUT)
                send(connection, reply, lambda: None)
                reply.clear()


def _import_ahead(modules: Sequence[str]) -> None:
    gc.disable()  # importing torch makes no garbage, and looking for some takes a fifth of its time
    try:
        for name in modules:
            import_module(name)
    except Exception:  # start afresh, so that the call that needs the module meets this same error
        os.execv(sys.executable, [*sys.orig_argv[:5], "", *sys.orig_argv[6:]])
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    gc.enable()


def _end_if_forked() -> None:
    """A forked copy that returns or calls sys.exit would answer too, and its reply would be taken for the next."""
    if os.getpid() != _worker_pid:
        os._exit(0)


def results_of(function: Callable[..., Any], *args: Any) -> Iterator[Any]:
    """What `Worker.receive` is to give, in turn."""
    result = function(*args)
    yield from result if isinstance(result, GeneratorType) else [result]


def _answers(request: list[Any]) -> Iterator[list[memoryview]]:
    try:
        function, args = pickle.loads(request[0], buffers=request[1:])
        for result in results_of(function, *args):
            yield pack((True, result))
            del result
    except GeneratorExit:  # the supervisor has gone
        raise
    except BaseException as error:
        traceback.print_exc()
        yield pack((False, describe(error)))
