"""The other right answers of an output. Like `records`, these types are part of the file format.

Positions count an output's flat elements. A *unit* is a part of a case, such as one token, whose choices change nothing
outside it. A unit's *branches* are the ways in which it can choose; branch 0 is the reference's own.
"""

from typing import Literal

import numpy as np
from msgspec import Struct, structs

from pipeline.core.dtypes import Array
from pipeline.core.tensors import Tensor

INFINITE_SCORE, NAN_SCORE = 1e308, 1.5e308  # stand-ins, so that every score can be compared and given a margin


class _Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    def tensors(self) -> dict[str, Tensor]:
        found = {}
        for name, part in structs.asdict(self).items():
            if isinstance(part, Tensor):
                found[name] = part
            elif isinstance(part, _Record):
                found |= {f"{name}_{inner}": tensor for inner, tensor in part.tensors().items()}
        return found


class Rows(_Record, frozen=True, kw_only=True):
    """Reads a tensor as `[outer, any length, inner]`, with the rows along the middle axis."""

    outer: int
    inner: int = 1

    @property
    def count(self) -> int:
        return self.outer * self.inner

    def of(self, positions: Array, size: int) -> Array:
        """The row of each position, in a tensor of `size` elements."""
        return np.asarray(positions // (size // self.outer) * self.inner + positions % self.inner)

    def places(self, rows: Array, length: int) -> Array:
        """The positions `[rows, length]` that make up these rows."""
        outer, inner = np.divmod(rows[:, None].astype(np.int64), self.inner)
        return np.asarray((outer * length + np.arange(length)) * self.inner + inner)


class Alternatives(_Record, frozen=True, kw_only=True):
    """An element may hold any value listed for it in its unit's branch, or failing that in branch 0."""

    positions: Tensor
    values: Tensor
    bounds: Tensor | None = None  # each takes the place of the output's own; an integer may be that far off
    branches: Tensor | None = None


class Ranking(_Record, frozen=True, kw_only=True):
    """Rows in which `k` keys are picked by falling score, with the keys that could be among them, best first.

    One key may come before another unless its score is lower by more than both their margins.
    """

    layout: Rows
    k: int
    leads: tuple[str, ...]  # the followers from which the kernel's picks are read
    backwards: bool = False  # the outputs have the best pick last
    negated: bool = False  # the scores are the reference's with the sign changed
    stable: bool = False  # keys of equal score must keep their order
    cuts: tuple[int, ...] | None = None  # if given, order is owed only across these slots
    rows: Tensor  # [listed]
    branches: Tensor  # [listed]
    ends: Tensor  # [listed]: where each row's candidates end
    keys: Tensor  # [candidates]
    scores: Tensor  # [candidates]
    margins: Tensor | None = None  # [candidates]


# How an output follows the picks. For each slot: the key; a value of that key; such a value, with the row rescaled to
# keep its sum. For each key: the slot that it got; how many rows picked it.
Following = Literal["key", "value", "share", "slot", "count"]


class Follower(_Record, frozen=True, kw_only=True):
    holder: str  # the output that holds the ranking
    kind: Following
    values: Tensor | None = None  # [candidates, width], for a value or a share
    bounds: Tensor | None = None


class Answers(_Record, frozen=True, kw_only=True):
    unjudged: Tensor | None = None  # bit j % 8 of byte j // 8: element j is undefined, or has too many right answers
    alternatives: Alternatives | None = None
    ranking: Ranking | None = None
    follower: Follower | None = None
    units: Rows | None = None  # the same in all outputs that have branches
