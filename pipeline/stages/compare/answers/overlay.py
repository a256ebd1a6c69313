"""Tensors that are changed as they are read, so that no output is ever held whole."""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from pipeline.core.dtypes import FLOAT32, FLOAT64, Array, DType, cast, decode
from pipeline.core.judges import Bound, Elementwise, Output
from pipeline.core.parallel import ranges
from pipeline.core.tensors import Data, InMemory, Tensor
from pipeline.stages.compare.answers.offers import Offers
from pipeline.stages.compare.pairs import Factors

# Changes the flat bits that begin at this element, in place.
Change = Callable[[Array, int], None]

_BITS_SET = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).sum(axis=1, dtype=np.uint8)


def patched(output: Output, offers: Offers) -> Output:
    """The output with these values and bounds, whose positions rise."""
    assert output.expected
    write = _writer(offers.positions, cast(offers.values, output.expected.dtype))
    output = replace(output, expected=_changed(output.expected, write))
    if not isinstance(output.judge, Elementwise):
        return output
    bound = output.judge.bound
    rest = np.fmax(offers.bounds - bound.relative * np.abs(np.where(np.isfinite(offers.values), offers.values, 0)), 0)
    if not bound.factors and not rest.any():
        return output
    factors, write_bounds = Factors(bound, output.shape), _writer(offers.positions, rest)

    def fill(bounds: Array, start: int) -> None:
        factors.add(start, start + bounds.size, bounds)
        write_bounds(bounds, start)

    dtype = FLOAT64 if FLOAT64 in (output.dtype.real, *(factor.dtype for factor in bound.factors)) else FLOAT32
    blank = Tensor(dtype, output.shape, _Zeros(bound, dtype.itemsize * int(np.prod(output.shape))))
    return replace(output, judge=replace(output.judge, bound=replace(bound, factors=(_changed(blank, fill),))))


def blanked(output: Output, actual: Tensor, bitmap: Array) -> tuple[Output, Tensor, int]:
    """Both sides with the same value wherever the bitmap is set, and how many elements that is."""
    assert output.expected
    zero = decode(np.zeros((1, 2) if actual.dtype.paired else 1, actual.dtype.storage), actual.dtype)

    def blanker(dtype: DType) -> Change:
        def blank(bits: Array, start: int) -> None:
            bits[unjudged_flags(bitmap, start, start + len(bits))] = cast(zero, dtype)

        return blank

    expected, actual = (_changed(side, blanker(side.dtype)) for side in (output.expected, actual))
    return replace(output, expected=expected), actual, int(_BITS_SET[bitmap].sum(dtype=np.int64))


def unjudged_flags(bitmap: Array, start: int, stop: int) -> Array:
    flags = np.unpackbits(bitmap[start // 8 : (stop + 7) // 8], bitorder="little")
    return flags[start % 8 :][: stop - start].view(bool)


def _writer(positions: Array, values: Array) -> Change:
    def write(bits: Array, start: int) -> None:
        low, high = np.searchsorted(positions, (start, start + len(bits)))
        bits[positions[low:high] - start] = values[low:high]

    return write


def _changed(tensor: Tensor, change: Change) -> Tensor:
    return replace(tensor, data=_Changed(tensor, change))


class _Changed(Data):
    def __init__(self, tensor: Tensor, change: Change) -> None:
        self._data, self._dtype, self._change = tensor.data, tensor.dtype, change

    @property
    def digest(self) -> str:
        return InMemory(self.whole()).digest

    def read(self, start: int, stop: int) -> Array:
        return self._applied(self._data.read(start, stop), start)

    def stream(self, start: int, stop: int, step: int) -> Iterator[Array]:
        for (low, _), piece in zip(ranges(stop, step, start), self._data.stream(start, stop, step), strict=True):
            yield self._applied(piece, low)

    def verify(self) -> None:
        self._data.verify()

    def whole(self) -> Array:
        return self._applied(self._data.whole(), 0)

    def _applied(self, piece: Array, start: int) -> Array:
        piece = piece.copy()
        bits = piece.view(self._dtype.storage)
        self._change(bits.reshape(-1, 2) if self._dtype.paired else bits, start // self._dtype.itemsize)
        return piece


class _Zeros(Data):
    """What the product of a bound's factors is written over. It is as sound as they are."""

    def __init__(self, bound: Bound, nbytes: int) -> None:
        self._factors, self._nbytes = bound.factors, nbytes

    @property
    def digest(self) -> str:
        return InMemory(self.whole()).digest

    def read(self, start: int, stop: int) -> Array:
        return np.zeros(stop - start, np.uint8)

    def verify(self) -> None:
        for factor in self._factors:
            factor.data.verify()

    def whole(self) -> Array:
        self.verify()
        return self.read(0, self._nbytes)
