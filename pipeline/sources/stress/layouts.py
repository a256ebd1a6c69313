"""The same elements, lying otherwise in memory."""

import numpy as np

from pipeline.core.boxes import row_major
from pipeline.core.dtypes import cast
from pipeline.core.tensors import Tensor, View

_SKIPPED = 32  # elements before and after each row of a slice: whole blocks, so that rows are as aligned as before


def relaid(kind: str, tensor: Tensor) -> Tensor | None:
    """None if this tensor cannot lie so. No storage is smaller than the tensor, so ignoring strides cannot crash."""
    shape, dtype = tensor.shape, tensor.dtype
    if tensor.view or tensor.format or dtype.bits < 8 or not shape or not tensor.size:
        return None
    bits, width = tensor.bits(), shape[-1]
    if kind == "transposed" and len(shape) > 1 and min(shape[-2:]) > 1:
        room, strides, offset = shape, (*row_major(shape)[:-2], 1, shape[-2]), 0
    elif kind == "stepped" and width > 1:
        room = (*shape[:-1], 2 * width)
        strides, offset = (*row_major(room)[:-1], 2), 0
    elif kind == "sliced":
        offset = min(_SKIPPED, 8 * width)
        # A spare row too, so that the axes before the last cannot be merged.
        room = (*(length + (0 < axis == len(shape) - 2) for axis, length in enumerate(shape[:-1])), width + 2 * offset)
        strides = row_major(room)
    elif kind == "broadcast" and len(shape) > 1 and shape[0] > 1 and (bits == bits[0]).all():
        room, strides, offset = shape, (0, *row_major(shape)[1:]), 0
    else:
        return None
    # Between the elements lies NaN; or else other valid values, since they may be indices.
    gaps = cast(np.full(1, np.nan), dtype) if dtype.inexact else bits.reshape(-1)[::-1]
    result = Tensor.from_bits(np.resize(gaps, room + (2,) * dtype.paired), dtype, View(shape, strides, offset))
    result.bits()[...] = bits
    return result
