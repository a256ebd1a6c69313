"""Which cases a report shows first, since most formats have room for only some."""

import re
from collections import Counter
from collections.abc import Iterable

from pipeline.core.results import CaseResult, Change, Comparison, Status, target_of

_NUMBERS = re.compile(r"\b(0x[0-9a-f]+|\d+([.,]\d+)*(e[+-]?\d+)?)\b")
_SEVERITY = {status: rank for rank, status in enumerate(Status)}


def urgency(case: CaseResult) -> tuple[bool, int]:
    """Sorts what fails the run first, then known failures, passes and skips."""
    return not case.blocking, len(Status) if case.status is Status.SKIPPED else _SEVERITY[case.status]


def failures(comparison: Comparison) -> list[CaseResult]:
    """The cases that fail the run. Each operator and status takes its turn, so one bug does not crowd out the rest."""
    seen: Counter[tuple[str, Status]] = Counter()

    def turn(case: CaseResult) -> tuple[int, int]:
        seen[case.op, case.status] += 1
        return seen[case.op, case.status], _SEVERITY[case.status]

    return sorted((case for case in comparison.cases if case.blocking), key=turn)


def cause(case: CaseResult) -> str:
    """A few words that failures of one kind have in common: the diagnosis, or else the reason without its numbers."""
    if kind := next((finding.kind for output in case.outputs.values() for finding in output.diagnosis), None):
        return kind.replace("_", " ")
    if any(output.mismatches for output in case.outputs.values()):
        return "wrong values"
    return f"{case.status.value}: {_NUMBERS.sub('N', case.reason[:300])[:90]}".removesuffix(": ")


def by_cause(cases: Iterable[CaseResult]) -> dict[str, list[CaseResult]]:
    """The commonest first."""
    groups: dict[str, list[CaseResult]] = {}
    for case in cases:
        groups.setdefault(cause(case), []).append(case)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def tolerance_used(case: CaseResult) -> float | None:
    return max((each.tolerance_used for each in case.outputs.values() if each.tolerance_used is not None), default=None)


def closest_passes(comparison: Comparison) -> list[CaseResult]:
    passes = (case for case in comparison.cases if case.status is Status.PASS)
    return sorted(passes, key=lambda case: -(tolerance_used(case) or 0))


def targets(comparison: Comparison) -> list[str]:
    return list(dict.fromkeys(map(target_of, comparison.cases)))


def matrix(comparison: Comparison) -> dict[str, dict[str, CaseResult]]:
    """Results by case id and target. Cases that failed, or were skipped everywhere, come first."""
    rows: dict[str, dict[str, CaseResult]] = {}
    for case in comparison.cases:
        rows.setdefault(case.id, {})[target_of(case)] = case

    def place(name: str) -> tuple[bool, bool, int]:
        harmless, severity = min(map(urgency, rows[name].values()))
        return harmless, severity < len(Status), severity

    return {name: rows[name] for name in sorted(rows, key=place)}


def changes(comparison: Comparison) -> dict[tuple[str, str], list[Change]]:
    """By case id and target."""
    found: dict[tuple[str, str], list[Change]] = {}
    for change in comparison.changes:
        found.setdefault((change.id, target_of(change)), []).append(change)
    return found
