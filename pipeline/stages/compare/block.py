"""The errors of one piece of an output."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.core.dtypes import Array, DType, rounded, spacing
from pipeline.stages.compare.nonfinite import alike, clamped, classify
from pipeline.stages.compare.pairs import Pairs, Piece, Span

# Within this range, sums of squares neither overflow nor vanish in float32.
_TINY, _HUGE = 1e-15, 1e15
_BOOL = np.dtype(bool)
_CACHE_LINE = 64
_WIDE_ELEMENTS = 1 << 15  # at a time, where double precision and NaN take many more arrays


@dataclass(frozen=True, kw_only=True)
class Policy:
    saturate: bool = False  # overflow gives the largest finite value
    flush: bool = False  # a subnormal result may be 0
    round_golden: bool = False  # compare with the golden as the output dtype would hold it
    any_nonfinite: bool = False  # where a complex golden is not finite, any value that is not finite will do
    clamp: bool = False  # an infinity on one side only counts as the largest finite value


class Block:
    """`expected` and `actual` are finite: non-finite pairs count as 0 against 0, and are `settled` right or `wrong`.

    One object serves all pieces of a span, because fresh arrays would cost more in page faults than the arithmetic.
    """

    def __init__(self, pairs: Pairs, policy: Policy) -> None:
        self.dtype: DType = pairs.output.dtype
        self.relative = pairs.bound.relative
        self._pairs, self._policy = pairs, policy
        self._buffers: dict[tuple[str, np.dtype[Any]], Array] = {}

    def over(self, span: Span) -> Iterator["Block"]:
        for piece in self._pairs.pieces(span):
            self._begin(piece)
            if not self.dtype.inexact:
                self._take_integers(piece)
            elif not self._take_floats(piece):
                out_of_range = self.settled is not None or not self._is_in_range()
                for part in piece.split(_WIDE_ELEMENTS):
                    self._begin(part)
                    self._take_wide(part, out_of_range=out_of_range)
                    yield self
                continue
            yield self

    def _begin(self, piece: Piece) -> None:
        self.piece: Piece = piece
        self.settled: Array | None = None
        self.wrong: Array | None = None
        self._ulp: Array | None = None

    def buffer(self, name: str, dtype: np.dtype[Any] | None = None) -> Array:
        """Scratch space of this block's size, by default of the errors' type."""
        key, size = (name, self.error.dtype if dtype is None else dtype), self.piece.actual.size
        found = self._buffers.get(key)
        if found is None or found.size < size:
            found = self._buffers[key] = _aligned(size, key[1])
        return found[:size]

    def zeros(self, dtype: np.dtype[Any] | None = None) -> Array:
        """Read-only. `np.fmax` is three times as fast with these as with a scalar."""
        key, size = ("zeros", self.error.dtype if dtype is None else dtype), self.piece.actual.size
        found = self._buffers.get(key)
        if found is None or found.size < size:
            found = self._buffers[key] = np.zeros(size, key[1])
            found.flags.writeable = False
        return found[:size]

    def ulp(self) -> Array:
        """One unit in the last place at each expected value."""
        if self._ulp is None:
            self._ulp = spacing(self.magnitude, self.dtype, out=self.buffer("ulp"))
        return self._ulp

    def _take_floats(self, piece: Piece) -> bool:
        """In their own precision, if that will do."""
        working = np.result_type(piece.expected.dtype, piece.actual.dtype, np.float32)
        expected, actual = piece.expected.astype(working, copy=False), piece.actual.astype(working, copy=False)
        self._measure(expected, actual)
        if not self._is_in_range():
            if working.kind == "c" or not (settled := alike(expected, actual, saturate=self._policy.saturate)).any():
                return False
            # As under a mask of -inf, these are mostly all that is out of range.
            kept, word = ~settled, np.dtype(f"u{working.itemsize}")
            self._measure(*((side.view(word) * kept).view(working) for side in (expected, actual)))
            self.settled, self.wrong = settled, self.zeros(_BOOL)
            if not self._is_in_range():
                return False
        tiny = self.expected_squares < _TINY**2 and self.magnitude.max() > 0
        return not (tiny or 0 < self.largest_error < _TINY)

    def _is_in_range(self) -> bool:
        norm, top = math.sqrt(self.expected_squares), self.dtype.real.max
        return norm <= _HUGE and self.largest_error <= _HUGE and (norm < top / 2 or self.magnitude.max() <= top)

    def _take_wide(self, piece: Piece, *, out_of_range: bool) -> None:
        wide = np.result_type(piece.expected.dtype, piece.actual.dtype, np.float64)
        expected, actual = piece.expected.astype(wide), piece.actual.astype(wide)
        if out_of_range:
            if self._policy.clamp:
                expected, actual = clamped(expected, actual, self.dtype)
            if self._policy.any_nonfinite:
                expected = np.where(np.isfinite(expected) | np.isfinite(actual), expected, actual)
            expected, actual, self.settled, self.wrong = classify(
                expected, actual, self._bound(expected), self.dtype, saturate=self._policy.saturate
            )
        self._measure(expected, actual)

    def _measure(self, expected: Array, actual: Array) -> None:
        if self._policy.round_golden:
            # Rounding leaves what equals an output as it is. Flushing may still change the sign of a 0.
            if not self._policy.flush and self._take_equal(expected, actual, expected.dtype):
                return
            expected = rounded(expected, self.dtype).astype(expected.dtype, copy=False)
        if self._policy.flush:
            expected = _flushed_like(expected, actual, self._bound(expected) + 2.0**self.dtype.real.min_exponent)
        self._compare(expected, actual)

    def _compare(self, expected: Array, actual: Array) -> None:
        real = expected.real.dtype
        self.expected, self.actual = expected, actual
        self.difference = np.subtract(actual, expected, out=self.buffer("difference", expected.dtype))
        self.magnitude: Array = np.abs(expected, out=self.buffer("magnitude", real))
        self._take_errors(np.abs(self.difference, out=self.buffer("error", real)))

    def _take_equal(self, expected: Array, actual: Array, working: np.dtype[Any]) -> bool:
        """Where exactness is owed, most pieces have no error to work out."""
        if expected.dtype != actual.dtype or np.not_equal(expected, actual, out=self.buffer("unequal", _BOOL)).any():
            return False
        self.expected = expected.astype(working, copy=False)
        self.actual = actual if actual.dtype == working else self.expected  # a float may differ in the sign of 0
        real = self.expected.real.dtype
        self.magnitude = np.abs(self.expected, out=self.buffer("magnitude", real))
        self.difference = self.zeros(working)
        self.error: Array = self.zeros(real)
        self.expected_squares = float(self.magnitude.dot(self.magnitude))
        self.largest_at, self.largest_error = 0, 0.0
        return True

    def _bound(self, expected: Array) -> Array:
        """How far from the golden a right kernel may be before it rounds."""
        bound = np.abs(expected) * self.relative
        self.piece.add_factors(bound)
        return np.asarray(bound)

    def _take_integers(self, piece: Piece) -> None:
        """The difference is taken exactly. Only then does it become a float, which cannot round it to 0 or 1."""
        common = np.result_type(piece.expected.dtype, piece.actual.dtype, np.int8)
        working = np.result_type(common, np.float32)
        if self._take_equal(piece.expected, piece.actual, working):
            return
        if common.itemsize < 8:  # a float holds every such difference
            self._compare(piece.expected.astype(working), piece.actual.astype(working))
            return
        common = common if common.kind != "f" else np.dtype("u8" if piece.expected.dtype == piece.actual.dtype else "O")
        expected, actual = piece.expected.astype(common, copy=False), piece.actual.astype(common, copy=False)
        distance = np.maximum(expected, actual) - np.minimum(expected, actual)
        distance = distance.view(f"u{common.itemsize}") if common.kind == "i" else distance
        self.expected, self.actual = expected.astype(np.float64), actual.astype(np.float64)
        self.magnitude = np.abs(self.expected)
        self._take_errors(distance.astype(np.float64))
        self.difference = np.copysign(self.error, self.actual - self.expected)

    def _take_errors(self, error: Array) -> None:
        self.error = error
        self.expected_squares = float(self.magnitude.dot(self.magnitude))
        self.largest_at = int(error.argmax())  # a NaN, if there is one
        self.largest_error = float(error[self.largest_at])


def _aligned(size: int, dtype: np.dtype[Any]) -> Array:
    """Vector stores that straddle two cache lines cost double."""
    if size < 4096:
        return np.empty(size, dtype)
    memory = np.empty(size * dtype.itemsize + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][: size * dtype.itemsize].view(dtype)


def _flushed_like(expected: Array, actual: Array, below: Array) -> Array:
    """Expect 0 where the kernel gave 0 for a value that it may have found subnormal."""
    parts, given = (side.view(side.real.dtype).reshape(below.size, -1) for side in (expected, actual))
    return np.where((given == 0) & (np.abs(parts) < below[:, None]), given, parts).reshape(-1).view(expected.dtype)
