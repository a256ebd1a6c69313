"""One pass over an output, on several cores, under one standard."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.core.parallel import Result, is_single_threaded, one_blas_thread, parallel_map
from pipeline.stages.compare.block import Block, Policy
from pipeline.stages.compare.pairs import MOST_THREADS, Pairs, Span
from pipeline.stages.compare.standards import Standard
from pipeline.stages.compare.tally import Tally

_GLANCE = 4096  # elements


class Weighed(NamedTuple):
    block: Block
    ratio: Array  # error over limit, never NaN: above 1 is a mismatch
    limit: Array
    worst_at: int


@dataclass(frozen=True)
class Scan:
    pairs: Pairs
    standard: Standard
    policy: Policy
    unjudged: int = 0  # elements that are 0 on both sides because they may hold anything

    def tally(self) -> Tally:
        """All statistics, from verified data."""
        tallies = self.over_spans(self._tally_span)
        self.pairs.verify()
        return self._merged(tallies)

    def passes(self) -> bool:
        """Only the verdict, stopping as soon as it is lost. For data that has been verified."""
        lost = threading.Event()
        tallies = self.over_spans(lambda span: self._tally_span(span, lost))
        return not lost.is_set() and not self.objection(self._merged(tallies))

    def objection(self, tally: Tally) -> str:
        if count := tally.nonfinite_mismatches:
            return f"{count:,} of {tally.elements:,} elements differ in NaN, infinity or overflow"
        return self.standard.objection(tally)

    def over_spans(self, work: Callable[[Span], Result]) -> list[Result]:
        spans = self.pairs.spans()
        with one_blas_thread() if len(spans) > 1 and not is_single_threaded() else nullcontext():
            return parallel_map(work, spans, most=MOST_THREADS)

    def weighed(self, span: Span) -> Iterator[Weighed]:
        """Call with NumPy's floating-point warnings off."""
        for block in Block(self.pairs, self.policy).over(span):
            limit = block.buffer("limit")
            self.standard.limit(block, limit)
            if not block.largest_error and block.wrong is None and not self.standard.signed_zeros:
                yield Weighed(block, block.zeros(), limit, 0)
                continue
            ratio = np.divide(block.error, limit, out=block.buffer("ratio"))
            if block.wrong is not None:
                ratio[block.wrong] = np.inf
            if self.standard.signed_zeros:
                signs = (np.signbit(side.view(ratio.dtype)) for side in (block.expected, block.actual))
                ratio[np.not_equal(*signs).reshape(ratio.size, -1).any(axis=1)] = np.inf
            worst_at = int(ratio.argmax())
            if math.isnan(ratio[worst_at]):
                # 0 / 0 is a match; an error under a limit that is not a number is none.
                np.fmax(ratio, block.zeros(), out=ratio)
                if block.largest_error:
                    ratio[np.isnan(limit) & (block.error > 0)] = np.inf
                worst_at = int(ratio.argmax())
            yield Weighed(block, ratio, limit, worst_at)

    def rules_out_constants(self, block: Block, limit: Array) -> bool:
        """A quick look, which settles it for nearly all cases. With room for limits that depend on the output."""
        if self.policy.flush or block.dtype.paired or self.standard.tolerates(1, self.pairs.expected.size):
            return False
        some = block.expected[:_GLANCE].real
        low, high = some.argmin(), some.argmax()
        return float(some[high]) - float(some[low]) > 4 * (float(limit[high]) + float(limit[low]))

    def _merged(self, tallies: list[Tally]) -> Tally:
        tally = reduce(Tally.merge, tallies) if tallies else Tally()
        tally.unjudged = min(tally.unjudged + self.unjudged, tally.elements)
        tally.finite = max(tally.finite - self.unjudged, 0)
        return tally

    def _tally_span(self, span: Span, lost: threading.Event | None = None) -> Tally:
        tally, elements = Tally(), self.pairs.expected.size - self.unjudged
        if lost and lost.is_set():
            return tally
        with np.errstate(all="ignore"):
            for block, ratio, limit, worst_at in self.weighed(span):
                if lost and ratio[worst_at] > 1:
                    missed = tally.mismatches + int(np.count_nonzero(ratio > 1))
                    if lost.is_set() or not self.standard.tolerates(missed, elements):
                        lost.set()
                        break
                self.standard.measure(block, ratio, limit, tally)
                tally.decisive = tally.decisive or (not lost and self.rules_out_constants(block, limit))
                tally.add_verdicts(block, ratio, limit, worst_at)
                if not lost or self.standard.needs_statistics:
                    tally.add_statistics(block)
        return tally
