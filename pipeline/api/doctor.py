"""`golden doctor`: what this host can run, whether our verdicts hold on it, and what to do about the rest."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import pipeline
from pipeline.api import doctor_trials
from pipeline.api.paths import Paths, as_paths
from pipeline.core.errors import GoldenError
from pipeline.core.files import replacing
from pipeline.core.provenance import provenance
from pipeline.core.results import CaseResult, Status
from pipeline.core.selection import EVERYTHING, Selection
from pipeline.ops.registry import BUILT_IN, Registry
from pipeline.report import write_reports
from pipeline.report.checkup import lines
from pipeline.stages.execute.schedule import Indices

# Only paths and switches of CANN and torch_npu go into the file: other variables may hold secrets.
_VARIABLES = (
    *("ASCEND_HOME_PATH", "ASCEND_OPP_PATH", "ASCEND_CUSTOM_OPP_PATH", "ASCEND_RT_VISIBLE_DEVICES"),
    *("TASK_QUEUE_ENABLE", "PYTORCH_NPU_ALLOC_CONF", "PYTORCH_NO_NPU_MEMORY_CACHING", "LD_LIBRARY_PATH"),
)


class Trial(NamedTuple):
    """A kernel of ours whose verdict is known beforehand."""

    expected: Status
    case: CaseResult

    @property
    def holds(self) -> bool:
        return self.case.status == self.expected


@dataclass(frozen=True, kw_only=True)
class Checkup:
    problems: tuple[str, ...] = ()  # with the host or a device; each says what to do
    chip: str = ""
    device: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    cases: list[CaseResult] = field(default_factory=list)  # one per operator; none if there is no device
    trials: list[Trial] = field(default_factory=list)
    report: Path | None = None  # the file for a bug report

    @property
    def healthy(self) -> bool:
        """Everything that this chip supports works, and every trial got its verdict."""
        statuses = {case.status for case in self.cases} - {Status.SKIPPED}
        works = statuses <= {Status.PASS} and all(trial.holds for trial in self.trials)
        return bool(not self.problems and works and (statuses or self.trials))


def doctor(
    *,
    backend: str = "ascend",
    devices: Indices = (0,),
    select: Selection = EVERYTHING,
    plugins: Paths = (),
    output: str | Path | None = None,
) -> Checkup:
    """Take one tiny case per built-in operator, and some right and wrong kernels of ours, through all three stages.

    `output` gets a zip of the findings, the logs and the tensors.
    """
    if output is not None and Path(output).exists() and not _is_ours(Path(output)):
        raise GoldenError(f"{output} exists, and is no file of an earlier `golden doctor`")
    with TemporaryDirectory(prefix="golden-doctor-") as name:
        folder, plugins = Path(name), (*as_paths(plugins), Path(doctor_trials.__file__))
        (folder / "suite.yaml").write_text(json.dumps({"cases": _cases()}))
        pipeline.gen(folder / "suite.yaml", folder / "golden.h5", select=select, plugins=plugins)
        try:
            checkup = _examine(folder, backend, devices, plugins)
        except GoldenError as error:
            checkup = Checkup(problems=(str(error),), versions=provenance().versions)
        if output is None:
            return checkup
        settings = [f"{name}={os.environ[name]}" for name in _VARIABLES if name in os.environ]
        Path(output).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(output)) as file, ZipFile(file, "w", ZIP_DEFLATED) as archive:
            archive.writestr("doctor.txt", "\n".join([*lines(checkup), "", *settings, ""]))
            for path in sorted(folder.glob("[!.]*")):
                archive.write(path, path.name)
        return replace(checkup, report=Path(output))


def _is_ours(path: Path) -> bool:
    with suppress(OSError, BadZipFile), ZipFile(path) as archive:
        return "doctor.txt" in archive.namelist()
    return False


def _cases() -> list[dict[str, Any]]:
    registry = Registry()
    operators = [{"id": op, "op": op, "params": dict(registry.get(op).example)} for op in BUILT_IN]
    kinds = {
        way: doctor_trials.AclnnTrial if way == "by_aclnn" else doctor_trials.Trial for way in doctor_trials.EXPECTED
    }
    return operators + [
        {"id": way, "op": kind.name, "params": {"way": way}, "tags": ["trial"]} for way, kind in kinds.items()
    ]


def _examine(folder: Path, backend: str, devices: Indices, plugins: Paths) -> Checkup:
    golden, outputs = folder / "golden.h5", folder / "outputs.h5"
    execution = pipeline.exec(golden, outputs, backend=backend, devices=devices, plugins=plugins)
    others = [] if backend == "ascend" else [backend]
    comparison = pipeline.compare(golden, outputs, allow_backends=others, allow_skipped=True)
    write_reports(comparison, json=folder / "report.json")
    made, expected = execution.provenance, doctor_trials.EXPECTED
    return Checkup(
        problems=execution.problems,
        chip=made.chip,
        device=made.device,
        versions=made.versions,
        cases=[case for case in comparison.cases if case.id not in expected],
        trials=[Trial(Status(expected[case.id]), case) for case in comparison.cases if case.id in expected],
    )
