"""One worker's life: open a device, load the kernels, run cases."""

from pathlib import Path

import torch

import pipeline
from pipeline.core.errors import GoldenError
from pipeline.core.records import Outcome
from pipeline.core.tensors import Tensor
from pipeline.runtime.workers import restart_timeout
from pipeline.stages.execute.messages import Identity, Job, Labels, Setup
from pipeline.stages.execute.worker.backends import BACKENDS
from pipeline.stages.execute.worker.kernels import Kernels
from pipeline.stages.execute.worker.launch import launch
from pipeline.stages.execute.worker.user_code import code_digest, loaded_files


class Session:
    def __init__(self, setup: Setup, index: int) -> None:
        self._setup = setup
        self._backend = BACKENDS[setup.backend]()
        self.name = self._backend.open(index)
        self._device_type = self._probe()

    def load_kernels(self) -> tuple[Identity, Labels]:
        setup, versions = self._setup, self._backend.versions()
        users = setup.kernels or setup.plugins
        before = loaded_files() if users else set()
        self._kernels = Kernels(setup)
        named = self._kernels.files()
        ours = Path(pipeline.__file__).parent
        code = [*named, *ours.glob("stages/execute/**/*.py"), *ours.glob("ops/**/*.py")]
        if users:
            code += [path for path in loaded_files() - before if ours not in path.parents]
        identity = Identity(
            chip=self._backend.chip,
            versions=versions,
            source_digest=code_digest(path for path in named if path.suffix == ".py"),
            code_digest=code_digest(code, (setup.repeat, setup.ignore_limits, setup.in_process)),
        )
        return identity, self._kernels.labels

    def run(self, job: Job) -> Outcome:
        """What is raised from here costs the process its life; what is known before the first launch does not."""
        setup, known = self._setup, {"kernel": self._kernels.labels[job.op, job.owner], "device": self.name}
        try:
            limited = self._backend.is_ascend and not setup.ignore_limits
            if limited and (reason := self._kernels.unsupported(job, self._backend.chip)):
                return job.outcome("skipped", reason=reason, **known)
            kernel = self._kernels.find(job)
        except GoldenError as error:
            return job.outcome("error", reason=str(error), **known)

        launches = 1 if setup.in_process else 1 + setup.repeat
        results: dict[object, dict[str, Tensor]] = {}
        violations: list[str] = []
        times = []
        for number in range(launches):
            if number:
                restart_timeout()
            outputs, damage, milliseconds = launch(job, kernel, self._backend, self._device_type)
            results.setdefault(tuple((out.dtype, out.shape, out.data.digest) for out in outputs.values()), outputs)
            violations = violations or damage
            times.append(milliseconds)
        return job.outcome(
            "ran",
            results=list(results.values()),
            launches=launches,
            violations=tuple(violations),
            times_ms=tuple(times[1:]),  # the first launch plans or compiles
            **known,
        )

    def _probe(self) -> str:
        """Check the values, since a failed queue drops work without a word. Returns the type of the device."""
        host = torch.arange(1, 257, dtype=torch.float32)
        on_device = host.to(self._backend.device)
        doubled, _ = self._backend.timed(lambda: on_device + on_device)
        if not torch.equal(doubled.cpu(), 2 * host):
            raise GoldenError("it gave a wrong sum")
        return on_device.device.type
