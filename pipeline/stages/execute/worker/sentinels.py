"""What memory holds before a kernel writes it, and which elements still hold it afterwards."""

from typing import Any

import numpy as np

from pipeline.core.dtypes import Array, DType
from pipeline.core.records import UNWRITTEN_BYTE
from pipeline.core.tensors import InMemory, Tensor

# Large and finite in every type, since a maximum or a comparison may pass over NaN.
_SECOND = 0x7A7A


def sentinel(dtype: DType, launch: int = 0) -> int:
    """The 16 bits that unwritten memory repeats. None is 0 or -1 as an integer, should blocks change hands."""
    if launch % 2:
        return _SECOND
    if not dtype.inexact:
        return UNWRITTEN_BYTE * 0x0101
    if dtype.itemsize > 1:
        return 0xFFF5  # NaN in float16, bfloat16, float32 and float64 alike, and one that no arithmetic gives
    return 0x8080 if dtype.tapered or dtype.name.endswith("fnuz") else 0xFFFF


def fill(data: Array, pattern: int) -> None:
    data[: data.size & ~1].view(np.uint16).fill(pattern)
    data[data.size & ~1 :] = pattern & 0xFF


class Unwritten:
    """The elements of one output that hold the first sentinel after one launch, and the second after the next."""

    def __init__(self, first: Tensor, *, packed: bool) -> None:
        self._kind, self._compared = (first.dtype, first.shape), False
        self._word = np.dtype(f"u{first.dtype.real.itemsize}")  # either part of a complex number may be left out
        self._bits = first.dtype.bits if packed and first.dtype.bits in (1, 2, 4) else 8 * self._word.itemsize
        held = self._words(first) == self._sentinel(0)
        self._held: Array | None = held if held.any() else None

    def settle(self, later: Tensor, launch: int) -> Tensor:
        """The result of a later launch, with the first sentinel for the second: that alone makes no other result."""
        if self._held is None or not launch % 2 or (later.dtype, later.shape) != self._kind:
            return later
        words = self._words(later)
        held = self._held & (words == self._sentinel(launch))
        if not self._compared:
            self._held, self._compared = held, True
        return Tensor(*self._kind, InMemory(np.where(held, self._sentinel(0), words).view(np.uint8)))

    def mask(self) -> Tensor | None:
        """After one launch only a NaN of our own tells, since any other value may be a result."""
        dtype, shape = self._kind
        if self._held is None or not self._held.any() or not (self._compared or (dtype.inexact and dtype.bits > 8)):
            return None
        return Tensor.from_array(self._held.reshape(-1, 2 if dtype.part else 1).any(axis=1).reshape(shape))

    def _words(self, tensor: Tensor) -> Array:
        return tensor.data.whole().view(self._word)

    def _sentinel(self, launch: int) -> Any:
        return self._word.type(sentinel(self._kind[0], launch) * 0x0001_0001_0001_0001 % 2**self._bits)
