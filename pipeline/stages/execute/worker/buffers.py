"""Tensors on a device that look like any other, and lie between guard bytes."""

import ctypes
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from pipeline.core.boxes import row_major
from pipeline.core.dtypes import Array
from pipeline.core.layouts import element_bits, from_held, held_bytes, held_shape, pack
from pipeline.core.tensors import Tensor, View
from pipeline.core.torch_tensors import torch_type
from pipeline.stages.execute.messages import OutputSpec
from pipeline.stages.execute.worker.backends import Backend, host_bytes
from pipeline.stages.execute.worker.sentinels import fill, sentinel

GUARD_BYTES = 4096  # a multiple of the 512 bytes that device allocations are aligned to

# Around outputs: modest finite numbers, which `+=` changes and which no copy of an input's guard equals.
_OUTPUT_GUARD = (np.arange(GUARD_BYTES) % 7 + 0x30).astype(np.uint8)
_memcmp = ctypes.CDLL(None).memcmp  # NumPy would make an array of the answers first
_memcmp.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t


def same_bytes(one: Array, other: Array) -> bool:
    return one.size == other.size and not _memcmp(one.ctypes.data, other.ctypes.data, one.size)


class Buffer:
    """A stored input, or room for an output that holds the sentinel of this `launch`.

    The kernel's `tensor` has a storage of its own, cut from between the guards: libraries ignore storage offsets,
    insist on a storage's size, and go by the type that it was made with.
    """

    def __init__(
        self, content: Tensor | OutputSpec, backend: Backend, *, written: bool, packed: bool = False, launch: int = 0
    ) -> None:
        self._backend, self._packed = backend, packed
        self._input = held_bytes(content, packed=packed) if isinstance(content, Tensor) else None
        like = content if isinstance(content, Tensor) else content.blank()
        self._like, self._bits = like, element_bits(like, packed=packed)
        self._pattern = sentinel(like.dtype, launch)
        if self._bits < 8:
            self._pattern = int(pack(np.full(8, self._pattern & 0xFF, np.uint8), self._bits)[0]) * 0x0101
        self._start = GUARD_BYTES if backend.cuts_storage else 0
        self._stop = self._start + -(-math.prod(held_shape(like, packed=packed)) * self._bits // 8)
        staged = host_bytes(self._stop + GUARD_BYTES)
        host = staged.numpy()
        if self._input is None:
            fill(host[self._start : self._stop], self._pattern)
        else:
            host[self._start : self._stop] = self._input
        for guard in (host[: self._start], host[self._stop :]):
            if written:
                guard[:] = _OUTPUT_GUARD[: guard.size]
            else:  # so that reading out of bounds shows too
                fill(guard, sentinel(like.dtype))
        self._guards = host[: self._start].tobytes(), host[self._stop :].tobytes()
        self._bytes = staged.to(backend.device)
        self._wrap()

    def collect(self) -> None:
        """Bring the bytes to the host, for the methods below."""
        self._host = self._bytes.cpu().numpy()
        self._body = self._host[self._start : self._stop] if self._apart is None else self._apart.cpu().numpy()

    def is_given_as(self, tensor: torch.Tensor) -> bool:
        return _placement(tensor) == self._placement

    def is_touched(self) -> bool:
        if self._input is not None:
            return not same_bytes(self._body, self._input)
        untouched = np.empty_like(self._body)
        fill(untouched, self._pattern)
        return not same_bytes(self._body, untouched)

    def read(self) -> Tensor:
        """What it holds, dense."""
        held = from_held(self._body, self._like, packed=self._packed)
        return Tensor.from_bits(held.bits(), held.dtype) if held.view else held

    def damage(self, name: str, *, may_change: bool, padded: bool) -> Iterator[str]:
        """What the kernel did that it must not. If `padded`, it may use what the device's allocator would add."""
        slack = self._backend.padding(self._stop) if padded else 0
        for side, now, before in (
            ("before the start", self._host[: self._start], self._guards[0]),
            ("past the end", self._host[self._stop + slack :], self._guards[1][slack:]),
        ):
            if now.tobytes() != before:
                count = np.count_nonzero(now != np.frombuffer(before, np.uint8))
                yield f"write out of bounds: {count} guard byte(s) changed {side} of {name}"
        like, view = self._like, self._like.view
        if self._input is None or (may_change and not view) or not self.is_touched():
            return
        changed = from_held(self._body, like, packed=self._packed).data.whole() != like.data.whole()
        changed = changed.reshape(-1, like.dtype.itemsize).any(axis=1)
        if may_change and view:
            np.ndarray(view.shape, bool, changed, view.offset, view.strides)[...] = False
            if changed.any():
                yield f"write out of bounds: {changed.sum()} element(s) changed outside the view {name}"
        elif changed.any():
            yield f"input {name} was changed: {changed.sum()} element(s), the first at flat index {changed.argmax()}"

    def release(self) -> bool:
        """Drop what `collect` brought, and say whether `tensor` is still as it was made, for another launch."""
        del self._host, self._body
        return self.is_given_as(self.tensor)

    def _wrap(self) -> None:
        like, nbytes = self._like, self._stop - self._start
        whole, view = View(like.shape, row_major(like.shape)), like.view
        if self._bits < 8:
            in_bytes = partial(_in_bytes, each=8 // self._bits, nbytes=nbytes)
            whole, view = in_bytes(whole), view and in_bytes(view)
        storage = self._bytes.untyped_storage()
        if self._backend.cuts_storage:
            storage = storage[self._start : self._stop]
        dtype, self._apart = torch_type(like.dtype), None
        if like.format:
            self.tensor, self._apart = self._backend.in_format(storage, dtype, whole.shape, like.format)
            if view:
                self.tensor = self.tensor.as_strided(view.shape, view.strides, view.offset)
        else:
            view = view or whole
            empty = self._bytes[:0].view(dtype).data  # making one of a rare type would warn, or be refused
            self.tensor = empty.set_(storage, view.offset, view.shape, view.strides)
        self._placement = _placement(self.tensor)


def _placement(tensor: torch.Tensor) -> tuple[Any, ...]:
    lazy = tensor.is_conj(), tensor.is_neg()
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), lazy, tensor.requires_grad


def _in_bytes(view: View, each: int, nbytes: int) -> View:
    """As torch_npu takes small elements: the contiguous axis counts bytes. Where it cannot, the bytes as they lie."""
    for axis in reversed(range(len(view.shape))):
        others = view.strides[:axis] + view.strides[axis + 1 :]
        if view.strides[axis] == 1 and not any(size % each for size in (view.shape[axis], view.offset, *others)):
            shape = tuple(size // each if i == axis else size for i, size in enumerate(view.shape))
            strides = tuple(1 if i == axis else stride // each for i, stride in enumerate(view.strides))
            return View(shape, strides, view.offset // each)
    return View((nbytes,), (1,))
