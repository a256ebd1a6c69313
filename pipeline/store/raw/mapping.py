"""Input tensors that a case takes from files. Reading one runs no code."""

import json
import math
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.core.dtypes import Array, DType, get_dtype
from pipeline.core.errors import GoldenError, unknown
from pipeline.core.files import require_file

_MOST_HEADER_BYTES = 100_000_000  # as in safetensors' own reader
_SAFETENSORS_DTYPES = {
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"{short}{bits}": f"{name}{bits}" for short, name in (("I", "int"), ("U", "uint")) for bits in (8, 16, 32, 64)},
    "BF16": "bfloat16",
    "BOOL": "bool",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
}
_DAMAGE = (OSError, ValueError, TypeError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error)


def map_input(path: Path, dtype: DType, shape: tuple[int, ...], key: str | None = None) -> Array:
    """The file's bits, checked against the input, and mapped where that can be. Nothing is cast or reshaped to fit."""
    require_file(path)
    try:
        if (suffix := path.suffix.lower()) in _TYPED:
            bits, found = _TYPED[suffix](path, key)
            if (found, held := bits.shape[: bits.ndim - found.paired]) != (dtype, shape):
                raise GoldenError(f"{path} holds {found}{list(held)}, but the input is {dtype}{list(shape)}")
            return bits
        if suffix == ".npz":
            return _as_bits(_read_npz(path, key), path, dtype, shape)
        if key is not None:
            raise GoldenError(f"{path} has no keys: only .npz, .safetensors and .pt files do")
        if suffix == ".npy":
            return _as_bits(np.lib.format.open_memmap(path, "r"), path, dtype, shape)
        return _map_raw(path, dtype, shape)
    except _DAMAGE as error:
        raise GoldenError(f"cannot read {path}: {error}") from None


def _map_raw(path: Path, dtype: DType, shape: tuple[int, ...]) -> Array:
    found, wanted = path.stat().st_size, math.prod(shape) * dtype.itemsize
    if found != wanted:
        raise GoldenError(f"{path} has {found:,} bytes, but {dtype}{list(shape)} takes {wanted:,}")
    flat = np.memmap(path, dtype.storage, "r") if wanted else np.empty(0, dtype.storage)
    return flat.reshape(shape + (2,) * dtype.paired)


def _as_bits(array: Array, path: Path, dtype: DType, shape: tuple[int, ...]) -> Array:
    if dtype.real.library != "numpy" and array.dtype == f"V{dtype.storage.itemsize}":
        array = array.view(dtype.storage)  # np.save keeps only the size of an ml_dtypes type
    wanted = shape + (2,) * dtype.paired
    if array.dtype.newbyteorder("=") != dtype.storage or array.shape != wanted:
        saved_as = f", saved as {dtype.storage}{list(wanted)}" if dtype.storage.name != dtype.name else ""
        raise GoldenError(
            f"{path} holds {array.dtype.name}{list(array.shape)}, but the input is {dtype}{list(shape)}{saved_as}"
        )
    return array


def _read_npz(path: Path, key: str | None) -> Array:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        return np.asarray(archive[_chosen(path, key, archive.files)])


def _read_safetensors(path: Path, key: str | None) -> tuple[Array, DType]:
    """Its bits, mapped. The file is the length of a JSON header, that header, and then the tensors' bytes."""
    with path.open("rb") as file:
        if (length := int.from_bytes(file.read(8), "little")) > _MOST_HEADER_BYTES:
            raise ValueError("it has no safetensors header")
        header = dict(json.loads(file.read(length)))
    entry = header[_chosen(path, key, [name for name in header if name != "__metadata__"])]
    dtype, shape = get_dtype(_SAFETENSORS_DTYPES.get(entry["dtype"], entry["dtype"])), tuple(entry["shape"])
    start, stop = entry["data_offsets"]
    if start < 0 or stop - start != math.prod(shape) * dtype.itemsize:
        raise ValueError("its header is damaged")
    bits = (
        np.memmap(path, dtype.storage, "r", 8 + length + start, math.prod(shape))
        if stop > start
        else np.empty(0, dtype.storage)
    )
    return bits.reshape(shape), dtype


def _read_pt(path: Path, key: str | None) -> tuple[Array, DType]:
    """Before torch 2.6, `weights_only` could be got round by the old tar format; nor does it cover TorchScript."""
    with zipfile.ZipFile(path) as archive, path.open("rb") as file:
        if file.read(2) != b"PK" or any(name.endswith("/constants.pkl") for name in archive.namelist()):
            raise ValueError("it is no file of tensors from torch.save")
    try:
        torch = import_module("torch")
    except ImportError:
        raise GoldenError(f"reading {path} needs torch; .safetensors and .npz do not") from None
    try:
        saved = torch.load(str(path), map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:
        raise ValueError(f"it must hold only tensors, in dicts and lists ({type(error).__name__})") from None
    tensors = {name: leaf for name, leaf in _leaves(saved, "") if isinstance(leaf, torch.Tensor)}
    tensor = import_module("pipeline.core.torch_tensors").from_torch(tensors[_chosen(path, key, tensors)])
    return tensor.bits(), tensor.dtype


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, Mapping | list | tuple):
        yield name, value
        return
    for key, member in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from _leaves(member, f"{name}.{key}" if name else str(key))


def _chosen(path: Path, key: str | None, keys: Collection[str]) -> str:
    if key is None and len(keys) != 1:
        raise GoldenError(f"{path} holds {len(keys)} tensors, so give a `key`: {', '.join(list(keys)[:8])}")
    if key is not None and key not in keys:
        raise GoldenError(f"{path}: {unknown('key', key, keys)}")
    return next(iter(keys)) if key is None else key


_TYPED = {".safetensors": _read_safetensors, ".pt": _read_pt, ".pth": _read_pt}
