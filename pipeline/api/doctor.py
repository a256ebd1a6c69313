"""`golden doctor`: what this host can run, and what to do about the rest."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import pipeline
from pipeline.api.paths import Paths
from pipeline.core.errors import GoldenError
from pipeline.core.results import CaseResult, Status
from pipeline.core.selection import EVERYTHING, Selection
from pipeline.stages.execute.schedule import Indices


@dataclass(frozen=True, kw_only=True)
class Checkup:
    problems: tuple[str, ...] = ()  # with the host or a device; each says what to do
    chip: str = ""
    device: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    cases: list[CaseResult] = field(default_factory=list)  # one per operator; none if there is no device

    @property
    def healthy(self) -> bool:
        """Everything that this chip supports works."""
        statuses = {case.status for case in self.cases}
        return not self.problems and statuses - {Status.SKIPPED} == {Status.PASS}


def doctor(
    *, backend: str = "ascend", devices: Indices = (0,), select: Selection = EVERYTHING, plugins: Paths = ()
) -> Checkup:
    """Take one tiny case per built-in operator through all three stages, in a temporary folder."""
    with TemporaryDirectory(prefix="golden-doctor-") as folder:
        golden, outputs = Path(folder, "golden.h5"), Path(folder, "outputs.h5")
        pipeline.gen(Path(__file__).with_suffix(".yaml"), golden, select=select, plugins=plugins)
        try:
            execution = pipeline.exec(golden, outputs, backend=backend, devices=devices, plugins=plugins)
        except GoldenError as error:
            return Checkup(problems=(str(error),))
        others = [] if backend == "ascend" else [backend]
        made = execution.provenance
        return Checkup(
            problems=execution.problems,
            chip=made.chip,
            device=made.device,
            versions=made.versions,
            cases=pipeline.compare(golden, outputs, allow_backends=others, allow_skipped=True).cases,
        )
