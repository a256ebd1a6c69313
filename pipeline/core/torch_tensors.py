"""Our tensors to torch's and back, bit for bit. Only bytes move: no cast is involved, which some dtypes lack."""

import numpy as np
import torch

from pipeline.core.boxes import row_major
from pipeline.core.dtypes import DTYPES, DType
from pipeline.core.errors import GoldenError
from pipeline.core.tensors import InMemory, Tensor, View

_CARRIERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# torch's own sub-byte types are packed or mere shells.
TORCH_TYPES: dict[DType, torch.dtype] = {
    dtype: getattr(torch, name) for name, dtype in DTYPES.items() if dtype.bits >= 8 and hasattr(torch, name)
}
DTYPE_OF = {torch_type: dtype for dtype, torch_type in TORCH_TYPES.items()}


def torch_type(dtype: DType) -> torch.dtype:
    """A type that torch lacks travels as integers of its size."""
    return TORCH_TYPES.get(dtype) or _CARRIERS[dtype.itemsize]


def typed(data: torch.Tensor, dtype: DType, shape: tuple[int, ...], view: View | None = None) -> torch.Tensor:
    """The tensor that these bytes hold, sharing their memory."""
    view, elements = view or View(shape, row_major(shape)), data.view(torch_type(dtype))
    return elements.as_strided(view.shape, view.strides, elements.storage_offset() + view.offset)


def to_torch(tensor: Tensor, *, share: bool = False) -> torch.Tensor:
    """On the CPU, with the strides and offset of its view. A copy, unless it is to `share` the tensor's memory."""
    data = torch.from_numpy(tensor.data.whole()) if tensor.nbytes else torch.empty(0, dtype=torch.uint8, device="cpu")
    return typed(data if share else data.clone(), tensor.dtype, tensor.shape, tensor.view)


def from_torch(tensor: torch.Tensor, declared: DType | None = None, *, share: bool = False) -> Tensor:
    """Dense, from any device. A copy, unless it may `share` the tensor's memory.

    It is of the `declared` dtype if it has the type that that one travels as.
    """
    dtype = declared if declared and tensor.dtype == torch_type(declared) else DTYPE_OF.get(tensor.dtype)
    if dtype is None:
        raise GoldenError(f"a tensor of {tensor.dtype} cannot be stored")
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if dtype.paired or dtype.kind == "bool":  # a device cannot copy one, and would turn the other's sentinel to True
        tensor = tensor.view(_CARRIERS[dtype.itemsize])
    host = tensor.to("cpu", copy=not share)
    if dtype.library != "numpy":
        host = host.view(_CARRIERS[dtype.itemsize])
    return Tensor(dtype, tuple(host.shape), InMemory(np.ascontiguousarray(host.numpy()).reshape(-1).view(np.uint8)))
