"""Tensors as the NumPy arrays that plugins expect."""

from importlib import import_module
from importlib.util import find_spec

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.core.tensors import Tensor
from pipeline.sources.ttk.row import EN_DTYPES

PROMOTED = {
    "float16": "float32",
    "bfloat16": "float32",
    "float32": "float64",
    "complex32": "complex64",
    "complex64": "complex128",
}


def to_numpy(tensor: Tensor, dtype_name: str | None = None, *, promote: bool = False) -> Array:
    """A copy, since plugins write into their arguments. `dtype_name` is the row's spelling."""
    if promote and tensor.dtype.name in PROMOTED:
        return tensor.values().astype(PROMOTED[tensor.dtype.name], order="C")
    if dtype_name in EN_DTYPES and find_spec("en_dtypes"):
        return np.array(tensor.bits().view(getattr(import_module("en_dtypes"), dtype_name)), order="C")
    return tensor.typed().copy()


def writable(tensor: Tensor) -> Tensor:
    """A copy whose bits may be changed until its digest is first asked for."""
    return Tensor.from_bits(tensor.storage().copy(), tensor.dtype, tensor.view)
