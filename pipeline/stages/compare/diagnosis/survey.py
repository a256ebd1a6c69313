"""A second pass over a failed output: where the mismatches are, and a sample of them. Memory stays bounded."""

import math
from typing import NamedTuple

import numpy as np

from pipeline.core.boxes import box_shape, boxes
from pipeline.core.dtypes import Array
from pipeline.stages.compare.block import Block
from pipeline.stages.compare.diagnosis.charts import Heat
from pipeline.stages.compare.pairs import Span
from pipeline.stages.compare.scan import Scan
from pipeline.stages.compare.tally import Tally

_SAMPLED = 1 << 14
_LONGEST_AXIS = 1 << 22  # a longer one is described by the first and last mismatch only


class Sample(NamedTuple):
    position: Array
    expected: Array
    actual: Array
    limit: Array
    ratio: Array

    def only(self, chosen: Array | slice) -> "Sample":
        return Sample(*(column[chosen] for column in self))


class Survey:
    """Threads share one, each going through its own spans."""

    def __init__(self, scan: Scan, tally: Tally) -> None:
        self._scan, self._tally, self._shape = scan, tally, scan.pairs.output.shape
        self.heat = Heat(scan.pairs.output)
        # Per axis: at which indices there is a mismatch.
        self.hits = [np.zeros(length, bool) if length <= _LONGEST_AXIS else None for length in self._shape]
        self.one_value = True  # every mismatch holds the same value
        notes = [note for span in scan.over_spans(self._span) for note in span]
        samples = [note.sample for note in notes]
        self.sample = Sample(*map(np.concatenate, zip(*samples, strict=True)))
        self.passing_ratios = np.concatenate([note.passing_ratios for note in notes])
        self.last = max(note.last for note in notes)  # the position of the last mismatch
        self.passing_tolerance = max(note.passing_tolerance for note in notes)

    def _span(self, span: Span) -> list["_Note"]:
        with np.errstate(all="ignore"):
            return [self._block(*weighed) for weighed in self._scan.weighed(span)]

    def _block(self, block: Block, ratio: Array, limit: Array, worst_at: int) -> "_Note":
        start, expected, actual, _ = block.piece
        self.heat.add(start, ratio)
        at, last = np.zeros(0, np.intp), -1
        if ratio[worst_at] > 1:
            wrong, first = ratio > 1, self._tally.first[0].actual
            _mark(self.hits, self._shape, start, wrong)
            at, last = _every(wrong, _step(self._tally.mismatches)), start + wrong.tobytes().rindex(1)
            if self.one_value and not ((np.isnan(actual) if first != first else actual == first) | ~wrong).all():
                self.one_value = False
        some = ratio[:: _step(self._tally.elements)]
        scale = np.add(block.magnitude, 1, out=block.buffer("spare"))
        tolerance = float(np.divide(block.error, scale, out=scale).max())
        return _Note(
            Sample(at + start, expected[at], actual[at], limit[at], ratio[at]), some[some <= 1], last, tolerance
        )


class _Note(NamedTuple):
    """Of one block."""

    sample: Sample
    passing_ratios: Array
    last: int
    passing_tolerance: float  # the least rtol = atol


def _step(count: int) -> int:
    """Odd, so that samples do not keep to one column of a tile."""
    return count // _SAMPLED | 1


def _every(wrong: Array, step: int) -> Array:
    """About every `step`-th mismatch, and at least one."""
    if step > 1 and np.count_nonzero(wrong) > wrong.size // 2 and (at := np.flatnonzero(wrong[::step]) * step).size:
        return at
    return np.flatnonzero(wrong)[::step].copy()


def _mark(hits: list[Array | None], shape: tuple[int, ...], start: int, wrong: Array) -> None:
    """Threads only ever set flags, so they need no lock."""
    for box in boxes(shape, start, start + wrong.size):
        size = math.prod(box_shape(box))
        mask, wrong = wrong[:size].reshape(box_shape(box)), wrong[size:]
        for axis, (hit, along) in enumerate(zip(hits, box, strict=True)):
            if hit is not None and not hit[along].all():
                hit[along][mask.any(axis=tuple(other for other in range(len(shape)) if other != axis))] = True
