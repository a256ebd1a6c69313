"""Which axes of its operands an operation keeps apart, found without running it at full size."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.numerics.trace.slices.graph import Shape


class Form(NamedTuple):
    shape: Shape
    axes: list[dict[int, int]]  # as in `Node`


def stand_in(shape: Shape, dtype: Any, fill: float = 1) -> Array:
    return np.full([min(length, 2) for length in shape], fill, dtype)


def broadcast(shapes: Sequence[Shape]) -> Form:
    shape = np.broadcast_shapes(*shapes)
    axes = [{len(shape) - len(own) + at: at for at, length in enumerate(own) if length > 1} for own in shapes]
    return Form(shape, axes)


def probed(shapes: Sequence[Shape], run: Callable[[Sequence[Array]], list[Array]]) -> Form | None:
    """For an operation that treats all positions alike. A NaN across one index of an axis shows where that goes."""
    clean = [stand_in(shape, np.float64, len(shapes) > 1) for shape in shapes]
    before = run(clean)[0]
    lengths, axes = list(before.shape), [dict[int, int]() for _ in shapes]
    for place, shape in enumerate(shapes):
        for axis in (axis for axis, length in enumerate(shape) if length > 1):
            poisoned = clean[place].copy()
            np.moveaxis(poisoned, axis, 0)[1] = np.nan
            changed = run([*clean[:place], poisoned, *clean[place + 1 :]])[0] != before
            reached = [
                at
                for at, length in enumerate(before.shape)
                if length == 2 and changed.any() and not changed.take(0, at).any()
            ]
            if len(reached) > 1 or (reached and reached[0] in axes[place]):
                return None
            if reached:
                axes[place][reached[0]], lengths[reached[0]] = axis, shape[axis]
    # An axis that no operand's runs through, such as that of a concatenation, has a length that this cannot tell.
    known = all(length == 1 or any(at in each for each in axes) for at, length in enumerate(before.shape))
    return Form(tuple(lengths), axes) if known else None
