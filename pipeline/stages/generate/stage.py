"""Write a golden file: reuse what is still right, and have the rest computed."""

import threading
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from pipeline.core.errors import GoldenError
from pipeline.core.records import GoldenCase, Header, Plan
from pipeline.runtime.progress import progress
from pipeline.runtime.reads import Reads
from pipeline.sources.case import Case
from pipeline.stages.generate.batches import Computed, IsWeak
from pipeline.stages.generate.golden import as_record, failure, leave_out
from pipeline.stages.generate.recipe import Recipe
from pipeline.stages.generate.resources import require_disk
from pipeline.store import GOLDEN, Writer

_CASE_OVERHEAD = 5000  # about the bytes of a case's HDF5 structures, manifest entry and journal record

Deliver = Callable[[Sequence[Computed]], None]
# Computes the cases anywhere and in any order, and hands over each one once, from any thread.
Computer = Callable[[Sequence[Case], IsWeak, Deliver], None]


@dataclass(frozen=True, kw_only=True)
class Generated:
    """What `gen` did. Cases are named by id, in the suites' order."""

    path: Path
    sizes: dict[str, int]  # every selected case that is not left out, and the bytes of its tensors
    reused: tuple[str, ...] = ()
    failed: dict[str, str] = field(default_factory=dict)  # the cause, which is stored in place of the golden
    trivial: tuple[str, ...] = ()  # a kernel that does nothing would pass, so they will be `inconclusive`
    left_out: dict[str, str] = field(default_factory=dict)  # cases made from cases, and why they do not apply
    warnings: tuple[str, ...] = ()
    too_large: int = 0  # how many cases a limit on size left out
    seed: int | None = None  # the one that replaced the suites' own
    dry_run: bool = False  # nothing was written, and the sizes are estimates


def estimate(cases: Sequence[Case], path: Path) -> Generated:
    """A dry run."""
    return Generated(
        path=path,
        sizes={case.id: case.nbytes for case in cases if not case.left_out},
        failed={case.id: case.error for case in cases if case.error},
        left_out={case.id: case.left_out for case in cases if case.left_out},
        warnings=_warnings(cases),
        dry_run=True,
    )


def generate(
    cases: Sequence[Case],
    path: Path,
    header: Header,
    *,
    computer: Computer,
    is_weak: IsWeak,
    may_drop: bool,
    reuse: bool,
    compress: bool,
    others: Sequence[Case] | None = None,
) -> Generated:
    """`may_drop` lets the file lose cases that it holds and that are not among these.

    With `others`, all of the suites' cases, it keeps them instead, and marks those that are no longer today's.
    """
    recipes = {case.id: Recipe(case) for case in cases}
    reading = {*map(Path, header.provenance.sources), *(path for each in recipes.values() for path in each.sources)}
    with Writer(path, GOLDEN, reading=reading, compress=compress) as writer, progress("gen", len(cases)) as advance:
        existing = writer.existing()
        held = existing.cases if existing and others is not None else {}
        kept = [held[name] for name in held if name not in recipes]
        if others is not None:
            writer.limit_to(recipes)
        elif not may_drop:
            writer.refuse_to_drop(recipes)
        runs = [run for run in (existing, *writer.interrupted()) if run and reuse]
        earlier = [ChainMap({each.id: each for each in run.header.plan.left_out}, cast(Any, run.cases)) for run in runs]
        # Compression starts from a plain copy.
        needed = sum(case.nbytes + _CASE_OVERHEAD for case in cases) + sum(map(_nbytes, kept))
        require_disk(path, needed * (2 if compress else 1))
        writer.begin(header)
        run = _Run(cases, recipes, writer, is_weak, advance)
        reused = {case.id: None for case in cases if run.reuse(case, earlier)}
        computer([case for case in cases if case.id not in reused], is_weak, run.store)
        run.require_one_of_each_exploration()
        run.keep(kept, others or ())
        order = [name for name in dict.fromkeys([*held, *recipes]) if name not in run.left_out]
        left_out = [run.left_out[name] for name in recipes if name in run.left_out]
        plan = Plan(cases=()) if kept else header.plan
        writer.commit(replace(header, plan=replace(plan, cases=tuple(order), left_out=tuple(left_out))))
    return Generated(
        path=path,
        sizes={name: run.sizes[name] for name in recipes if name in run.sizes},
        reused=tuple(name for name in reused if name in run.sizes),
        failed={name: run.failed[name] for name in recipes if name in run.failed},
        trivial=tuple(name for name in recipes if name in run.trivial),
        left_out={record.id: record.left_out for record in left_out},
        warnings=_warnings(cases),
    )


