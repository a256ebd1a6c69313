"""From a job and a kernel to an outcome, in this process: no worker, no file and no registry is involved."""

import traceback
from pathlib import Path

from msgspec import structs

import pipeline
from pipeline.core.errors import GoldenError
from pipeline.core.records import Outcome
from pipeline.core.tensors import InMemory, Tensor
from pipeline.runtime.workers import describe, restart_timeout
from pipeline.stages.execute.messages import Job
from pipeline.stages.execute.worker.backends import Backend
from pipeline.stages.execute.worker.buffers import same_bytes
from pipeline.stages.execute.worker.calling import Kernel, Refusal
from pipeline.stages.execute.worker.launch import Launch, Launcher, Raised
from pipeline.stages.execute.worker.sentinels import Unwritten

# These tell of broken code or of ourselves, and not of inputs that a kernel will not take.
_NO_REFUSALS = (NameError, AttributeError, ImportError, SyntaxError, RecursionError, OSError, GoldenError)
_OURS = str(Path(pipeline.__file__).parent / "stages")


def run_job(job: Job, kernel: Kernel, backend: Backend, launches: int = 2) -> Outcome:
    """The first launch is not timed, since it plans or compiles. Whatever the kernel raises is an outcome too."""
    results, times, done = _Results(packed=kernel.packed), [], 0
    launchers = [Launcher(job, kernel, backend)]
    try:
        if job.earlier_inputs:
            launchers.append(Launcher(structs.replace(job, inputs=job.earlier_inputs), kernel, backend))
            launchers[1].launch(0, keep=False)
        for done in range(launches):
            restart_timeout()
            launch = launchers[0].launch(done, keep=not done)
            results.add(launch, done)
            times.append(launch.milliseconds)
            del launch
        if not backend.is_healthy():  # the kernel may have swallowed the one error that a failed queue raises
            raise GoldenError("the device no longer works after this kernel")
        outcome = job.outcome("ran", launches=launches, times_ms=tuple(times[1:]), **results.fields())
    except Exception as error:
        outcome = _failure(job, error, backend, first=not done)
    violations = next((each.violations for each in launchers if each.violations), ())
    return structs.replace(outcome, violations=violations)


def _failure(job: Job, caught: Exception, backend: Backend, *, first: bool) -> Outcome:
    error = (caught.__cause__ if isinstance(caught, Raised) else None) or caught
    said = isinstance(error, Refusal) or (isinstance(caught, Raised) and not isinstance(error, _NO_REFUSALS))
    refused = said and first and not backend.is_missing(error)
    reason, log = describe(error), ""
    if not isinstance(error, GoldenError):
        lines = traceback.format_exception(error)
        log = "".join(line for line in lines if not line.startswith(f'  File "{_OURS}'))
    if not (said or isinstance(caught, Raised | GoldenError)) or backend.is_fault(error) or not backend.is_healthy():
        return job.outcome("error", reason=reason, log=log, cause="fault")
    return job.outcome("error", reason=reason, log=log, cause="refused" if refused else "")


class _Results:
    """Each bitwise different result. A buffer that was written though another tensor was returned makes one too."""

    def __init__(self, *, packed: bool) -> None:
        self._packed = packed
        self._results: list[dict[str, Tensor]] = []
        self._unwritten: dict[tuple[str, bool], Unwritten] = {}
        self._twice: dict[str, None] = {}

    def add(self, launch: Launch, number: int) -> None:
        outputs = {name: self._settled(name, False, tensor, number) for name, tensor in launch.outputs.items()}
        beside = {name: self._settled(name, True, tensor, number) for name, tensor in launch.beside.items()}
        self._twice |= dict.fromkeys(name for name, tensor in beside.items() if not _same(tensor, outputs[name]))
        for result in (outputs, outputs | beside) if beside else (outputs,):
            if not any(
                all(_same(tensor, known.get(name)) for name, tensor in result.items()) for known in self._results
            ):
                self._results.append({name: _copy(tensor) for name, tensor in result.items()} if number else result)

    def fields(self) -> dict[str, object]:
        masks = {name: mask for (name, _), each in self._unwritten.items() if (mask := each.mask())}
        twice = f"the kernel wrote {', '.join(self._twice)} and returned another tensor for it: both are judged"
        return {"results": self._results, "unwritten": masks, "reason": twice if self._twice else ""}

    def _settled(self, name: str, beside: bool, tensor: Tensor, number: int) -> Tensor:
        if not number:
            self._unwritten[name, beside] = Unwritten(tensor, packed=self._packed)
        known = self._unwritten.get((name, beside))
        return known.settle(tensor, number) if known else tensor


def _same(one: Tensor, other: Tensor | None) -> bool:
    if other is None or (one.dtype, one.shape) != (other.dtype, other.shape):
        return False
    return same_bytes(one.data.whole(), other.data.whole())


def _copy(tensor: Tensor) -> Tensor:
    return structs.replace(tensor, data=InMemory(tensor.data.whole().copy()))
