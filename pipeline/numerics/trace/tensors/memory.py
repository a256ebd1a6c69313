"""Tensors as arrays on the same memory, and the ways by which values leave torch."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from pipeline.core.dtypes import Array, dtype_of
from pipeline.core.torch_tensors import DTYPE_OF, TORCH_TYPES
from pipeline.numerics.trace.arrays.watched import Watched, paused
from pipeline.numerics.trace.error import Error, Value
from pipeline.numerics.trace.front import Library, Patches
from pipeline.numerics.trace.memory import Lost, layout_of
from pipeline.numerics.trace.tracer import ACTIVE, Tracer

_NUMPY = torch.Tensor.numpy
_BITS = {1: torch.int8, 2: torch.int16}


@cache
def numpy_type(dtype: torch.dtype) -> np.dtype[Any]:
    if dtype not in DTYPE_OF or DTYPE_OF[dtype].paired:
        raise Lost(f"it computes in {dtype}")
    return DTYPE_OF[dtype].numpy


def array_of(tensor: torch.Tensor) -> Array:
    tensor, dtype = tensor.detach() if tensor.requires_grad else tensor, numpy_type(tensor.dtype)
    if tensor.is_conj() or tensor.is_neg():
        tensor = tensor.resolve_conj().resolve_neg()
    return _NUMPY(tensor) if dtype.isbuiltin == 1 else _NUMPY(tensor.view(_BITS[dtype.itemsize])).view(dtype)


def tensor_of(array: Array) -> torch.Tensor:
    if not array.flags.writeable or min(array.strides, default=0) < 0:
        array = array.copy()
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(TORCH_TYPES[dtype_of(array.dtype)]).detach()


def _shown(tracer: Tracer, value: Value, dtype: np.dtype[Any]) -> torch.Tensor:
    if not value.data.size:  # NumPy's strides for it are zero, and its memory could not grow
        return torch.empty(value.data.shape, dtype=TORCH_TYPES[dtype_of(dtype)])
    return tensor_of(tracer.show(value, dtype))


def adopt(tracer: Tracer, tensor: torch.Tensor) -> None:
    """Take a tensor that the trace did not make as a constant."""
    if tensor.numel() and not tracer.memory.find(layout_of(array_of(tensor))[0]):
        whole = array_of(torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage()))
        tracer.memory.add(whole, None, Error(unrounded=tracer.source("a constant", whole.size)), keep=True)


def known(tracer: Tracer, tensor: torch.Tensor) -> Array:
    """For a tensor that may be about to change."""
    if not tracer.memory.find(layout_of(array := array_of(tensor))[0]):
        tracer.read(array)
        adopt(tracer, tensor)
    return array


TORCH = Library(lambda argument: isinstance(argument, torch.Tensor), array_of, tensor_of, tensor_of, _shown)


def _replaced(work: Callable[..., Any]) -> Callable[[Any], Any]:
    def make(original: Any) -> Any:
        def replacement(self: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
            result = original(self, *args, **kwargs)
            if (tracer := ACTIVE.get()) is None:
                return result
            with torch._C._DisableTorchDispatch():
                return paused(work, tracer, self, result)

        return replacement

    return make


def _as_array(tracer: Tracer, tensor: torch.Tensor, array: Array) -> Array:
    known(tracer, tensor)
    return array.view(Watched)


def _as_numbers(tracer: Tracer, tensor: torch.Tensor, numbers: Any) -> Any:
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return numbers
    values = tracer.leave(array_of(tensor))
    return values.tolist() if isinstance(numbers, list) else values.item()


def _as_address(tracer: Tracer, tensor: torch.Tensor, address: int) -> int:
    raise Lost(f"it takes a tensor's address at {tracer.line}")


PATCHES = Patches(
    torch.Tensor,
    {
        "numpy": _replaced(_as_array),
        "tolist": _replaced(_as_numbers),
        "__float__": _replaced(_as_numbers),
        "data_ptr": _replaced(_as_address),
    },
)
