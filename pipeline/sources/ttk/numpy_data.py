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


def to_numpy(tensor: Tensor, dtype_name: str | None = None) -> Array:
    """A copy, since plugins write into their arguments. `dtype_name` is the row's spelling."""
    return spelt(tensor.typed().copy(), dtype_name)


def for_plugin(array: Array, dtype_name: str, *, promoted: bool) -> Array:
    """From the form in which a reference is given it. TTK hands a scalar over with the shape (1,)."""
    array = np.atleast_1d(array)
    if promoted and dtype_name in PROMOTED:
        return array.astype(PROMOTED[dtype_name] if array.dtype.name in (dtype_name, "complex64") else array.dtype)
    if dtype_name == "complex32":
        return np.stack([array.real, array.imag], axis=-1).astype("f2" if array.itemsize == 8 else "f8")
    return spelt(array, dtype_name)


def spelt(array: Array, dtype_name: str | None) -> Array:
    """Under en_dtypes' type, if the row uses its name: plugins compare these as text."""
    if dtype_name in EN_DTYPES and array.itemsize == 1 and find_spec("en_dtypes"):
        array = array.view(getattr(import_module("en_dtypes"), dtype_name))
    return array


def writable(tensor: Tensor) -> Tensor:
    """A copy whose bits may be changed until its digest is first asked for."""
    return Tensor.from_bits(tensor.storage().copy(), tensor.dtype, tensor.view)
