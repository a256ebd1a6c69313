"""Expected and actual values side by side, in pieces that fit a core's cache."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from pipeline.core.boxes import Box, box_shape, boxes
from pipeline.core.dtypes import Array, decode
from pipeline.core.judges import Bound, Elementwise, Output
from pipeline.core.parallel import ranges
from pipeline.core.tensors import BLOCK_BYTES, SPAN_BYTES, Tensor

PIECE_ELEMENTS = 1 << 18  # of four bytes; with fewer, threads spend their time handing over the GIL
MOST_THREADS = 4  # each holds a dozen pieces, and more would only queue for the GIL

Span = tuple[int, int]


class Piece(NamedTuple):
    """Flat values, valid until the next piece is taken."""

    start: int
    expected: Array
    actual: Array
    add_factors: Callable[[Array], None]  # adds the product of the bound's factors, in place

    def split(self, step: int) -> Iterator["Piece"]:
        if self.actual.size <= step:
            yield self
            return
        self.add_factors(factors := np.zeros(self.actual.size))
        for low, high in ranges(factors.size, step):
            part = slice(low, high)
            yield Piece(self.start + low, self.expected[part], self.actual[part], partial(_add, factors[part]))


class Pairs(ABC):
    """One output's values. Threads take a span each, and go through its pieces in order."""

    def __init__(self, output: Output, *others: Tensor) -> None:
        assert output.expected
        self.output, self.expected = output, output.expected
        self.bound = output.judge.bound if isinstance(output.judge, Elementwise) else Bound()
        self.factors = Factors(self.bound, output.shape)
        self._tensors = (self.expected, *self.bound.factors, *others)

    @abstractmethod
    def spans(self) -> list[Span]: ...

    @abstractmethod
    def pieces(self, span: Span) -> Iterator[Piece]: ...

    def verify(self) -> None:
        for tensor in self._tensors:
            tensor.data.verify()


class InOrder(Pairs):
    """Element i against element i."""

    def __init__(self, output: Output, actual: Tensor) -> None:
        super().__init__(output, actual)
        self.actual = actual

    def spans(self) -> list[Span]:
        # Whole hash blocks whatever the dtype, so that this one pass also checks the digests.
        size = self.expected.size
        return ranges(size, BLOCK_BYTES * max(1, size // BLOCK_BYTES // 32))

    def pieces(self, span: Span) -> Iterator[Piece]:
        step = PIECE_ELEMENTS * 4 // max(4, self.expected.dtype.itemsize)
        streams = self.expected.stream(*span, step), self.actual.stream(*span, step), self.factors.adders(span, step)
        for start, expected, actual, add_factors in zip(range(*span, step), *streams, strict=True):
            yield Piece(start, _numbers(expected, self.expected), _numbers(actual, self.actual), add_factors)


def _numbers(bits: Array, tensor: Tensor) -> Array:
    """Booleans as their bytes, or an unwritten one would pass for True."""
    return bits.view(np.uint8) if tensor.dtype.kind == "bool" else decode(bits, tensor.dtype)


def _add(values: Array, total: Array) -> None:
    np.add(total, values, out=total)


class Factors:
    """The product of a bound's factors over any range of the output's elements."""

    def __init__(self, bound: Bound, shape: tuple[int, ...]) -> None:
        self._shape, self._tensors = shape, bound.factors
        self._loaded: dict[int, Array] = {}

    def adders(self, span: Span, step: int) -> Iterator[Callable[[Array], None]]:
        """`add` for each piece of a span. A bound for each element is streamed, which also checks its digest."""
        if [tensor.shape for tensor in self._tensors] != [self._shape]:
            return (partial(self.add, *piece) for piece in ranges(span[1], step, span[0]))
        [only] = self._tensors
        return (partial(_add, decode(bits, only.dtype)) for bits in only.stream(*span, step))

    def add(self, start: int, stop: int, total: Array) -> None:
        if not self._tensors:
            return
        for box in boxes(self._shape, start, stop):
            product = self._part(0, box)
            for number in range(1, len(self._tensors)):
                product = np.multiply(product, self._part(number, box), dtype=total.dtype)
            shape = box_shape(box)
            size = math.prod(shape)
            target, total = total[:size].reshape(shape), total[size:]
            np.add(target, product, out=target)

    def _part(self, number: int, box: Box) -> Array:
        tensor = self._tensors[number]
        box = tuple(axis if length > 1 else slice(0, 1) for axis, length in zip(box, tensor.shape, strict=True))
        if tensor.nbytes <= SPAN_BYTES:
            if number not in self._loaded:
                self._loaded[number] = tensor.values()
            return self._loaded[number][box]
        start = int(np.ravel_multi_index([axis.start for axis in box], tensor.shape))
        shape = box_shape(box)
        return decode(tensor.read(start, start + math.prod(shape)), tensor.dtype).reshape(shape)
