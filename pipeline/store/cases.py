"""Select, name and copy the cases of an open file."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from pipeline.core.errors import GoldenError, unknown
from pipeline.core.records import CaseRecord, GoldenCase, Header, Plan, Provenance, SameBits
from pipeline.core.selection import Selection
from pipeline.runtime.progress import progress
from pipeline.store import Reader, Writer


class _Selectable(NamedTuple):
    id: str
    op: str
    tags: tuple[str, ...]
    same_bits_as: SameBits | None
    cost: float = 0.0


def selected(cases: Mapping[str, CaseRecord], select: Selection) -> dict[str, CaseRecord]:
    """Works for either kind of file. Without a filter, an empty shard is no error."""
    if not select:
        return dict(cases)
    if select.tags and not all(isinstance(case, GoldenCase) for case in cases.values()):
        raise GoldenError("an outputs file holds no tags: select by -k or --op")
    candidates = [
        _Selectable(case.id, case.op, getattr(case, "tags", ()), getattr(case, "same_bits_as", None))
        for case in cases.values()
    ]
    return {chosen.id: cases[chosen.id] for chosen in select.apply(candidates)}


def named(file: Reader[CaseRecord], case_id: str) -> CaseRecord:
    if case_id not in file.cases:
        raise GoldenError(f"{file.path}: {unknown('case', case_id, file.cases)}")
    return file.cases[case_id]


def copy(
    writer: Writer[CaseRecord],
    provenance: Provenance,
    cases: Collection[CaseRecord],
    left_out: Iterable[GoldenCase] = (),
) -> None:
    """Stream cases from open files into a new one, short of `commit`. Every tensor is checked on the way."""
    writer.discard_interrupted()
    writer.begin(
        Header(provenance=provenance, plan=Plan(cases=tuple(case.id for case in cases), left_out=tuple(left_out)))
    )
    with progress(writer.path.name, len(cases)) as advance:
        for case in cases:
            writer.add(case)
            advance()
