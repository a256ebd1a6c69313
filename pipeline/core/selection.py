"""Which cases a command works on: filters, then shards."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Protocol, TypeVar

import xxhash

from pipeline.core.errors import GoldenError, unknown
from pipeline.core.records import SameBits


class Selectable(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def op(self) -> str: ...
    @property
    def tags(self) -> tuple[str, ...]: ...
    @property
    def cost(self) -> float: ...


Case = TypeVar("Case", bound=Selectable)


@dataclass(frozen=True, kw_only=True)
class Selection:
    """A case is selected if it matches one of each kind of filter given. A pattern is an exact id, else a glob."""

    ops: Sequence[str] = ()
    tags: Sequence[str] = ()
    patterns: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("ops", "tags", "patterns"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, (value,))

    def __bool__(self) -> bool:
        return bool(self.ops or self.tags or self.patterns)

    def apply(self, cases: Sequence[Case]) -> list[Case]:
        """A filter that matches no case is an error: a misspelt one must not quietly shrink a green run."""
        ids = {case.id for case in cases}
        _require("operator", self.ops, {case.op for case in cases})
        _require("tag", self.tags, {tag for case in cases for tag in case.tags})
        named: set[str] = set()
        for pattern in self.patterns:
            matches = {pattern} if pattern in ids else {name for name in ids if fnmatchcase(name, pattern)}
            if not matches:
                raise GoldenError(f"nothing selected: {unknown('case', pattern, sorted(ids))}")
            named |= matches
        chosen = [
            case
            for case in cases
            if (not self.ops or case.op in self.ops)
            and (not self.tags or not set(self.tags).isdisjoint(case.tags))
            and (not self.patterns or case.id in named)
        ]
        if not chosen:
            raise GoldenError("nothing selected: " + ("no case matches all filters" if cases else "there are no cases"))
        needed = {name for case in chosen for name in (case.id, _family(case))}
        return [case for case in cases if case.id in needed]


EVERYTHING = Selection()


def _family(case: Selectable) -> str:
    """A row alone is judged against its batch, so that comes along."""
    row: SameBits | None = getattr(case, "same_bits_as", None)
    return row.case if row else case.id


def _require(what: str, wanted: Sequence[str], present: set[str]) -> None:
    for name in wanted:
        if name not in present:
            raise GoldenError(f"nothing selected: {unknown(what, name, sorted(present))}")


def take_shard(cases: Sequence[Case], shard: tuple[int, int] | None) -> list[Case]:
    """Shard `number` (from 1) of `count`, balanced by cost. It depends on the set of cases, not on their order."""
    if shard is None:
        return list(cases)
    number, count = shard
    if not 1 <= number <= count:
        raise GoldenError(f"there is no shard {number}/{count}: shards count from 1/N to N/N")
    loads = [(0.0, 0, i) for i in range(1, min(count, len(cases)) + 1)]
    mine, families = set(), defaultdict[str, list[float]](list)
    for case in cases:
        families[_family(case)].append(case.cost)
    for family, costs in sorted(families.items(), key=lambda item: (-math.fsum(item[1]), item[0])):
        load, members, lightest = loads[0]
        heapq.heapreplace(loads, (load + math.fsum(costs), members + len(costs), lightest))
        if lightest == number:
            mine.add(family)
    return [case for case in cases if _family(case) in mine]


def ids_digest(ids: Sequence[str]) -> str:
    """Tells whether shards were cut from the same set of cases."""
    return xxhash.xxh3_128_hexdigest(repr(sorted(ids)).encode())
