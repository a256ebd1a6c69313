"""One worker's life: open a device, load the kernels, run cases."""

import sys
from pathlib import Path

from msgspec import structs

import pipeline
from pipeline.core.errors import GoldenError
from pipeline.core.records import Outcome
from pipeline.runtime.user_code import home
from pipeline.stages.execute.aclnn.search import custom_code
from pipeline.stages.execute.digests import combined, digest_of
from pipeline.stages.execute.messages import Environment, Identity, Job, Labels, Setup
from pipeline.stages.execute.worker.backends import backend_named
from pipeline.stages.execute.worker.footprint import Footprint
from pipeline.stages.execute.worker.kernels import Kernels
from pipeline.stages.execute.worker.running import run_job

_OURS = Path(pipeline.__file__).parent
_LAUNCHES_FOR_SAME_BITS = 3


class Session:
    def __init__(self, setup: Setup, index: int) -> None:
        self._setup, self._ascend = setup, setup.backend == "ascend"
        self._backend = backend_named(setup.backend)
        self.name = self._backend.open(index)
        self._backend.probe()

    def load_kernels(self, environment: Environment) -> tuple[Identity, Labels]:
        """The identity is taken before any operator is looked up, so that it does not depend on the selected cases."""
        setup, versions = self._setup, self._backend.versions()
        self._footprint = Footprint(environment)
        self._kernels = Kernels(setup)
        named = self._kernels.files()
        self._footprint.update(self._kernels.user_files())
        at_import = self._footprint.take_files()
        code = [*named, _OURS / "stages" / "execute", _OURS / "ops", *(custom_code() if self._ascend else ())]
        options = {"--repeat": setup.repeat > 1 and setup.repeat, "--in-process": setup.in_process and "on"}
        options["--opp"] = ":".join(setup.opp)
        identity = Identity(
            chip=self._backend.chip,
            versions=versions | {name: str(value) for name, value in options.items() if value},
            source_digest=combined(digest_of(str(path)) for path in named if path.suffix == ".py"),
            code_digest=combined([*at_import, *(digest_of(str(path)) for path in code)]),
        )
        self._labels = {(op, owner): self._kernels.label(op, owner) for op, owner in setup.operators}
        return identity, self._labels

    def run(self, job: Job) -> Outcome:
        setup, label = self._setup, job.label(self._labels)
        try:
            limited = self._ascend and not setup.ignore_limits
            if limited and (reason := self._kernels.unsupported(job, self._backend.chip)):
                return job.outcome("skipped", reason=reason, kernel=label, device=self.name)
            kernel = self._kernels.find(job)
        except GoldenError as error:
            return job.outcome("error", reason=str(error), kernel=label, device=self.name)
        launches = max(1 if setup.in_process else 1 + setup.repeat, _LAUNCHES_FOR_SAME_BITS * job.deterministic)
        outcome = run_job(job, kernel, self._backend, launches)
        if setup.in_process:
            sys.stderr.write(outcome.log)
        self._footprint.update(filter(None, [home(kernel.code)]), kernel.files)
        return structs.replace(outcome, kernel=kernel.label or label, device=self.name, loaded=self._footprint.loaded)
