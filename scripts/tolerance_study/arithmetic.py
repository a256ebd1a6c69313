"""How hardware may multiply matrices and round results. Operands are float32 `[..., m, k]` and `[..., k, n]`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from pipeline.core.dtypes import FLOAT32, Array, DType, rounded, spacing
from pipeline.core.tensors import Tensor

Dot = Callable[[Array, Array], Array]


def legal_dots(accumulator: str, device: str) -> dict[str, Dot]:
    dots: dict[str, Dot] = {
        "BLAS": np.matmul,
        f"torch on {device}": partial(_torch_dot, device),
        "sequential": sequential,
        "pairwise": lambda a, b: _products(a, b).sum(axis=-1),
        "8 lanes": lambda a, b: _running(_grouped(_products(a, b), 8).swapaxes(-1, -2)).sum(axis=-1),
        "split-K": lambda a, b: _running(_running(_grouped(_products(a, b), -(-a.shape[-1] // 3)))),
        "tiles of 4": lambda a, b: _running(_exact_tiles(a, b, 4).sum(axis=-1).astype(np.float32)),
        "truncating": partial(_truncating, spare_bits=None),
        "truncating each term": partial(_truncating, spare_bits=2),
    }
    if accumulator == "float16":
        dots["float16 sequential"] = lambda a, b: _running(_products(a, b).astype(np.float16)).astype(np.float32)
        dots["float16 tiles"] = float16_tiles
    if accumulator == "hf32":
        dots["HF32 rounded"] = lambda a, b: _eleven_bits(a, 0x1000) @ _eleven_bits(b, 0x1000)
        dots["HF32 truncated"] = lambda a, b: _eleven_bits(a, 0) @ _eleven_bits(b, 0)
    return dots


def sequential(a: Array, b: Array) -> Array:
    return _running(_products(a, b))


def float16_tiles(a: Array, b: Array) -> Array:
    """The mildest float16 accumulator: 16 products are summed exactly before each rounding."""
    tiles = _exact_tiles(a, b, 16).sum(axis=-1)
    total = np.zeros(tiles.shape[:-1], np.float16)
    for tile in np.moveaxis(tiles, -1, 0):
        total = (total + tile).astype(np.float16)
    return total.astype(np.float32)


def complex_dot(dot: Dot, a: Array, b: Array) -> Array:
    """Each part is one sum of twice as many real products."""
    pairs = np.ascontiguousarray(a, np.complex64).view(np.float32)
    real = np.stack([b.real, -b.imag], axis=-2).reshape(*b.shape[:-2], -1, b.shape[-1])
    imaginary = np.stack([b.imag, b.real], axis=-2).reshape(real.shape)
    both = dot(pairs, np.concatenate([real, imaginary], axis=-1).astype(np.float32))
    return np.stack(np.split(both, 2, axis=-1), axis=-1).astype(np.float32, order="C").view(np.complex64)[..., 0]


def narrowed(values: Array, dtype: DType, mode: str = "even") -> Array:
    """Round to nearest with ties to `even` or `away` from zero, or else toward `zero`."""
    if dtype.part:
        parts = np.ascontiguousarray(values, np.complex64).view(np.float32)
        return np.ascontiguousarray(narrowed(parts, dtype.part, mode)).view(np.complex64)
    if dtype.inexact and mode != "even":
        step = spacing(np.where(np.isfinite(values), values, 0).astype(np.float64), dtype)
        values = np.trunc(values / step + (np.copysign(0.5, values) if mode == "away" else 0)) * step
    return rounded(values, dtype)


def written(values: Array, dtype: DType, mode: str = "even") -> Tensor:
    return Tensor.from_values(narrowed(values, dtype, mode), dtype)


def _torch_dot(device: str, a: Array, b: Array) -> Array:
    return (torch.tensor(a.copy(), device=device) @ torch.tensor(b.copy(), device=device)).cpu().numpy()


def _products(a: Array, b: Array) -> Array:
    """`[..., m, n, k]`"""
    return np.ascontiguousarray(a)[..., :, None, :] * np.ascontiguousarray(b.swapaxes(-1, -2))[..., None, :, :]


def _grouped(terms: Array, size: int) -> Array:
    padded = np.pad(terms, [(0, 0)] * (terms.ndim - 1) + [(0, -terms.shape[-1] % size)])
    return padded.reshape(*terms.shape[:-1], -1, size)


def _exact_tiles(a: Array, b: Array, size: int) -> Array:
    return _grouped(_products(a.astype(np.float64), b.astype(np.float64)), size)


def _running(terms: Array) -> Array:
    return np.cumsum(terms, axis=-1, dtype=terms.dtype)[..., -1]


def _truncating(a: Array, b: Array, spare_bits: int | None) -> Array:
    """Truncate after every 16 products. With `spare_bits`, first cut each product to the sum's own last bits too."""
    tiles = np.moveaxis(_exact_tiles(a, b, 16), -2, 0)
    total = np.zeros(tiles.shape[1:-1])
    for tile, largest in zip(tiles, np.abs(tiles).max(axis=-1), strict=True):
        if spare_bits is not None:
            step = spacing(np.maximum(np.abs(total), largest), FLOAT32)[..., None] / 2**spare_bits
            tile = np.trunc(tile / step) * step
        total += tile.sum(axis=-1)
        total.view(np.int64)[...] &= -(1 << 29)  # float64 has 29 bits more than float32
    return total.astype(np.float32)


def _eleven_bits(values: Array, half: int) -> Array:
    return ((values.view(np.uint32) + np.uint32(half)) & np.uint32(0xFFFFE000)).view(np.float32)
