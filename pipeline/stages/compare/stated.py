"""A tolerance that a case states itself, backed by the bound of `auto`."""

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.stages.compare.block import Block
from pipeline.stages.compare.standards import Standard
from pipeline.stages.compare.tally import Tally

_NEAR = 10


class Stated(Standard):
    """It excuses only misses that are near: within 10 limits, or within the bound.

    Numbers that were chosen for mild data are `widened` to the bound for a stress case.
    """

    def __init__(self, stated: Standard, auto: Standard, *, widened: bool) -> None:
        super().__init__(stated.name, **stated.numbers)
        self.published, self._auto, self._widened = stated, auto, widened
        self.rounds_golden, self.needs_statistics = stated.rounds_golden, stated.needs_statistics

    def limit(self, block: Block, out: Array) -> None:
        self.published.limit(block, out)
        if self._widened:
            np.fmax(out, self._bound(block), out=out)

    def measure(self, block: Block, ratio: Array, limit: Array, tally: Tally) -> None:
        self.published.measure(block, ratio, limit, tally)
        if self.published.excuses and (far := ratio > _NEAR * self.published.usual_ratio).any():
            tally.add_sum("far", np.count_nonzero(far & ~(block.error <= self._bound(block))))

    def tolerates(self, mismatches: int, elements: int) -> bool:
        return self.published.tolerates(mismatches, elements)

    def objection(self, tally: Tally) -> str:
        if self._widened and not tally.mismatches:
            return ""
        far = int(tally.sums.get("far", 0))
        too_far = f"{far:,} of {tally.elements:,} elements are over {_NEAR} times the limit, which no share excuses"
        return self.published.objection(tally) or (too_far if far else "")

    def _bound(self, block: Block) -> Array:
        self._auto.limit(block, bound := block.buffer("scale"))
        if self.rounds_golden != self._auto.rounds_golden:
            bound += block.ulp() / 2
        return bound
