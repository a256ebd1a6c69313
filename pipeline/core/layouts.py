"""How a device holds a tensor, where that is not one element after another: in blocks, or several to a byte."""

import math

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.core.tensors import InMemory, Tensor

FRACTAL_NZ = "FRACTAL_NZ"
_BLOCK_ROWS = 16


def nz_shape(shape: tuple[int, ...], bits: int) -> tuple[int, ...]:
    """`[..., M, N]` is held as `[..., ceil(N / C0), ceil(M / 16), 16, C0]`. C0 fills 32 bytes, and is at least 16."""
    *batch, rows, columns = shape
    width = 256 // min(bits, 16)
    return (*batch, -(-columns // width), -(-rows // _BLOCK_ROWS), _BLOCK_ROWS, width)


def element_bits(tensor: Tensor, *, packed: bool) -> int:
    return tensor.dtype.bits if packed and tensor.dtype.bits in (1, 2, 4) else 8 * tensor.dtype.itemsize


def held_shape(tensor: Tensor, *, packed: bool) -> tuple[int, ...]:
    return nz_shape(tensor.shape, element_bits(tensor, packed=packed)) if tensor.format == FRACTAL_NZ else tensor.shape


def held_bytes(tensor: Tensor, *, packed: bool) -> Array:
    """The storage in its format, padded with zeros. If `packed`, the first small element is in a byte's low bits."""
    data, bits = tensor.data.whole(), element_bits(tensor, packed=packed)
    if tensor.format == FRACTAL_NZ:
        matrices, rows, columns, strips, height, width, size = _sizes(tensor, bits)
        padded = np.zeros((matrices, height, strips * width, size), np.uint8)
        padded[:, :rows, :columns] = data.reshape(matrices, rows, columns, size)
        data = padded.reshape(matrices, height, strips, width * size).swapaxes(1, 2).ravel()
    return pack(data, bits) if bits < 8 else data


def from_held(data: Array, like: Tensor, *, packed: bool) -> Tensor:
    """The reverse of `held_bytes`."""
    bits = element_bits(like, packed=packed)
    if bits < 8:
        data = unpack(data, bits)[: math.prod(held_shape(like, packed=packed))]
    if like.format == FRACTAL_NZ:
        matrices, rows, columns, strips, height, width, size = _sizes(like, bits)
        padded = data.reshape(matrices, strips, height, width * size).swapaxes(1, 2)
        data = padded.reshape(matrices, height, strips * width, size)[:, :rows, :columns].ravel()
    return Tensor(like.dtype, like.shape, InMemory(data), like.view)


def pack(elements: Array, bits: int) -> Array:
    each = 8 // bits
    packed = np.zeros(-(-elements.size // each), np.uint8)
    for place in range(each):
        part = (elements[place::each] & np.uint8(2**bits - 1)) << np.uint8(place * bits)
        packed[: part.size] |= part
    return packed


def unpack(packed: Array, bits: int) -> Array:
    return np.stack([(packed >> np.uint8(low)) & np.uint8(2**bits - 1) for low in range(0, 8, bits)], -1).ravel()


def _sizes(tensor: Tensor, bits: int) -> tuple[int, ...]:
    *batch, strips, blocks, rows, width = nz_shape(tensor.shape, bits)
    return math.prod(batch), *tensor.shape[-2:], strips, blocks * rows, width, tensor.dtype.itemsize
