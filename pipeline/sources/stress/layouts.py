"""The same elements, lying otherwise in memory."""

import numpy as np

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
        room, strides, offset = shape, (*_strides(shape)[:-2], 1, shape[-2]), 0
    elif kind == "stepped" and width > 1:
        room = (*shape[:-1], 2 * width)
        strides, offset = (*_strides(room)[:-1], 2), 0
    elif kind == "sliced":
        room = (*shape[:-1], width + 2 * _SKIPPED)
        strides, offset = _strides(room), _SKIPPED
    elif kind == "broadcast" and len(shape) > 1 and shape[0] > 1 and (bits == bits[0]).all():
        room, strides, offset = shape, (0, *_strides(shape)[1:]), 0
    else:
        return None
    # Between the elements lies NaN; or else other valid values, since they may be indices.
    gaps = cast(np.full(1, np.nan), dtype) if dtype.inexact else bits.reshape(-1)[::-1]
    result = Tensor.from_bits(np.resize(gaps, room + (2,) * dtype.paired), dtype, View(shape, strides, offset))
    result.bits()[...] = bits
    return result


def _strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(np.prod(shape[axis + 1 :], dtype=np.int64)) for axis in range(len(shape)))
