"""Relate a range of a tensor's flat elements to its axes."""

import math
from collections.abc import Iterator

Box = tuple[slice, ...]


def boxes(shape: tuple[int, ...], start: int, stop: int) -> Iterator[Box]:
    """The few rectangular pieces, in order, that make up flat elements `start..stop`."""
    if start >= stop:
        return
    if not shape:
        yield ()
        return
    inner = math.prod(shape[1:])
    first, head = divmod(start, inner)
    last, tail = divmod(stop, inner)
    if head:
        yield from ((slice(first, first + 1), *box) for box in boxes(shape[1:], head, tail if first == last else inner))
        if first == last:
            return
        first += 1
    if first < last:
        yield (slice(first, last), *(slice(0, length) for length in shape[1:]))
    yield from ((slice(last, last + 1), *box) for box in boxes(shape[1:], 0, tail))


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(axis.stop - axis.start for axis in box)


def row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The strides of a contiguous tensor, in elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def index_of(position: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    index = []
    for length in reversed(shape):
        position, within = divmod(position, length)
        index.append(within)
    return tuple(reversed(index))
