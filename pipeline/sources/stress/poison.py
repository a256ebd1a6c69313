"""Find input elements that the reference never reads, by seeing that its result does not follow them."""

from collections.abc import Callable

import numpy as np

from pipeline.core.dtypes import Array, cast
from pipeline.core.tensors import Tensor

Box = list[slice]


def overwritten(tensor: Tensor, where: Array, value: float) -> Tensor:
    bits = tensor.bits().copy()
    bits[where] = cast(np.asarray(value), tensor.dtype)
    return Tensor.from_bits(bits, tensor.dtype)


def unread(tensor: Tensor, ignores: Callable[[Tensor], bool], *, ragged: bool, probes: int) -> Array:
    """Padding ends at the last element of a slice along the first axis: of the first or last, unless it is `ragged`.

    So a box is grown from each such element, axis by axis, while NaN in it changes nothing, until `probes` are spent.
    """
    shape, found, seen_any = tensor.shape, np.zeros(tensor.shape, bool), False

    def is_unread(box: Box) -> bool:
        nonlocal probes
        probes -= 1
        where = np.zeros(shape, bool)
        where[tuple(box)] = True
        return probes >= 0 and ignores(overwritten(tensor, where, np.nan))

    for number, index in enumerate(dict.fromkeys([shape[0] - 1, *range(min(shape[0], probes))])):
        corner = (index, *(length - 1 for length in shape[1:]))
        if probes <= 0 or (number > 1 and not ragged and not seen_any):
            break
        if not found[corner] and is_unread(box := [slice(place, place + 1) for place in corner]):
            found[tuple(_grown(box, is_unread))] = seen_any = True
    # A comparison is blind to NaN, but it does read.
    extremes = (sign * min(tensor.dtype.real.max, 2.0**40) for sign in (1, -1))
    return (
        found if found.any() and all(ignores(overwritten(tensor, found, each)) for each in extremes) else found & False
    )


def _grown(box: Box, is_unread: Callable[[Box], bool]) -> Box:
    def starting(axis: int, start: int) -> Box:
        return [*box[:axis], slice(start, box[axis].stop), *box[axis + 1 :]]

    if len(box) > 2 and is_unread(whole := [box[0], *(slice(0, each.stop) for each in box[1:])]):
        box = whole
    for axis in reversed(range(len(box))):
        read, start = -1, box[axis].start
        guesses = iter((start - 1, 0))  # most often it reaches no further, or all the way
        while start - read > 1:
            guess = next(guesses, (read + start) // 2)
            read, start = (read, guess) if is_unread(starting(axis, guess)) else (guess, start)
        box = starting(axis, start)
    return box
