"""Read an earlier JSON report, and say what has changed since. Changes inform; they never decide the verdict."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from pipeline.core.errors import GoldenError
from pipeline.core.notation import number
from pipeline.core.results import CaseResult, Change, Comparison, Status

# Past what another order of summation, or a busy host, brings about.
_ERROR_GROWTH = 3
_TIME_GROWTH, _TIME_NOISE_MS = 1.5, 0.05

_KINDS = ("newly_failing", "newly_fixed", "larger_error", "slower")


class ReportedOutput(Struct):
    max_abs_error: float | None = None


class ReportedCase(Struct):
    """Only what is needed of a case, so that reports of other releases still read."""

    id: str
    status: Status
    backend: str
    chip: str
    outputs: dict[str, ReportedOutput] = {}
    kernel_ms: float | None = None
    known_failure: str | None = None


class _Report(Struct):
    verdict: str
    cases: list[ReportedCase]


def read_report(path: Path | str) -> list[ReportedCase]:
    try:
        return msgspec.json.decode(Path(path).read_text("utf-8-sig"), type=_Report).cases
    except OSError as error:
        raise GoldenError(f"cannot read {path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise GoldenError(f"{path} is not a report from `golden compare --json`: {error}") from None


def since(comparison: Comparison, path: Path | str) -> Comparison:
    earlier = {(case.id, case.backend, case.chip): case for case in read_report(path)}
    pairs = [(case, earlier.get((case.id, case.backend, case.chip))) for case in comparison.cases]
    if not any(before for _, before in pairs):
        note = f"the previous report, {path}, has none of these cases on these chips, so no changes are shown"
        return structs.replace(comparison, notes=[*comparison.notes, note])
    changes = [change for case, before in pairs for change in _changes(case, before)]
    return structs.replace(comparison, changes=sorted(changes, key=lambda change: _KINDS.index(change.kind)))


def _changes(case: CaseResult, before: ReportedCase | None) -> Iterator[Change]:
    change = partial(Change, id=case.id, backend=case.backend, chip=case.chip)
    history = f"was {before.status.value if before else 'not there'}, now {case.status.value}"
    failed_before = before is not None and not before.status.harmless
    if not case.status.harmless and not failed_before:
        yield change(kind="newly_failing", message=history)
    elif case.status is Status.PASS and failed_before:
        yield change(kind="newly_fixed", message=history)
    elif case.status is Status.PASS and before and before.status is Status.PASS:
        for name, output in case.outputs.items():
            old, new = before.outputs.get(name, ReportedOutput()).max_abs_error, output.max_abs_error
            only_rounding = output.max_ulp_error is not None and output.max_ulp_error <= 1
            if old is not None and new is not None and new > _ERROR_GROWTH * old and not only_rounding:
                yield change(
                    kind="larger_error", message=f"max abs error of {name} was {number(old)}, now {number(new)}"
                )
        old, new = before.kernel_ms, case.kernel_ms
        if old is not None and new is not None and new > max(_TIME_GROWTH * old, old + _TIME_NOISE_MS):
            yield change(kind="slower", message=f"kernel time was {number(old)} ms, now {number(new)} ms")
