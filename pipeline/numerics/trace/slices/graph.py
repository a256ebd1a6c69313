"""Operations that are still to be done, and how an axis of one runs back through its operands."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.numerics.trace.error import Value

if TYPE_CHECKING:
    from pipeline.numerics.trace.tracer import Tracer

Shape = tuple[int, ...]


class Digit(NamedTuple):
    """A factor of an axis, as a head is of batch * heads: the index is `(outer * length + digit) * inner + rest`."""

    axis: int
    inner: int
    length: int


class Cut(NamedTuple):
    digit: Digit
    start: int
    stop: int


class Spans(Exception):
    """A digit lies across two axes of an operand, of which the inner one takes `length` of it."""

    def __init__(self, length: int) -> None:
        self.length = length


@dataclass(eq=False)
class Node:
    """Its result is dense, in row-major order."""

    compute: Callable[["Tracer", list[Value]], Value]
    operands: list["Value | Window"]
    shape: Shape
    dtype: np.dtype[Any]  # that the reference sees
    axes: list[dict[int, int]]  # for each operand, its axis for each of the result's that runs through it
    line: str
    depth: int  # of the chain behind it; 0 for an input, whose value is there in its own dtype
    reuses: bool  # each row of its result reads all of an operand
    value: Value | None = None  # once it is computed whole

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def is_free(self, axis: int) -> bool:
        return any(axis in axes for axes in self.axes)


class Window(NamedTuple):
    """A view of a node's result. Strides and offset count elements."""

    node: Node
    shape: Shape
    strides: Shape
    offset: int

    def behind(self, digit: Digit) -> Digit | None:
        """The same digit in the node. None if the view repeats along it; LookupError if it does not run through."""
        low = self.strides[digit.axis] * digit.inner
        high = low * digit.length
        if not low:
            return None
        others = [(s, n) for at, (s, n) in enumerate(zip(self.strides, self.shape, strict=True)) if at != digit.axis]
        others = [(s, n) for s, n in [*others, (self.strides[digit.axis], digit.inner)] if n > 1 and s % high]
        if low > 0 and all(s > 0 for s, _ in others) and self.offset % high + sum(s * (n - 1) for s, n in others) < low:
            for axis, length in enumerate(self.node.shape):
                step = math.prod(self.node.shape[axis + 1 :])
                if step <= low < step * length and low % step == 0 and self.node.is_free(axis):
                    if step * length % high == 0:
                        return Digit(axis, low // step, digit.length)
                    if high % (step * length) == 0 and step * length % low == 0:
                        raise Spans(step * length // low)
        raise LookupError

    def of(self, data: Array, cuts: list[Cut]) -> Array:
        """This view, cut, of the node's result that is cut alike."""
        shape = cut_shape(self.shape, cuts)
        steps = [(self.strides[cut.digit.axis] * cut.digit.inner, cut) for cut in cuts]

        def shrunk(distance: int) -> int:
            for low, (digit, start, stop) in sorted(steps, reverse=True):
                if low:
                    outer, rest = divmod(distance, low * digit.length)
                    distance = outer * low * (stop - start) + rest if distance > 0 else distance
            return distance * data.itemsize

        return np.ndarray(shape, data.dtype, data, shrunk(self.offset), [shrunk(each) for each in self.strides])


def cut_shape(shape: Shape, cuts: list[Cut]) -> Shape:
    lengths = list(shape)
    for digit, start, stop in cuts:
        lengths[digit.axis] = lengths[digit.axis] // digit.length * (stop - start)
    return tuple(lengths)


def cut_view(array: Array, cuts: list[Cut]) -> Array:
    """A view of the part, with each cut axis split into its digits. An axis of length 1 is broadcast, and stays."""
    shape: list[int] = []
    index: list[slice] = []
    for axis, rest in enumerate(array.shape):
        own = [cut for cut in cuts if cut.digit.axis == axis and rest > 1]
        for digit, start, stop in sorted(own, key=lambda cut: -cut.digit.inner):
            shape += [rest // (digit.length * digit.inner), digit.length]
            index += [slice(None), slice(start, stop)]
            rest = digit.inner
        shape.append(rest)
        index.append(slice(None))
    return array.reshape(shape)[tuple(index)]


def cut_array(array: Array, cuts: list[Cut], ndim: int) -> Array:
    """`array` broadcasts to `ndim` axes."""
    array = array.reshape((1,) * (ndim - array.ndim) + array.shape)
    cuts = [cut for cut in cuts if array.shape[cut.digit.axis] > 1]
    return cut_view(array, cuts).reshape(cut_shape(array.shape, cuts)) if cuts else array
