"""Between the dtypes that a reference sees and the float64 that it is computed in."""

from typing import Any

import numpy as np

from pipeline.core.dtypes import Array, DType, cast, decode, dtype_of, rounded
from pipeline.numerics.trace.error import SAMPLED, sample

WIDE = (np.dtype(np.float64), np.dtype(np.complex128))


def is_inexact(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fc" or (dtype.kind == "V" and "float" in dtype.name)


def is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufc" or (dtype.kind == "V" and not dtype.name.startswith("void"))


def widened(data: Array) -> Array:
    """Floats as float64, and integers in a type that NumPy computes with."""
    if data.dtype in WIDE or data.dtype.kind in "biu":
        return data
    data = computable(data)
    return data if data.dtype.kind == "i" else data.astype(WIDE[data.dtype.kind == "c"])


def computable(data: Array) -> Array:
    """The same values in a type that NumPy computes with, no wider than needed."""
    if data.itemsize >= 4 or data.dtype.kind in "biu":
        return data
    return decode(data.view((dtype := dtype_of(data.dtype)).storage), dtype)


def narrowed(data: Array, dtype: np.dtype[Any]) -> Array:
    if data.dtype == dtype:
        return data
    if dtype.isbuiltin == 1:
        return data.astype(dtype)
    return np.asarray(cast(widened(data), dtype_of(dtype))).view(dtype)


def fits(data: Array, dtype: DType) -> bool:
    """Whether `dtype` holds every value. Nearly all data that it does not hold is ruled out by a few elements."""
    if data.dtype.kind == "c":
        return fits(data.real, dtype) and fits(data.imag, dtype)
    parts = (sample(data), data) if data.size > SAMPLED else (data,)
    return all(((rounded(part, dtype) == part) | (part != part)).all() for part in parts)
