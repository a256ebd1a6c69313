"""Input tensors that a case takes from files."""

import math
from pathlib import Path

import numpy as np

from pipeline.core.dtypes import Array, DType
from pipeline.core.errors import GoldenError
from pipeline.core.files import require_file


def map_input(path: Path, dtype: DType, shape: tuple[int, ...]) -> Array:
    """The file's bits, checked against the input but not yet read. Nothing is cast or reshaped to fit."""
    require_file(path)
    try:
        return (_map_npy if path.suffix.lower() == ".npy" else _map_raw)(path, dtype, shape)
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise GoldenError(f"cannot read {path}: {error}") from None


def _map_raw(path: Path, dtype: DType, shape: tuple[int, ...]) -> Array:
    found, wanted = path.stat().st_size, math.prod(shape) * dtype.itemsize
    if found != wanted:
        raise GoldenError(f"{path} has {found:,} bytes, but {dtype}{list(shape)} takes {wanted:,}")
    flat = np.memmap(path, dtype.storage, "r") if wanted else np.empty(0, dtype.storage)
    return flat.reshape(shape + (2,) * dtype.paired)


def _map_npy(path: Path, dtype: DType, shape: tuple[int, ...]) -> Array:
    array: Array = np.lib.format.open_memmap(path, "r")
    if dtype.real.library != "numpy" and array.dtype == f"V{dtype.storage.itemsize}":
        array = array.view(dtype.storage)  # np.save keeps only the size of an ml_dtypes type
    wanted = shape + (2,) * dtype.paired
    if array.dtype.newbyteorder("=") != dtype.storage or array.shape != wanted:
        saved_as = f", saved as {dtype.storage}{list(wanted)}" if dtype.storage.name != dtype.name else ""
        raise GoldenError(
            f"{path} holds {array.dtype.name}{list(array.shape)}, but the input is {dtype}{list(shape)}{saved_as}"
        )
    return array
