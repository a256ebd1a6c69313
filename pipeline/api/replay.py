"""Failures that need an earlier case: tell them by trying again in a fresh worker."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import structs

import pipeline
from pipeline.core.errors import GoldenError
from pipeline.core.notation import listed
from pipeline.core.records import Outcome
from pipeline.core.results import CaseResult, Comparison, Status
from pipeline.core.selection import Selection
from pipeline.stages.compare.rerun import rerun_command
from pipeline.stages.compare.rules import stated_rules
from pipeline.store import OUTPUTS, Reader
from pipeline.store.cases import selected

_MOST_TRIED = 3  # failures in one run, since each costs a new worker
_LAUNCHING = ("backend", "kernels", "opp", "timeout", "repeat", "ignore_limits", "plugins")
_RULES = ("standard", "rtol", "atol", "share", "overflow", "subnormals", "baseline")


def launched_before(outcomes: Mapping[str, Outcome], case_id: str) -> list[str]:
    """What the same worker had launched, in order."""
    chain = {case_id: None}
    while (case_id := outcomes[case_id].after) in outcomes and case_id not in chain:
        chain[case_id] = None
    return list(chain)[:0:-1]


def replaying(outputs: str | Path, select: Selection) -> Selection:
    """The selected cases, and all that ran before them in the run that wrote `outputs`."""
    with Reader(outputs, OUTPUTS) as file:
        chosen = selected(file.cases, select)
        return Selection(patterns=[*chosen, *(name for each in chosen for name in launched_before(file.cases, each))])


def with_earlier_cases(comparison: Comparison, golden: Path, outputs: Path, options: Mapping[str, Any]) -> Comparison:
    """Say of the first failure of each operator whether it fails by itself. `options` are those of `run`."""
    failed = [case for case in comparison.cases if case.blocking and case.status in (Status.FAIL, Status.ERROR)]
    if not failed or options.get("in_process") or options.get("ray"):
        return comparison
    changed = {}
    with Reader(outputs, OUTPUTS) as file:
        suspects = {case.op: case for case in reversed(failed) if case.id in file.cases and file.cases[case.id].after}
        for case in [*suspects.values()][-_MOST_TRIED:]:
            try:
                needs = earlier_needed(golden, case, launched_before(file.cases, case.id), options)
            except GoldenError:  # no device to try on: the verdict stands as it is
                break
            if needs is None:
                changed[case.id] = structs.replace(
                    case, reason=f"it failed once, but neither alone nor in a replay: {case.reason}"
                )
            elif needs:
                rules = stated_rules(**_some(options, _RULES))
                origin, baseline = file.header.provenance, options.get("baseline")
                rerun = rerun_command(case.id, golden, origin, rules, baseline, case.launches, needs=needs)
                reason = f"it passes alone, and fails only after {listed(needs)}: {case.reason}"
                changed[case.id] = structs.replace(case, reason=reason, rerun=rerun)
    return structs.replace(comparison, cases=[changed.get(case.id, case) for case in comparison.cases])


def earlier_needed(
    golden: Path, case: CaseResult, earlier: Sequence[str], options: Mapping[str, Any]
) -> list[str] | None:
    """The few of the `earlier` cases after which it fails again. None if it does not, even after all of them."""

    def fails_after(names: Sequence[str]) -> bool:
        with TemporaryDirectory(prefix="golden-replay-") as folder:
            again = Path(folder, "outputs.h5")
            pipeline.exec(golden, again, select=Selection(patterns=[*names, case.id]), **launch_options(options))
            judged = pipeline.compare(golden, again, select=Selection(patterns=[case.id]), **judge_options(options))
        return any(each.id == case.id and each.status is case.status for each in judged.cases)

    return [] if fails_after([]) else _fewest(list(earlier), fails_after)


def launch_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """On one device, since the order is that of one worker."""
    devices = options.get("devices", (0,))
    return _some(options, _LAUNCHING) | {"devices": (0,) if devices == "all" else devices[:1]}


def judge_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return _some(options, (*_RULES, "plugins")) | {"allow_backends": [options["backend"]]}


def _fewest(names: list[str], fails_after: Callable[[Sequence[str]], bool]) -> list[str] | None:
    if fails_after(names[-1:]):
        return names[-1:]
    if len(names) < 2 or not fails_after(names):
        return None
    while len(names) > 1:
        middle = len(names) // 2
        if not (half := next(filter(fails_after, (names[middle:], names[:middle])), None)):
            break
        names = half
    return names


def _some(options: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}
