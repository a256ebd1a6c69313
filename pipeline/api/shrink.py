"""`golden shrink`."""

import re
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pipeline
from pipeline.api.gen import load_cases
from pipeline.api.paths import Paths, as_folders, as_paths
from pipeline.api.replay import earlier_needed, judge_options, launch_options
from pipeline.api.trials import Trials
from pipeline.core.errors import GoldenError
from pipeline.core.files import replacing
from pipeline.core.notation import printable
from pipeline.core.records import Outcome, Overflow, Subnormals
from pipeline.core.results import CaseResult, Status
from pipeline.core.selection import EVERYTHING, Selection
from pipeline.sources.case import Case
from pipeline.sources.shrink import Search, Tried
from pipeline.sources.yaml.writing import Entry, entry_of, suite_text
from pipeline.stages.compare.rules import stated_rules
from pipeline.stages.execute.messages import Setup
from pipeline.stages.execute.schedule import Indices

_HEADING = "Written by golden shrink."
_LEAST_TRIALS = 10  # that must fit into the time limit, even if each one hangs


@dataclass(frozen=True, kw_only=True)
class Shrunk:
    path: Path
    case: str  # its id in the new suite
    params: dict[str, Any]
    reason: str  # how it fails
    edges: tuple[str, ...] = ()  # such as "passes at width 64, fails at 65"
    needs: tuple[str, ...] = ()  # earlier cases without which it passes; they are in the suite, and nothing was shrunk
    launches: int
    finished: bool = True  # False if the time ran out first
    command: str  # runs the new suite


class _Smallest(NamedTuple):
    entries: list[Entry]
    result: CaseResult
    edges: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    finished: bool = True


class _OutOfTime(Exception):
    pass


def shrink(
    suites: Paths,
    output: str | Path,
    *,
    select: Selection = EVERYTHING,
    seed: int | Literal["random"] | None = None,
    plugins: Paths = (),
    backend: str = "ascend",
    kernels: str | Path | None = None,
    opp: Paths = (),
    devices: Indices = (0,),
    timeout: float | None = None,
    repeat: int = 1,
    ignore_limits: bool = False,
    standard: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    share: float | None = None,
    overflow: Overflow | None = None,
    subnormals: Subnormals | None = None,
    stress: bool = False,
    time_limit: float = 600,
    force: bool = False,
    on_progress: Callable[[dict[str, Any]], object] = lambda entry: None,
) -> Shrunk:
    """Write a suite with the smallest form of the one selected case that still fails in the same way.

    `output` always holds the best so far. `timeout`, for a launch, is by default a tenth of `time_limit`, in seconds.
    """
    deadline, path = time.monotonic() + time_limit, Path(output)
    judging: dict[str, Any] = {"standard": standard, "rtol": rtol, "atol": atol, "share": share}
    judging |= {"overflow": overflow, "subnormals": subnormals}
    stated_rules(**judging)
    launching: dict[str, Any] = {
        "backend": backend,
        "kernels": Path(kernels) if kernels else None,
        "plugins": as_paths(plugins),
        "opp": as_folders(opp),
        "timeout": time_limit / _LEAST_TRIALS if timeout is None else timeout,
        "repeat": repeat,
        "ignore_limits": ignore_limits,
    }
    _require_replaceable(path, [*as_paths(suites), *as_paths(plugins), *as_paths(kernels or ())], force=force)
    stress = stress or any(".stress=" in pattern for pattern in select.patterns)
    cases = load_cases(as_paths(suites), as_paths(plugins), seed, stress=stress)
    case = _the_one(cases, select)

    def found(entry: Entry) -> None:
        _save(path, [entry])
        on_progress(entry)

    with Trials(Setup(**launching), devices, judging) as trials:
        if not (smallest := _smallest(entry_of(case), trials, deadline, found)):
            trials.start_afresh()
            smallest = _with_earlier(
                cases[: cases.index(case) + 1], trials.folder, launching | judging | {"devices": devices}
            )
    _save(path, smallest.entries, smallest.edges)
    if smallest.result.status is not Status.ERROR:  # only a hang needs the limit
        del launching["timeout"]
    return Shrunk(
        path=path,
        case=smallest.result.id,
        params=smallest.entries[-1]["params"],
        reason=smallest.result.reason,
        edges=smallest.edges,
        needs=smallest.needs,
        launches=trials.launches,
        finished=smallest.finished,
        command=_command(path, launching | judging),
    )


