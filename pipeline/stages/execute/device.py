"""One device and the worker that drives it: the unit that a scheduler hands cases to."""

import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from msgspec import structs

from pipeline.core.errors import GoldenError
from pipeline.core.records import Outcome
from pipeline.runtime.workers import LOG_BYTES, Result, Worker, WorkerFailure, standing_by
from pipeline.stages.execute import cann, worker
from pipeline.stages.execute.in_process import InProcess
from pipeline.stages.execute.messages import Environment, Identity, Job, Labels, Setup

MODULES = ("pipeline.stages.execute.worker.session",)
_START_SECONDS = 300  # importing torch_npu from a cold network disk
_PROBE_SECONDS = 120
_LOAD_SECONDS = 30  # the least that importing the user's code gets, however short --timeout is

# torch's idle threads would otherwise spin on the cores that read and write the files.
_ENVIRONMENT = {"OMP_WAIT_POLICY": "PASSIVE"}
_WITHOUT_NPU = {
    "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",  # torch would import torch_npu, which fails where CANN is not set up
    "THP_MEM_ALLOC_ENABLE": "1",  # huge pages for large tensors, as NumPy has them; else page faults take half the time
}
_CHOOSE_THE_CARD = ("ASCEND_RT_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "TILE_FWK_DEVICE_ID")

_has_head_start = ContextVar("has_head_start", default=False)


def environment(setup: Setup) -> dict[str, str]:
    """What a worker gets beyond our own variables."""
    ascend = setup.backend == "ascend"
    defaults = _ENVIRONMENT | ({} if ascend else _WITHOUT_NPU)
    unset = {name: value for name, value in defaults.items() if name not in os.environ}
    return unset | (cann.environment(setup.opp) if ascend else {})


@contextmanager
def head_start(setup: Setup) -> Iterator[None]:
    """Let the first device's worker import torch meanwhile. It touches no device. Within another, it does nothing."""
    if setup.in_process or _has_head_start.get():
        yield
        return
    with standing_by(environment(setup), MODULES):
        before = _has_head_start.set(True)
        try:
            yield
        finally:
            _has_head_start.reset(before)


class Device:
    """`open`; `start` jobs and `finish` each, up to one that `ends_batch`; `recover` if not `ready`; `close`."""

    def __init__(self, setup: Setup, index: int) -> None:
        self.index = index
        self.name = ""
        self.ready = False
        self.lost = ""  # why it is no longer used
        self._setup = setup
        self._ascend = setup.backend == "ascend"
        self._identity: Identity | None = None
        self._kernels: Labels = {}
        watch = re.compile(cann.CPU_FALLBACK.encode()) if self._ascend else None
        ours = environment(setup)
        if self._ascend and setup.in_process:
            os.environ.update(cann.environment(setup.opp))
        self._environment: Environment = {**os.environ, **dict.fromkeys([*ours, *_CHOOSE_THE_CARD])}
        self._worker = InProcess(watch) if setup.in_process else Worker(ours, watch=watch, modules=MODULES)
        self._early: Outcome | None = None  # if the worker died before it had the job
        self._last = ""  # the case that this process launched last
        self._loaded: dict[str, str] = {}  # and what it had loaded by then

    def count(self) -> int:
        """How many devices of its kind this host shows."""
        return self._step("", worker.count_devices, self._setup, timeout=_START_SECONDS)

    def open(self) -> Identity:
        """Start a worker, probe the device and load the kernels, or raise `GoldenError`."""
        self._opened_at, self._last = time.time(), ""
        self.count()
        unhealthy = f"{self._setup.backend} device {self.index} is not usable: "
        self.name = self._step(unhealthy, worker.open_device, self._setup, self.index, timeout=_PROBE_SECONDS)
        seconds = max(self._setup.timeout, _LOAD_SECONDS)
        identity, self._kernels = self._step(
            "cannot load the kernels: ", worker.load_kernels, self._environment, timeout=seconds
        )
        if self._identity and not identity.agrees_with(self._identity):
            raise GoldenError("the kernels or libraries changed during the run")
        self._identity, self.ready = identity, True
        return identity

    def start(self, jobs: Sequence[Job]) -> None:
        """Hand the jobs over. We keep none of their tensors."""
        self._jobs, self._early = deque(job.bare() for job in jobs), None
        try:
            self._worker.send(worker.run, jobs, timeout=self._setup.timeout)
        except WorkerFailure as failure:
            self._early = self._failed(jobs[0], str(failure))

    def finish(self) -> Outcome:
        job = self._jobs.popleft()
        try:
            outcome: Outcome = self._early or self._worker.receive(self._setup.timeout)
        except WorkerFailure as failure:
            outcome = self._failed(job, str(failure))
        if self._worker.noticed:
            outcome = self._failed(job, f"torch_npu fell back to the CPU: {self._worker.noticed}")
        outcome = structs.replace(outcome, log=(self._worker.log + outcome.log)[-LOG_BYTES:], after=self._last)
        if outcome.status != "skipped":
            self._last, self._loaded = job.id, outcome.loaded
        # After one failed launch torch_npu drops later ones silently, and a stray write may have hit anything.
        self.ready = outcome.cause != "fault" and not outcome.violations
        if outcome.cause == "fault":
            self._worker.stop(gently=self._ascend)  # CANN flushes its logs as the process ends
        if outcome.cause and self._ascend:
            return structs.replace(outcome, device_log=cann.device_log(self._worker.pid, self._opened_at))
        return outcome

    def recover(self) -> None:
        """Start afresh and probe. A device that stays unhealthy is `lost`, never reset: others may be using it."""
        if self._setup.in_process:
            self.ready = not self._ascend
            self.lost = "" if self.ready else "after a fault, torch_npu may silently drop this process's launches"
            return
        self._worker.stop()
        try:
            self.open()
        except GoldenError as error:
            self.lost = f"device {self.index} did not recover: {error}"
            self._worker.stop()

    def kill(self) -> None:
        """From any thread: cut short what it is doing."""
        self._worker.kill()

    def close(self) -> None:
        # Exit handlers release a real device, and flush profilers and coverage of the user's code.
        self._worker.stop(gently=self._setup.backend != "cpu" or bool(self._setup.kernels or self._setup.plugins))

    def _step(self, context: str, function: Callable[..., Result], *args: Any, timeout: float) -> Result:
        try:
            result = self._worker.call(function, *args, timeout=timeout)
        except WorkerFailure as failure:
            raise GoldenError(context + str(failure)) from None
        if self._worker.noticed:  # it would not be said again when a kernel does the same
            raise GoldenError(f"{context}torch_npu fell back to the CPU: {self._worker.noticed}")
        return result

    def _failed(self, job: Job, reason: str) -> Outcome:
        kernel = job.label(self._kernels)
        return job.outcome("error", reason=reason, cause="fault", kernel=kernel, device=self.name, loaded=self._loaded)
