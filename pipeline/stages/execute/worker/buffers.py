"""Tensors on a device, between guard bytes, and the sentinels that unwritten memory holds."""

from collections.abc import Iterator

import numpy as np
import torch

from pipeline.core.dtypes import Array, DType
from pipeline.core.records import UNWRITTEN_BYTE
from pipeline.core.tensors import Tensor
from pipeline.core.torch_tensors import typed
from pipeline.stages.execute.messages import OutputSpec

GUARD_BYTES = 4096  # a multiple of the 512 bytes that device allocations are aligned to


# Around outputs: modest finite numbers, which `+=` changes and which no copy of an input's guard equals.
_OUTPUT_GUARD = (np.arange(GUARD_BYTES) % 7 + 0x30).astype(np.uint8)


def sentinel(dtype: DType) -> int:
    """The 16 bits that unwritten memory repeats. Neither is 0 or -1 as an integer, should blocks change hands."""
    if not dtype.inexact:
        return UNWRITTEN_BYTE * 0x0101
    if dtype.itemsize > 1:
        return 0xFFF5  # NaN in float16, bfloat16, float32 and float64 alike
    return 0x8080 if dtype.tapered or dtype.name.endswith("fnuz") else 0xFFFF


def is_unwritten(tensor: Tensor) -> bool:
    """Whether every element is the sentinel's own NaN, which no arithmetic gives."""
    if not (tensor.dtype.inexact and tensor.dtype.itemsize > 1 and tensor.size):
        return False
    words, pattern = tensor.data.whole().view(np.uint16), sentinel(tensor.dtype)
    return bool(words[0] == pattern and (words == pattern).all())


def filled(nbytes: int, pattern: int) -> torch.Tensor:
    host = _host_bytes(nbytes)
    _fill(host.numpy(), pattern)
    return host


def _host_bytes(nbytes: int) -> torch.Tensor:
    return torch.empty(nbytes, dtype=torch.uint8, device="cpu")  # a kernels file may have set another default device


def _fill(data: Array, pattern: int) -> None:
    data[: data.size & ~1].view(np.uint16).fill(pattern)
    data[data.size & ~1 :] = pattern & 0xFF


class Buffer:
    """A stored input, or room for an output, on the device and between guard bytes.

    A guard in front gives `tensor` a storage offset, which some libraries ignore, so it is for the caller to ask for.
    """

    def __init__(self, content: Tensor | OutputSpec, device: str, *, written: bool, front_guard: bool) -> None:
        self._input = content if isinstance(content, Tensor) else None
        self._start = GUARD_BYTES if front_guard else 0
        self._stop = self._start + content.nbytes
        staged = _host_bytes(self._stop + GUARD_BYTES)
        host = staged.numpy()
        if self._input:
            host[self._start : self._stop] = self._input.data.whole()
        else:
            _fill(host[self._start : self._stop], sentinel(content.dtype))
        if written:
            host[: self._start] = _OUTPUT_GUARD[: self._start]
            host[self._stop :] = _OUTPUT_GUARD
        else:  # so that reading past the end shows too
            _fill(host[self._stop :], sentinel(content.dtype))
        self._guards = host[: self._start].tobytes(), host[self._stop :].tobytes()
        self._bytes = staged.to(device)
        held = self._bytes[self._start : self._stop]
        self.tensor = typed(held, content.dtype, content.shape, self._input.view if self._input else None)

    def damage(self, name: str, *, may_change: bool, alignment: int) -> Iterator[str]:
        """What the kernel did that it must not. It may write on to the next multiple of `alignment` bytes."""
        host, slack = self._bytes.cpu().numpy(), -self._stop % alignment
        for side, now, before in (
            ("before the start", host[: self._start], self._guards[0]),
            ("past the end", host[self._stop + slack :], self._guards[1][slack:]),
        ):
            if now.tobytes() != before:
                count = np.count_nonzero(now != np.frombuffer(before, np.uint8))
                yield f"write out of bounds: {count} guard byte(s) changed {side} of {name}"
        if self._input is None or (may_change and not self._input.view):
            return
        changed = host[self._start : self._stop] != self._input.data.whole()
        if not changed.any():
            return
        changed = changed.reshape(-1, self._input.dtype.itemsize).any(axis=1)
        if not may_change:
            yield f"input {name} was changed: {changed.sum()} element(s), the first at flat index {changed.argmax()}"
        elif view := self._input.view:
            np.ndarray(view.shape, bool, changed, view.offset, view.strides)[...] = False
            if changed.any():
                yield f"write out of bounds: {changed.sum()} element(s) changed outside the view {name}"
