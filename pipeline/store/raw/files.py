"""One tensor in one .bin or .npy file, as a device holds it. Only a .bin file packs 4-bit elements two to a byte."""

import math
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pipeline.core.dtypes import DType
from pipeline.core.errors import GoldenError
from pipeline.core.files import replacing
from pipeline.core.layouts import from_held, held_bytes, held_shape
from pipeline.core.tensors import InMemory, Tensor
from pipeline.store.raw.mapping import map_input

Format = Literal["bin", "npy"]


def file_shape(dtype: DType, shape: tuple[int, ...], format: str, layout: str = "") -> tuple[int, ...]:
    return held_shape(_blank(dtype, shape, layout), packed=_packs(dtype, format))


def file_bytes(dtype: DType, shape: tuple[int, ...], format: str, layout: str = "") -> int:
    size = math.prod(file_shape(dtype, shape, format, layout))
    return (size + 1) // 2 if _packs(dtype, format) else size * dtype.itemsize


def write_tensor(path: Path, tensor: Tensor) -> None:
    data = held_bytes(tensor, packed=_packs(tensor.dtype, path.suffix[1:]))
    with replacing(path) as file:
        if path.suffix == ".npy":
            shape = held_shape(tensor, packed=False) + (2,) * tensor.dtype.paired
            np.save(file, data.view(tensor.dtype.storage).reshape(shape))
        else:
            file.write(data.data)


def read_tensor(path: Path, dtype: DType, shape: tuple[int, ...], layout: str = "") -> Tensor:
    """Raises `GoldenError` unless the file holds exactly such a tensor."""
    if not (packed := _packs(dtype, format := path.suffix[1:])):
        mapped = map_input(path, dtype, file_shape(dtype, shape, format, layout))
        data = np.array(mapped, dtype.storage, order="C").reshape(-1).view(np.uint8)
    elif (found := path.stat().st_size) == (wanted := file_bytes(dtype, shape, format, layout)):
        data = np.fromfile(path, np.uint8)
    else:
        raise GoldenError(f"{path} has {found:,} bytes, but {dtype}{list(shape)}, two to a byte, takes {wanted:,}")
    return from_held(data, _blank(dtype, shape, layout), packed=packed)


def _blank(dtype: DType, shape: tuple[int, ...], layout: Any) -> Tensor:
    return Tensor(dtype, shape, InMemory(np.empty(0, np.uint8)), format=layout)


def _packs(dtype: DType, format: str) -> bool:
    return dtype.bits == 4 and format == "bin"
