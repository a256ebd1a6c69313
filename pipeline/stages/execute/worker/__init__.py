"""What runs beside the kernels. The supervisor imports this file to name its functions, so torch loads on first use."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pipeline.core.errors import GoldenError
from pipeline.core.records import Outcome
from pipeline.runtime.workers import describe
from pipeline.stages.execute import cann
from pipeline.stages.execute.messages import Environment, Identity, Job, Labels, Setup, ends_batch

if TYPE_CHECKING:
    from pipeline.stages.execute.worker.session import Session

_session: "Session"


def count_devices(setup: Setup) -> int:
    try:
        # Where torch_npu is installed but CANN is not set up, importing torch itself fails.
        from pipeline.stages.execute.worker.backends import backend_named

        if count := backend_named(setup.backend).count():
            return count
        cause = "no device is visible"
    except Exception as error:
        cause = describe(error)
    if "No module named 'torch'" in cause:
        advice = "install torch"
    elif setup.backend == "ascend" or "torch_npu" in cause:
        advice = cann.remedy(cause)
    else:
        advice = "check the torch installation"
    without = "" if setup.backend == "cpu" else " To run without one, pass --backend cpu."
    what = {"ascend": "Ascend NPU", "cuda": "CUDA GPU"}.get(setup.backend, "torch")
    raise GoldenError(f"no {what} to run on ({cause}): {advice}.{without}")


def open_device(setup: Setup, index: int) -> str:
    """Probe the device and return its name."""
    from pipeline.stages.execute.worker.session import Session

    global _session
    _session = Session(setup, index)
    return _session.name


def load_kernels(environment: Environment) -> tuple[Identity, Labels]:
    """Also says, by operator, which kernel will run."""
    return _session.load_kernels(environment)


def run(jobs: Sequence[Job]) -> Iterator[Outcome]:
    for job in jobs:
        yield (outcome := _session.run(job))
        if ends_batch(outcome):
            return
        del outcome
