"""One tensor in one .bin or .npy file."""

import math
from pathlib import Path
from typing import Literal

import numpy as np

from pipeline.core.dtypes import DType
from pipeline.core.errors import GoldenError
from pipeline.core.files import replacing
from pipeline.core.tensors import Tensor
from pipeline.store.raw.mapping import map_input

Format = Literal["bin", "npy"]


def file_bytes(dtype: DType, shape: tuple[int, ...], format: str) -> int:
    return (math.prod(shape) + 1) // 2 if _packs(dtype, format) else math.prod(shape) * dtype.itemsize


def write_tensor(path: Path, tensor: Tensor) -> None:
    bits = tensor.storage()
    if _packs(tensor.dtype, path.suffix[1:]):
        nibbles = np.append(bits.reshape(-1) & 0xF, np.zeros(bits.size % 2, np.uint8))
        bits = nibbles[::2] | (nibbles[1::2] << 4)
    with replacing(path) as file:
        if path.suffix == ".npy":
            np.save(file, bits)
        else:
            file.write(bits.reshape(-1).view(np.uint8).data)


def read_tensor(path: Path, dtype: DType, shape: tuple[int, ...]) -> Tensor:
    """Raises `GoldenError` unless the file holds exactly such a tensor."""
    if not _packs(dtype, path.suffix[1:]):
        return Tensor.from_bits(np.array(map_input(path, dtype, shape), dtype.storage, order="C"), dtype)
    if (found := path.stat().st_size) != (wanted := file_bytes(dtype, shape, "bin")):
        raise GoldenError(f"{path} has {found:,} bytes, but {dtype}{list(shape)}, two to a byte, takes {wanted:,}")
    packed = np.fromfile(path, np.uint8)
    nibbles = np.stack([packed & 0xF, packed >> 4], axis=-1).reshape(-1)
    return Tensor.from_bits(nibbles[: math.prod(shape)].reshape(shape), dtype)


def _packs(dtype: DType, format: str) -> bool:
    """A device holds 4-bit elements two to a byte, the first in the low half."""
    return dtype.bits == 4 and format == "bin"
