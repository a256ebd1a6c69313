"""Write a golden file: reuse what is still right, and have the rest computed."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from pipeline.core.errors import GoldenError
from pipeline.core.records import GoldenCase, Header
from pipeline.runtime.progress import progress
from pipeline.runtime.reads import Reads
from pipeline.sources.case import Case
from pipeline.stages.generate.golden import as_record
from pipeline.stages.generate.recipe import Recipe
from pipeline.stages.generate.resources import require_disk
from pipeline.store import GOLDEN, Writer

_CASE_OVERHEAD = 5000  # about the bytes of a case's HDF5 structures, manifest entry and journal record

Made = tuple[GoldenCase, Reads]  # a record, and what the user's code read to make it
Deliver = Callable[[Made], None]
# Computes the cases anywhere and in any order, and hands over each one's record once, from any thread.
Computer = Callable[[Sequence[Case], Deliver], None]


@dataclass(frozen=True, kw_only=True)
class Generated:
    """What `gen` did. Cases are named by id, in the suites' order."""

    path: Path
    sizes: dict[str, int]  # every selected case, and the bytes of its tensors
    reused: tuple[str, ...] = ()
    failed: dict[str, str] = field(default_factory=dict)  # the cause, which is stored in place of the golden
    trivial: tuple[str, ...] = ()  # a kernel that does nothing would pass, so they will be `inconclusive`
    seed: int | None = None  # the one that replaced the suites' own
    dry_run: bool = False  # nothing was written, and the sizes are estimates


def generate(
    cases: Sequence[Case],
    path: Path,
    header: Header,
    *,
    computer: Computer,
    is_trivial: Callable[[GoldenCase], bool],
    may_drop: bool,
    reuse: bool,
    compress: bool,
) -> Generated:
    """`may_drop` lets the file lose cases that it holds and that are not among these."""
    recipes = {case.id: Recipe(case) for case in cases}
    reading = {
        *map(Path, header.provenance.sources),
        *(source for recipe in recipes.values() for source in recipe.sources),
    }
    sizes: dict[str, int] = {}
    failed: dict[str, str] = {}
    trivial: set[str] = set()
    counting = threading.Lock()

    def store(made: Made) -> None:
        record, reads = made
        writer.add(replace(record, recipe="" if record.error else recipes[record.id].text(reads), reads=tuple(reads)))
        sizes[record.id] = sum(tensor.nbytes for tensor in record.tensors().values())
        if record.error:
            failed[record.id] = record.error
        elif is_trivial(record):
            trivial.add(record.id)
        with counting:
            advance()

    with Writer(path, GOLDEN, reading=reading, compress=compress) as writer, progress("gen", len(cases)) as advance:
        if not may_drop:
            writer.refuse_to_drop(recipes)
        earlier = [run.cases for run in (writer.existing(), *writer.interrupted()) if run] if reuse else []
        # Compression starts from a plain copy.
        require_disk(path, sum(case.nbytes + _CASE_OVERHEAD for case in cases) * (2 if compress else 1))
        writer.begin(header)
        reused = {case.id: None for case in cases if _reuse(case, recipes[case.id], earlier, store)}
        computer([case for case in cases if case.id not in reused], store)
        writer.commit()
    return Generated(
        path=path,
        sizes={name: sizes[name] for name in recipes},
        reused=tuple(reused),
        failed={name: failed[name] for name in recipes if name in failed},
        trivial=tuple(name for name in recipes if name in trivial),
    )


def _reuse(case: Case, recipe: Recipe, earlier: list[dict[str, GoldenCase]], store: Deliver) -> bool:
    for run in [] if case.error else earlier:
        if (stored := run.get(case.id)) and _is_whole(stored) and recipe.matches(stored):
            try:
                record = as_record(case, stored.inputs, stored.outputs)
                for tensor in record.tensors().values():
                    tensor.data.verify()
            except GoldenError:  # damaged, or given a tolerance for an output that it lacks
                continue
            store((record, Reads.now(stored.reads)))
            return True
    return False


def _is_whole(stored: GoldenCase) -> bool:
    """A file of inputs only keeps the recipes too."""
    return bool(stored.outputs) and all(output.expected for output in stored.outputs.values())
