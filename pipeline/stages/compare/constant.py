"""Find the one value that comes nearest to passing for a whole output."""

from typing import NamedTuple

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.stages.compare.planted import undefined
from pipeline.stages.compare.scan import Scan

_NOISE = 2.0**-40  # of a float64 reference whose result is a constant in exact arithmetic


class Constant(NamedTuple):
    value: complex
    is_golden: bool  # the golden itself does not vary, as far as the output's dtype can tell


def nearest_constant(scan: Scan) -> Constant | None:
    """None if no constant can pass, 0 included."""
    dtype, answers, free = scan.pairs.output.dtype, scan.pairs.output.answers, undefined(scan.pairs.output)
    # By real and imaginary part: the range of the golden, and the values that are within every limit so far
    least, most, low, high = (np.full(2 if dtype.part else 1, end) for end in (np.inf, -np.inf, -np.inf, np.inf))
    value: Array = np.zeros_like(least)
    with np.errstate(all="ignore"):
        for block, _, limit, _ in (weighed for span in scan.pairs.spans() for weighed in scan.weighed(span)):
            if not answers and scan.rules_out_constants(block, limit):
                return None
            parts = block.expected.view(limit.dtype).reshape(limit.size, -1).T
            if free:
                due = ~free(block.piece.start, block.piece.start + limit.size)
                if not due.any():
                    continue
                parts, limit = parts[:, due], limit[due]
            least, most = np.minimum(least, parts.min(axis=1)), np.maximum(most, parts.max(axis=1))
            low, high = np.fmax(low, (parts - limit).max(axis=1)), np.fmin(high, (parts + limit).min(axis=1))
            value = low / 2 + high / 2
            if (low > high).any() or not np.isfinite(value).all():  # it can pass only where misses are excused
                value = np.median(parts, axis=1)
            if (low > high).any():
                break
        step = max(2 * dtype.roundoff, _NOISE) * np.abs([least, most]).max() if dtype.inexact else 0
        is_golden = not (most - least > step).any()
    value = value if dtype.inexact else value.round()
    return Constant(complex(*value) if dtype.part else float(value[0]), is_golden)
