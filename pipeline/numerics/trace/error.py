"""The error of an array, as a variance, and how errors add."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from pipeline.core.dtypes import Array, DType
from pipeline.core.judges import SIGMAS

SHARE = 0.2  # one rounding has a relative variance of about SHARE * roundoff**2
UNBOUNDED = 1e150  # the largest variance. Infinity would turn to NaN beside a zero
NEGLIGIBLE = 1e-60  # a variance that only float32 underflow gives
SAMPLED = 24  # elements from which the shares of an error's sources are estimated

Variance = Any  # a float, or an array that broadcasts to the values
# Values whose errors are bound up with those of the values that they will meet: a maximum, the distance below one, a
# sum, what no error can make negative, what tends to 1, and an input.
Role = Literal["peak", "gap", "sum", "mass", "saturated", "given"]


class Source(NamedTuple):
    """An operation that rounds."""

    name: str
    line: str  # of the user's code
    size: int  # the independent errors that it makes; 0 for one that every call shares
    shifts: bool = False  # one error was added to many elements, and so does not follow their signs


Calls = Mapping[tuple[str, str, int], int]  # how often each source ran


class Error(NamedTuple):
    """The variance is `relative * |value|**2 + absolute`. Its arrays are shared, and never changed."""

    relative: Variance = 0.0
    absolute: Variance = 0.0
    sources: Mapping[Source, float] = {}  # shares of the variance
    # A result is rounded when it is next used, so that the output's own rounding, which `compare` adds, counts once.
    unrounded: Source | None = None
    cast: DType | None = None  # what the reference itself asked to round it to
    coarse: bool = False  # it comes from 16-bit data, unlike a table of constants
    role: Role | None = None
    # Of a matrix product: the variance grows so many times if a scale that follows is applied to its operands instead.
    prescaled: float = 0.0
    # Of a matrix product: the relative variance that its accumulator gives to a term that it starts from.
    carried: float = 0.0
    depth: int = 0  # of the chain of operations behind it

    @property
    def exact(self) -> bool:
        return not self.sources

    @property
    def uniform(self) -> bool:
        """It is the same for every element, and so survives any move."""
        return not (is_array(self.relative) or is_array(self.absolute))

    def sized(self, relative: Variance, absolute: Variance) -> "Error":
        return self._replace(relative=relative, absolute=absolute)


EXACT = Error()
BLANK = Error()  # of memory that nothing has been seen to write


class Value(NamedTuple):
    data: Array  # float64 or complex128, unless it is integer or exact in a narrower type
    error: Error = EXACT

    def variance(self) -> Variance:
        """Finite, and 0 where the value is not."""
        relative, absolute = self.error.relative, self.error.absolute
        if is_zero(relative):
            return tamed(absolute)
        total = squared(self.data)
        total *= relative
        if not is_zero(absolute):
            total += absolute
        return tamed(total, self.data)

    def full_variance(self) -> Array:
        return expanded(self.variance(), self.data.shape)

    def reach(self) -> Variance:
        """How far a right kernel's value may lie from this one."""
        reach = np.sqrt(self.variance())
        reach *= SIGMAS
        return reach


def is_array(variance: Variance) -> bool:
    return isinstance(variance, np.ndarray) and variance.ndim > 0


def is_zero(variance: Variance) -> bool:
    return not is_array(variance) and variance == 0


def plus(a: Variance, b: Variance) -> Variance:
    return a if is_zero(b) else b if is_zero(a) else a + b


def squared(data: Array) -> Array:
    if data.dtype.kind == "c":
        return np.asarray(np.square(data.real) + np.square(data.imag))
    return np.asarray(np.square(data, dtype=np.float64))


def expanded(variance: Variance, shape: tuple[int, ...]) -> Array:
    """As a dense array of this shape."""
    return variance if is_array(variance) and variance.shape == shape else np.full(shape, variance, np.float64)


def tamed(variance: Variance, data: Array | None = None) -> Variance:
    """NaN arises from a value that is not finite, or from no error times an infinite slope: both have no error.

    With `data`, the variance must be the caller's own, and of that shape.
    """
    if (variance.max(initial=0.0) if is_array(variance) else variance) <= UNBOUNDED:
        return variance
    if data is not None and is_array(variance):  # masks of -inf are common, and worth a quick way
        np.copyto(variance, 0.0, where=~np.isfinite(data))
        return tamed(variance)
    known = ~np.isnan(variance) if data is None else np.isfinite(data) & ~np.isnan(variance)
    return np.where(known, np.minimum(variance, UNBOUNDED), 0.0)


