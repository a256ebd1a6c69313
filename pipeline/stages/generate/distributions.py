"""Turn random words into a dtype's values.

Only tables and exactly rounded arithmetic are used, one operation at a time, so every CPU and NumPy version gives the
same bits. `exp`, `log`, `interp` and NumPy's own distributions do not.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial

import numpy as np

from pipeline.core.dtypes import FLOAT32, Array, DType, cast
from pipeline.ops.inputs import Normal, Uniform

LEVELS = 1 << 16

# Takes one unsigned word per element, and fills an array of bits.
Sampler = Callable[[Array, Array], object]


def word_type(dtype: DType) -> str:
    """Wide enough for every bit of the dtype's values to be random."""
    if dtype is FLOAT32:
        return "u4"
    return "u2" if dtype.bits <= (16 if dtype.kind == "float" else 8) else "u8"


def sampler(fill: Normal | Uniform, dtype: DType, count: int) -> Sampler:
    """For `count` elements of a real dtype. The count decides only which of two equal ways is faster."""
    # A table of every outcome pays for itself on one large tensor, or on a few dozen tiny ones.
    if word_type(dtype) == "u2" and (count >= LEVELS // 4 or next(_uses(fill, dtype)) >= 32):
        table = _every_outcome(fill, dtype)
        return lambda words, out: table.take(words, out=out, mode="wrap")
    return partial(_sample, fill, dtype)


@lru_cache(maxsize=128)
def _uses(fill: Normal | Uniform, dtype: DType) -> Iterator[int]:
    return itertools.count()


@lru_cache(maxsize=128)
def _every_outcome(fill: Normal | Uniform, dtype: DType) -> Array:
    table = np.empty(LEVELS, dtype.storage)
    _sample(fill, dtype, np.arange(LEVELS, dtype=np.uint16), table)
    return table


def _sample(fill: Normal | Uniform, dtype: DType, words: Array, out: Array) -> None:
    if isinstance(fill, Uniform):
        values = (_uniform if dtype.inexact else _whole_numbers)(fill, dtype, words)
        saturate = dtype.bits == 64 and dtype.inexact  # only there can the arithmetic's own rounding pass the limit
    else:
        values = _normal(fill, words)
        saturate = not dtype.min < fill.mean - 5 * fill.std <= fill.mean + 5 * fill.std < dtype.max
        if not dtype.inexact:
            values = values > 0 if dtype.kind == "bool" else np.rint(values)
    out[...] = values if dtype is FLOAT32 and not saturate else cast(values, dtype, saturate=saturate)


def _normal(fill: Normal, words: Array) -> Array:
    """16 bits choose a quantile. A wider word also moves it by up to about one step, which fills the mantissa."""
    if words.itemsize == 2:
        values = _quantiles("f8").take(words)
    else:
        float_type = f"f{words.itemsize}"
        values = _signed(words).astype(float_type)
        values *= 2.0 ** (-13 - 8 * words.itemsize)
        values += _quantiles(float_type).take(words.astype(np.uint16), mode="wrap")
    if (fill.mean, fill.std) == (0, 1):
        return values
    with np.errstate(over="ignore"):
        values = np.multiply(values, float(fill.std), dtype=np.float64)
        values += float(fill.mean)
    return values


@cache
def _quantiles(float_type: str) -> Array:
    """The middles of 65,536 equally likely slices of the standard normal distribution, by summing its density."""
    step = 2.0**-11
    edges = np.arange(-7 / step, 1) * step
    middles = edges[1:] - step / 2
    small = middles * middles / -2048
    density = 1 + small * (1 + small / 2 * (1 + small / 3 * (1 + small / 4)))
    for _ in range(10):  # exp(x) = exp(x / 1024) ** 1024
        density *= density
    below = np.concatenate([[0], np.cumsum(density)])
    wanted = (np.arange(LEVELS // 2) + 0.5) * (below[-1] / (LEVELS // 2))
    cells = np.searchsorted(below, wanted) - 1
    negative = edges[cells] + (wanted - below[cells]) / density[cells] * step
    return np.concatenate([negative, -negative[::-1]]).astype(float_type)


def _uniform(fill: Uniform, dtype: DType, words: Array) -> Array:
    low, high = map(float, _bounds(fill, dtype))
    if fill.specials and low < 0 < high and max(-low, high) >= 0.99 * dtype.max:
        return _even_exponents(low, high, dtype, words)
    # Counting from near zero, in steps that are no power of two, gives small values full mantissas too.
    levels = 2.0 ** (8 * words.itemsize) + 1
    if low < 0 < high:  # in halves, since high - low may overflow
        origin, step, words = low / 2 + high / 2, (high / 2 - low / 2) / (levels / 2), _signed(words)
    else:
        origin, end = sorted((low, high), key=abs)
        step = (end - origin) / levels
    values = words.astype(np.float64)
    values *= step
    values += origin + step / 2
    return values


def _even_exponents(low: float, high: float, dtype: DType, words: Array) -> Array:
    """TTK's rule for a range as wide as its dtype, where nearly all uniform values would be huge."""
    share = (_signed(words).astype(np.float64) + 0.5) / 2.0 ** (8 * words.itemsize - 1)
    top = np.where(share < 0, -low, high)
    bottom = np.minimum(top, math.ldexp(1, dtype.min_exponent - dtype.precision + 1))
    first, last = bottom.view(np.int64), top.view(np.int64)  # bit patterns grow with the logarithm
    patterns = np.minimum(first + (np.abs(share) * (last - first)).astype(np.int64), last)
    return np.asarray(np.copysign(patterns.view(np.float64), share))


def _whole_numbers(fill: Uniform, dtype: DType, words: Array) -> Array:
    low, high = _bounds(fill, dtype)
    first, last = math.ceil(low), math.floor(high)
    if first > last:  # no whole number between them
        first = last = math.trunc(low)
    offsets = words.astype(np.uint64)
    if (count := last - first + 1) < 2**64:
        offsets -= offsets // np.uint64(count) * np.uint64(count)  # several times faster than %
    offsets += np.uint64(first % 2**64)
    return offsets


def _bounds(fill: Uniform, dtype: DType) -> list[float]:
    """In order, and within the dtype's limits. NaN counts as 0."""
    return sorted(min(max(0 if end != end else end, dtype.min), dtype.max) for end in (fill.low, fill.high))


def _signed(words: Array) -> Array:
    return words.view(f"i{words.itemsize}")
