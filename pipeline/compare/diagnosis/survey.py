"""A second pass over a failed output: where the mismatches are, and a sample of them. Memory stays bounded."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.boxes import box_shape, boxes
from pipeline.compare.diagnosis.charts import Heat
from pipeline.compare.pairs import MOST_THREADS, Span
from pipeline.compare.scan import Scan
from pipeline.compare.tally import Tally
from pipeline.dtypes import Array
from pipeline.parallel import parallel_map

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


@dataclass
class Survey:
    heat: Heat
    hits: list[Array | None]  # per axis: at which indices there is a mismatch
    sample: Sample
    passing_ratios: Array
    last: int  # the position of the last mismatch
    one_value: bool  # every mismatch holds the same value


def survey(scan: Scan, tally: Tally) -> Survey:
    shape, first_value = scan.pairs.output.shape, tally.first[0].actual
    heat, hits = Heat(scan.pairs.output), [np.zeros(n, bool) if n <= _LONGEST_AXIS else None for n in shape]
    passing_step, wrong_step = _step(tally.elements), _step(tally.mismatches)

    def survey_span(span: Span) -> tuple[list[Sample], list[Array], int, bool]:
        samples, passing, last, one_value = [], [], -1, True
        with np.errstate(all="ignore"):
            for block, ratio, limit, worst_at in scan.weighed(span):
                start, expected, actual, _ = block.piece
                heat.add(start, ratio)
                some = ratio[::passing_step]
                passing.append(some[some <= 1])
                if ratio[worst_at] <= 1:
                    continue
                wrong = ratio > 1
                _mark(hits, shape, start, wrong)
                at = _every(wrong, wrong_step)
                samples.append(Sample(at + start, expected[at], actual[at], limit[at], ratio[at]))
                last = start + wrong.tobytes().rindex(1)
                if one_value:
                    same = np.isnan(actual) if first_value != first_value else actual == first_value
                    one_value = bool((same | ~wrong).all())
        return samples, passing, last, one_value

    samples, passing, lasts, one_values = zip(
        *parallel_map(survey_span, scan.pairs.spans(), most=MOST_THREADS), strict=True
    )
    columns = zip(*(sample for span in samples for sample in span), strict=True)
    passing_ratios = np.concatenate([ratios for span in passing for ratios in span])
    return Survey(heat, hits, Sample(*map(np.concatenate, columns)), passing_ratios, max(lasts), all(one_values))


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
