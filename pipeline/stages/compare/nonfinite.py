"""Settle NaN, infinities and overflow before any tolerance is applied."""

from typing import NamedTuple

import numpy as np

from pipeline.core.dtypes import Array, DType, rounded


class Classified(NamedTuple):
    expected: Array  # finite copies, 0 wherever the matter is settled
    actual: Array
    settled: Array
    wrong: Array


def alike(expected: Array, actual: Array, *, saturate: bool) -> Array:
    """The real pairs that `classify` would find right whatever the slack: two NaNs, or one infinity twice."""
    both: Array = np.isnan(expected) & np.isnan(actual)
    return both if saturate else both | (np.isinf(expected) & (expected == actual))


def classify(expected: Array, actual: Array, slack: Array, dtype: DType, *, saturate: bool) -> Classified:
    """Where either side is not finite or is out of range, `actual` must be what `dtype` makes of expected +- slack."""
    if expected.dtype.kind == "c":
        real = classify(expected.real, actual.real, slack, dtype.real, saturate=saturate)
        imag = classify(expected.imag, actual.imag, slack, dtype.real, saturate=saturate)
        expected, actual = real.expected + 1j * imag.expected, real.actual + 1j * imag.actual
        return Classified(expected, actual, real.settled | imag.settled, real.wrong | imag.wrong)

    where = np.flatnonzero(~(np.isfinite(actual) & (np.abs(expected) <= dtype.max)))
    golden, given = expected[where], actual[where]
    margin = np.where(np.isfinite(slack[where]), slack[where], 0.0)
    least = np.maximum(np.abs(golden) - margin, 0.0)
    inner = rounded(np.copysign(least, golden), dtype, saturate=saturate)
    outer = rounded(golden + np.copysign(margin, golden), dtype, saturate=saturate)
    right = (given == inner) | (given == outer) | (np.isnan(given) & (np.isnan(inner) | np.isnan(outer)))
    # Next to the threshold a finite result is legal, and how near it must be is the tolerance's business.
    left_to_tolerance = ~right & np.isfinite(given) & np.isfinite(inner) & (least / 2 <= dtype.max)

    result = Classified(expected.copy(), actual.copy(), np.zeros(expected.size, bool), np.zeros(expected.size, bool))
    result.expected[where] = np.where(left_to_tolerance, np.clip(golden, dtype.min, dtype.max), 0.0)
    result.actual[where] = np.where(left_to_tolerance, given, 0.0)
    result.settled[where] = ~left_to_tolerance
    result.wrong[where] = ~left_to_tolerance & ~right
    return result


def clamped(expected: Array, actual: Array, dtype: DType) -> tuple[Array, Array]:
    """The rounded golden and `actual`, with the largest finite value for an infinity that only one of them has."""
    expected = rounded(expected, dtype).astype(expected.dtype)
    alone, top = np.isinf(expected) != np.isinf(actual), dtype.real.max
    return np.where(alone, np.clip(expected, -top, top), expected), np.where(alone, np.clip(actual, -top, top), actual)
