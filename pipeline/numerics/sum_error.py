"""The error model behind `auto`: how far a right kernel's sum of products may stray. See docs/tolerances.md.

    bound = rate * (swing * sqrt(sum of squared terms) + |sum| + underflow)

`rate` follows the number of terms and the accumulator. `swing` grows where partial sums rise far above the result.
"""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.core.dtypes import FLOAT16, FLOAT32, Array, DType, spacing
from pipeline.numerics.outputs import finite

SHORT_SUM = 64  # up to this many terms, assuming the worst costs too little accuracy to be worth a survey
SURVEYED = 16  # sums that a survey looks at
HF32_ERROR = 2.0**-9  # of a product whose operands were both truncated to 11 bits


@dataclass(frozen=True)
class SumError:
    rate: float
    swing: float
    underflow: float

    def absolute(self, norm: Array) -> Array:
        """The part that does not follow the result, from the root of the sum of squared terms."""
        bound: Array = (self.rate * self.swing) * norm
        return np.add(bound, self.rate * self.underflow, out=bound, where=True if norm.all() else norm > 0)


NO_ERROR = SumError(0.0, 0.0, 0.0)


def accumulator_dtype(accumulator: str) -> DType:
    """HF32 narrows the operands and still adds in float32."""
    return FLOAT16 if accumulator == "float16" else FLOAT32


def sum_error(
    terms: int, accumulator: str, operands: DType, sample: Array | None = None, most_drift: float = 1.0
) -> SumError:
    """For sums of `terms` products. A row of `sample` is the terms of one sum; without it, assume they repeat."""
    dtype = accumulator_dtype(accumulator)
    drift, swing, one_sided = (0.5, 1.0, 1.0) if sample is None else _survey(finite(sample), dtype)
    of_result = of_norm = drift
    if dtype is FLOAT32:
        # Matrix units may truncate the sum, which errs toward zero whatever the data. Some truncate each term too,
        # which adds up where the terms have one sign.
        drift = min(drift, most_drift)
        of_result, of_norm = max(drift, (1 + one_sided) / 16), max(drift, 1 / 8)
    base = 2.5 * math.sqrt(terms)
    if accumulator == "hf32" and operands.real is FLOAT32:
        base += HF32_ERROR / dtype.roundoff
    rate = base + of_result * terms
    return SumError(dtype.roundoff * rate, swing * (base + of_norm * terms) / rate, 3 * 2.0**dtype.min_exponent)


def constant_drift(term: float, terms: int, start: float) -> float:
    """The drift of a float32 sum whose terms all equal `term`: what each addition rounds away is then known."""
    term, total = abs(term), abs(term) * terms
    if not 0 < total < math.inf or terms > 2**18:  # a longer sum strays too far to know its partial sums
        return 1.0
    steps = spacing(np.linspace(term, total, 1024), FLOAT32)
    nearest = np.abs(term - steps * np.rint(term / steps))
    truncated = term % (steps / 4) + steps / 16
    return float(1.05 * max(nearest.mean(), truncated.mean()) / (FLOAT32.roundoff * total) + 2 * start / total)


def spread(keys: Array, count: int = SURVEYED) -> Array:
    """The indices of `count` keys, evenly from the smallest to the largest, so that a survey meets both extremes."""
    return np.argsort(finite(keys), axis=None)[np.linspace(0, keys.size - 1, count).round().astype(np.intp)]


def sums_are_exact(a: Array, b: Array, terms: int, accumulator: str, start: float = 0.0) -> bool:
    """Whether every partial sum of products of `a` and `b` fits the accumulator, as with ones or small integers.

    `start` is the largest value that the accumulator may hold at first. Its own low bits may still be rounded away.
    """
    dtype = accumulator_dtype(accumulator)
    # Nearly all data is ruled out by its first few values.
    for part_a, part_b in ((a.flat[:32], b.flat[:32]), (a, b)):
        (grain_a, top_a), (grain_b, top_b) = _grain(part_a), _grain(part_b)
        grain, top = grain_a * grain_b, terms * top_a * top_b + start
        if not (top <= min(grain / dtype.roundoff, dtype.max) and grain >= 2.0**dtype.min_exponent):
            return False
    return accumulator == "float32" or max(top_a / grain_a, top_b / grain_b) <= 2**11


def _grain(values: Array) -> tuple[float, float]:
    """The largest power of two that divides every value, and the largest magnitude."""
    sizes = np.unique(np.abs(values))
    if not np.isfinite(sizes[-1]):
        return 1.0, math.inf
    fractions, exponents = np.frexp(sizes[sizes > 0].astype(np.float64))
    whole = (fractions * 2.0**53).astype(np.int64)
    return float(np.ldexp((whole & -whole).astype(np.float64), exponents - 53).min(initial=2.0**64)), float(sizes[-1])


def _survey(sample: Array, dtype: DType) -> tuple[float, float, float]:
    """The drift per term in roundoffs of the largest partial sum, the swing, and how far the signs agree (0 to 1)."""
    count, terms = sample.shape
    partial = np.abs(np.cumsum(sample, axis=1))
    peak = np.maximum(partial.max(axis=1), 2.0**-1000)

    # Terms that the accumulator cannot tell apart round the same way every time, unless their signs differ.
    bins = np.floor(np.abs(sample) / (spacing(peak, dtype)[:, None] / 8))
    _, members = np.unique(bins + np.arange(count)[:, None] * 2.0**32, return_inverse=True)
    members = members.reshape(count, terms)
    net = np.bincount(members.reshape(-1), np.sign(sample).reshape(-1))
    alike = np.sqrt(np.maximum((net[members] * np.sign(sample)).sum(axis=1) - terms, 0)) / terms
    # Each then costs up to half an ULP of the partial sum: 3/8 of a roundoff on a ramp from 0, and 1 on a plateau.
    level = partial.mean(axis=1) / peak
    drift = np.minimum(2 * alike, 1) * level * np.minimum(0.25 + level, 1)

    # Vector lanes each add every second, fourth or eighth term, and may never see the others cancel them.
    lanes = np.abs(sample[:, : terms // 8 * 8].reshape(count, -1, 8).sum(axis=1)).sum(axis=1) / 2
    norm = np.sqrt(np.square(sample).sum(axis=1))
    swing = finite((np.maximum(peak, lanes) - partial[:, -1]) / np.where(norm > 0, norm, np.inf))
    # Terms of random sign wander up to about twice their norm, which `rate` already allows for.
    one_sided = min(1.0, 2 * float(np.abs(np.sign(sample).mean(axis=1)).max()))
    return float(drift.max()), max(1.0, float(swing.max()) - 1.5), one_sided