class _Run:
    """Takes each case's record to the file, and notes what became of it."""

    def __init__(
        self,
        cases: Sequence[Case],
        recipes: dict[str, Recipe],
        writer: Writer[GoldenCase],
        is_weak: IsWeak,
        advance: Callable[[], object],
    ) -> None:
        self._cases, self._recipes, self._writer = {case.id: case for case in cases}, recipes, writer
        self._is_weak, self._advance, self._storing = is_weak, advance, threading.Lock()
        self._today = cache(Reads.now)
        self.sizes: dict[str, int] = {}
        self.failed: dict[str, str] = {}
        self.left_out: dict[str, GoldenCase] = {}
        self.trivial: set[str] = set()

    def store(self, batch: Sequence[Computed]) -> None:
        with self._storing:
            for computed in batch:
                self._store(*computed)

    def _store(self, record: GoldenCase, reads: Reads, weak: bool) -> None:
        case = self._cases[record.id]
        if weak:
            if case.optional:
                record = leave_out(case, "it is weak: a wrong kernel would pass")
            else:
                self.trivial.add(case.id)
        recipe = "" if record.error or case.left_out else self._recipes[case.id].text(reads)
        record = replace(record, recipe=recipe, reads=tuple(reads))
        if record.left_out:
            self.left_out[case.id] = record
        else:
            self._add(record)
        self._advance()

    def reuse(self, case: Case, earlier: Sequence[Mapping[str, GoldenCase]]) -> bool:
        for stored in (run[case.id] for run in earlier if case.id in run and not case.error and not case.left_out):
            if not _is_whole(stored) or not self._recipes[case.id].matches(stored, reads := self._today(stored.reads)):
                continue
            try:
                record = (
                    stored if stored.left_out else as_record(case, stored.inputs, stored.outputs, stored.earlier_inputs)
                )
                for tensor in record.tensors().values():
                    tensor.data.verify()
            except GoldenError:  # damaged, or given a tolerance for an output that it lacks
                continue
            self._store(record, reads, self._is_weak(record))
            return True
        return False

    def require_one_of_each_exploration(self) -> None:
        """An `explore` whose reference is broken, or whose tolerance hides everything, must not vanish."""
        groups: dict[int, list[Case]] = {}
        for case in self._cases.values():
            if case.explored and not case.base:
                groups.setdefault(id(case.explored), []).append(case)  # those of one `explore` share their ranges
        for first, *rest in groups.values():
            if all(case.id in self.left_out for case in (first, *rest)):
                self._add(failure(first, f"no explored case is left: {self.left_out.pop(first.id).left_out}"))

    def keep(self, records: Iterable[GoldenCase], cases: Sequence[Case]) -> None:
        today = {case.id: case for case in cases}
        for record in records:
            case = today.get(record.id)
            try:
                if case and Recipe(case).matches(record, self._today(record.reads)):
                    fresh = as_record(case, record.inputs, record.outputs, record.earlier_inputs)
                    self._writer.add(replace(fresh, recipe=record.recipe, reads=record.reads))
                else:
                    self._writer.add(
                        replace(record, stale="the case or its reference may have changed since it was made")
                    )
            except GoldenError as error:
                self._writer.add(replace(record, inputs={}, earlier_inputs={}, outputs={}, recipe="", error=str(error)))

    def _add(self, record: GoldenCase) -> None:
        self._writer.add(record)
        self.sizes[record.id] = _nbytes(record)
        if record.error:
            self.failed[record.id] = record.error


def _nbytes(record: GoldenCase) -> int:
    return sum(tensor.nbytes for tensor in record.tensors().values())


def _is_whole(stored: GoldenCase) -> bool:
    """A file of inputs only keeps the recipes too."""
    return (
        bool(stored.left_out)
        or stored.expect_error is not None
        or any(each.expected for each in stored.outputs.values())
    )


def _warnings(cases: Sequence[Case]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(warning for case in cases for warning in case.warnings))
