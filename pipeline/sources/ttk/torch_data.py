"""Tensors to CPU torch tensors and back."""

import numpy as np
import torch

from pipeline.core.dtypes import DType, get_dtype
from pipeline.core.tensors import Tensor


def torch_dtype(dtype: DType) -> torch.dtype | None:
    """None where torch has no type that holds one such element."""
    found: torch.dtype | None = getattr(torch, dtype.name, None)
    return found if dtype.bits >= 8 else None


def to_torch(tensor: Tensor) -> torch.Tensor:
    """A copy of the storage, without the view."""
    target = torch.empty(tensor.shape, dtype=torch_dtype(tensor.dtype))
    _bytes(target).numpy()[:] = tensor.data.whole()
    return target


def through_view(storage: torch.Tensor, tensor: Tensor) -> torch.Tensor:
    view = tensor.view
    return storage if view is None else storage.as_strided(view.shape, view.strides, view.offset)


def from_torch(tensor: torch.Tensor) -> Tensor:
    dtype = get_dtype(str(tensor.dtype))
    dense = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())
    bits = np.asarray(_bytes(dense).numpy()).view(dtype.storage)
    return Tensor.from_bits(bits.reshape(tuple(tensor.shape) + (2,) * dtype.paired), dtype)


def _bytes(dense: torch.Tensor) -> torch.Tensor:
    return dense.reshape(-1).view(torch.uint8) if dense.numel() else torch.empty(0, dtype=torch.uint8)