def combined(data: Array, parts: Iterable[Error], like: Error = EXACT) -> Error:
    """The sum of independent errors of `data`, with the state of `like`."""
    parts = [part for part in parts if part.sources]
    relative = absolute = 0.0
    for part in sorted(parts, key=lambda part: getattr(part.relative, "size", 1)):
        relative = plus(relative, part.relative)
    for part in sorted(parts, key=lambda part: getattr(part.absolute, "size", 1)):
        absolute = plus(absolute, part.absolute)
    sources = parts[0].sources if len(parts) == 1 else mixed(parts, _shares(data, parts))
    return Error(relative, absolute, sources, like.unrounded, like.cast, like.coarse, like.role, depth=like.depth)


def mixed(errors: Sequence[Error], weights: Sequence[float]) -> dict[Source, float]:
    """The sources of a sum or a mixture of errors."""
    sources: dict[Source, float] = {}
    for error, weight in zip(errors, weights, strict=True):
        for source, share in error.sources.items():
            sources[source] = sources.get(source, 0.0) + share * weight
    total = sum(sources.values())
    if not total > 0:
        return dict.fromkeys(sources, 1 / len(sources)) if sources else {}
    least = total * min(1e-4, 0.5 / len(sources))
    return {source: share / total for source, share in sources.items() if share > least}


def merged(errors: Sequence[Error], sizes: Sequence[float], relative: Variance, absolute: Variance) -> Error:
    """The error of an array whose elements were taken from others."""
    casts = [error.cast for error in errors if error.cast]
    return Error(
        relative,
        absolute,
        mixed(errors, sizes),
        next((error.unrounded for error in errors if error.unrounded), None),
        max(casts, key=lambda dtype: dtype.roundoff, default=None),
        any(error.coarse for error in errors),
        next((error.role for error in errors if error.role), None),
        depth=max(error.depth for error in errors),
    )


def noise(random: np.random.Generator, like: Array) -> Array:
    """Of variance 1."""
    real = np.asarray(random.standard_normal(like.shape))
    return (real + 1j * random.standard_normal(like.shape)) * 0.5**0.5 if like.dtype.kind == "c" else real


def shared(error: Error, size: int, calls: Calls) -> float:
    """The share of the variance whose errors are common to several of so many elements."""
    return sum(share for source, share in error.sources.items() if 2 * source.size * calls.get(source[:3], 1) <= size)


def repeats(data: Array, roundoff: float = 0.0) -> int:
    """How many different sizes other than zero there are, give or take a few roundoffs, if they are few; else 0."""
    if data.size <= 8:
        return 0
    few = [each for each in np.abs(sample(data)).tolist() if 0 < each < np.inf]
    if len(few) > 3 and max(few) <= min(few) * (1 + 4 * roundoff):
        return 1
    return distinct if (distinct := len(set(few))) <= len(few) // 4 else 0


def sample(array: Array, shape: tuple[int, ...] | None = None) -> Array:
    """A few scattered elements of an array that is not empty, as it broadcasts to `shape`."""
    shape = array.shape if shape is None else shape
    return np.asarray(array.flat[_places(array.shape, shape)])


@lru_cache(maxsize=512)
def _places(own: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    size = int(np.prod(shape))
    places = (np.arange(SAMPLED) * 0.6180339887498949 % 1 * size).astype(np.intp)
    if own == shape or not own:
        return places * bool(own)
    return np.asarray(np.ravel_multi_index(np.unravel_index(places, shape)[-len(own) :], own, mode="clip"))


def _shares(data: Array, parts: Sequence[Error]) -> list[float]:
    if not data.size or all(part.uniform and part.absolute < NEGLIGIBLE for part in parts):
        return [0.0 if is_array(part.relative) else float(part.relative) for part in parts]
    squares = squared(sample(data))
    each = np.empty((len(parts), SAMPLED))
    for row, part in zip(each, parts, strict=True):
        relative, absolute = (sample(v, data.shape) if is_array(v) else v for v in (part.relative, part.absolute))
        row[:] = relative * squares + absolute
    each /= each.sum(axis=0)
    shares: list[float] = np.fmax(each, 0).sum(axis=1).tolist()
    return shares
