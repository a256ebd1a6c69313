"""What `golden doctor` prints."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pipeline.core.results import CaseResult

if TYPE_CHECKING:
    from pipeline.api.doctor import Checkup


def lines(checkup: "Checkup") -> Iterator[str]:
    rows = [("chip", checkup.chip), ("device", checkup.device), *checkup.versions.items()]
    rows += [(case.op, _verdict(case)) for case in checkup.cases]
    missed = [trial for trial in checkup.trials if not trial.holds]
    rows += [(trial.case.id, f"should be {trial.expected.value}, but is {_verdict(trial.case)}") for trial in missed]
    if count := len(checkup.trials):
        held = f"{count - len(missed)} of {count} right and deliberately wrong kernels got the verdict that they should"
        rows.append(("verdicts", f"{'DO NOT ALL HOLD' if missed else 'hold'} here: {held}"))
    rows += [("problem", problem) for problem in checkup.problems]
    rows.append(("for a bug report", str(checkup.report or "")))
    width = max(len(name) for name, _ in rows)
    return (f"{name:{width}}  {text}" for name, text in rows if text)


def _verdict(case: CaseResult) -> str:
    return f"{case.status.value}: {case.reason}".removesuffix(": ")
