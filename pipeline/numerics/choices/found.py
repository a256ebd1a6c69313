"""What has been found out about one output, and how it is stored."""

from dataclasses import dataclass, field

import numpy as np

from pipeline.core.answers import Alternatives, Answers, Follower, Ranking, Rows
from pipeline.core.dtypes import FLOAT32, Array
from pipeline.core.tensors import Tensor
from pipeline.numerics.choices.runs import Flat
from pipeline.numerics.outputs import finite, store_golden


@dataclass
class Found:
    plain: Flat
    ranking: Ranking | None = None
    follower: Follower | None = None
    units: Rows | None = None
    _offers: list[tuple[Array, Array, Array, Array]] = field(default_factory=list)
    _unjudged: Array | None = None

    def __post_init__(self) -> None:
        if self.plain.undefined is not None:
            self.give_up(self.plain.undefined)

    def offer(self, positions: Array, output: Flat, branch: int = 0) -> None:
        """What a run gave at these positions is right."""
        self.offer_values(positions, output.values[positions], output.bound[positions], branch)

    def offer_values(self, positions: Array, values: Array, bounds: Array, branch: int = 0) -> None:
        if positions.size:
            self._offers.append((positions, values, bounds, np.full(positions.size, branch, np.uint8)))

    def give_up(self, where: Array | slice = slice(None)) -> None:
        if self._unjudged is None:
            self._unjudged = np.zeros(self.plain.size, bool)
        self._unjudged[where] = True

    def answers(self) -> Answers | None:
        unjudged = None
        if self._unjudged is not None and self._unjudged.any():
            unjudged = Tensor.from_array(np.packbits(self._unjudged, bitorder="little"))
        alternatives = None if self.follower else self._alternatives()
        if not (unjudged or alternatives or self.follower):
            return None
        return Answers(
            unjudged=unjudged, alternatives=alternatives, ranking=self.ranking, follower=self.follower, units=self.units
        )

    def _alternatives(self) -> Alternatives | None:
        plain = self.plain
        if not self._offers and (plain.dtype.inexact or plain.exact):
            return None
        # Branch 0 lists every position that another does, and every integer that may be off.
        lacking = np.zeros(plain.size, bool) if plain.dtype.inexact else plain.bound > 0
        for listed in (True, False):
            for positions, _, _, branches in self._offers:
                if bool(branches[0]) == listed:
                    lacking[positions] = listed
        self.offer(np.flatnonzero(lacking), plain)
        columns = [np.concatenate(column) for column in zip(*self._offers, strict=True)]
        if self._unjudged is not None:
            columns = [column[~self._unjudged[columns[0]]] for column in columns]
        positions, values, bounds, branches = columns
        if not positions.size:
            return None
        return Alternatives(
            positions=store_integers(positions),
            values=store_golden(values, plain.dtype),
            bounds=store_bounds(bounds),
            branches=Tensor.from_array(branches) if branches.any() else None,
        )


def store_integers(values: Array) -> Tensor:
    return Tensor.from_array(values.astype(np.int32 if values.max(initial=0) < 2**31 else np.int64))


def store_bounds(bounds: Array) -> Tensor | None:
    if not bounds.any():
        return None
    bounds = finite(bounds)
    in_range = bounds.max() < FLOAT32.max and not ((bounds > 0) & (bounds < 2.0**FLOAT32.min_exponent)).any()
    return Tensor.from_array(bounds.astype(np.float32 if in_range else np.float64))