def _smallest(start: Entry, trials: Trials, deadline: float, found: Callable[[Entry], None]) -> _Smallest | None:
    """None if the case does not fail by itself."""

    def failures(results: Sequence[CaseResult]) -> dict[object, CaseResult]:
        return {_manner(each, trials.last[each.id]): each for each in results if _fails(each)}

    def attempt(entry: Entry) -> Tried:
        if time.monotonic() > deadline:
            raise _OutOfTime
        try:
            cases = trials.cases(entry)
        except GoldenError:
            return Tried.REFUSED
        if manner in failures(results := trials.run(cases)):
            return Tried.FAILS
        return Tried.PASSES if {each.status for each in results} == {Status.PASS} else Tried.OTHER

    if not (first := failures(trials.run(trials.cases(start)))):
        return None
    manner, search, finished = next(iter(first)), Search(start, attempt, found), False
    found(start)
    with suppress(_OutOfTime):
        search.run()
        finished = True
    # In a warm worker, an entry may fail only for what an earlier trial left behind.
    for entry in search.accepted[:0:-1]:
        trials.start_afresh()
        if result := failures(trials.run(trials.cases(entry))).get(manner):
            return _Smallest([entry], result, tuple(search.edges(entry)), finished=finished)
        finished = False
        if time.monotonic() > deadline:
            break
    return _Smallest([start], first[manner], tuple(search.edges(start)), finished=finished)


def _the_one(cases: Sequence[Case], select: Selection) -> Case:
    chosen = select.apply(cases)
    named = [case for case in chosen if case.id in select.patterns] or chosen
    if len(named) != 1:
        raise GoldenError(f"{len(named):,} cases are selected, such as {named[0].id!r}: name the one to shrink with -k")
    [case] = named
    if case.error or case.left_out:
        raise GoldenError(f"{case.id} cannot be run: {case.error or case.left_out}")
    if not _has_parameters(case):
        raise GoldenError(f"{case.id} states its tensors outright: only a suite's case has parameters to shrink")
    return case


def _fails(result: CaseResult) -> bool:
    return result.status in (Status.FAIL, Status.ERROR)


def _manner(result: CaseResult, outcome: Outcome) -> object:
    """A smaller case that crashes does not stand for one with a wrong value, nor one exception for another."""
    if result.status is Status.ERROR:
        return outcome.cause, re.split(r"[:\d]", outcome.reason)[0]
    return bool(outcome.violations) or min(
        (name for name, each in result.outputs.items() if not each.passed), default=""
    )


def _entries(cases: Sequence[Case]) -> list[Entry]:
    """Stress cases of one case share its entry."""
    merged: dict[str, Entry] = {}
    for entry in map(entry_of, cases):
        kinds = merged.get(entry["id"], {}).get("stress", []) + entry.get("stress", [])
        merged[entry["id"]] = merged.get(entry["id"], {}) | entry | ({"stress": kinds} if kinds else {})
    return list(merged.values())


def _with_earlier(cases: Sequence[Case], folder: Path, options: dict[str, Any]) -> _Smallest:
    """For a last case that does not fail alone."""
    cases, last = [each for each in cases if _has_parameters(each) and not (each.left_out or each.error)], cases[-1].id
    if len(cases) > 1:
        _save(suite := folder / "earlier.yaml", _entries(cases))
        golden, outputs = folder / "earlier.h5", folder / "earlier-outputs.h5"
        pipeline.gen(suite, golden, plugins=options["plugins"])
        earlier = [name for name in pipeline.exec(golden, outputs, **launch_options(options)).cases if name != last]
        for result in pipeline.compare(golden, outputs, **judge_options(options)).cases:
            if result.id == last and _fails(result) and (needs := earlier_needed(golden, result, earlier, options)):
                return _Smallest(
                    _entries([each for each in cases if each.id in (*needs, last)]), result, needs=tuple(needs)
                )
    raise GoldenError(f"{last} does not fail, alone or after the cases before it, so there is nothing to shrink")


def _has_parameters(case: Case) -> bool:
    """A row of a case file has an operator of its own, which no suite can name."""
    return hasattr(case.operator, "name")


def _save(path: Path, entries: Sequence[Entry], notes: Sequence[str] = ()) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(suite_text(entries, [_HEADING, *map(printable, notes)]).encode())


def _require_replaceable(path: Path, inputs: Sequence[Path], *, force: bool) -> None:
    if not path.exists():
        return
    if any(each.exists() and path.samefile(each) for each in inputs):
        raise GoldenError(f"refusing to replace {path}: it is also an input of this command")
    with path.open("rb") as file:
        if not force and file.readline().strip() not in (b"", f"# {_HEADING}".encode()):
            raise GoldenError(
                f"refusing to replace {path}, which shrink did not write: choose another path, or pass --force"
            )


def _command(path: Path, options: dict[str, Any]) -> str:
    words = ["golden", "run", str(path), "-o", f"{path.with_suffix('')}-run"]
    for name, value in options.items():
        option = "--plugin" if name == "plugins" else f"--{name.replace('_', '-')}"
        if value is True:
            words.append(option)
        elif value is not None and value is not False and (name, value) not in (("repeat", 1), ("backend", "ascend")):
            words += [word for each in (value if isinstance(value, tuple) else [value]) for word in (option, str(each))]
    return shlex.join(words)
