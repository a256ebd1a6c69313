"""A tensor: a dtype, a shape, and bytes that lie in memory or in a file."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from pickle import PickleBuffer
from typing import Any, SupportsIndex, TypeVar

import numpy as np
import xxhash
from msgspec import Struct, structs
from numpy.typing import ArrayLike

from pipeline.core.dtypes import Array, DType, cast, decode, dtype_of, get_dtype
from pipeline.core.parallel import parallel_map, ranges

BLOCK_BYTES = 1 << 20  # the unit of hashing
SPAN_BYTES = 8 * BLOCK_BYTES  # one thread's share of a large read, write or hash


def digest_of(block_hashes: Iterable[bytes]) -> str:
    return xxhash.xxh3_128_hexdigest(b"".join(block_hashes))


def block_hashes(data: Array) -> list[bytes]:
    return [xxhash.xxh3_128_digest(data[low:high].data) for low, high in ranges(data.size, BLOCK_BYTES)]


class Data(ABC):
    """The little-endian bytes of one tensor, in row-major order."""

    @property
    @abstractmethod
    def digest(self) -> str:
        """xxh3-128 over the hashes of the 1 MiB blocks."""

    @abstractmethod
    def read(self, start: int, stop: int) -> Array:
        """These bytes as uint8. They are not to be trusted before `verify`."""

    def stream(self, start: int, stop: int, step: int) -> Iterator[Array]:
        """Like `read`, in pieces. A piece is valid only until the next one is taken."""
        return (self.read(low, high) for low, high in ranges(stop, step, start))

    @abstractmethod
    def verify(self) -> None:
        """Raise unless the bytes are the ones written. Blocks that were just streamed whole are not read again."""

    @abstractmethod
    def whole(self) -> Array:
        """All bytes, verified."""

    def detach(self) -> None:  # noqa: B027
        """Stop sharing any memory that it was made from, which a user's code may fill again."""


class InMemory(Data):
    def __init__(self, data: Array, digest: str = "") -> None:
        self._data = data
        self._digest = digest

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        """As bare bytes where pickle can: NumPy's own way takes longer than the rest of a small case."""
        if int(protocol) < 5:
            return InMemory, (self._data, self._digest)
        return _from_buffer, (PickleBuffer(self._data.data), self._digest)

    def detach(self) -> None:
        self._data = self._data.copy()

    @property
    def digest(self) -> str:
        if not self._digest:
            spans = parallel_map(lambda span: block_hashes(self.read(*span)), ranges(self._data.size, SPAN_BYTES))
            self._digest = digest_of(block for span in spans for block in span)
        return self._digest

    def read(self, start: int, stop: int) -> Array:
        return self._data[start:stop]

    def verify(self) -> None:
        """Nothing has been stored, so nothing can have been damaged."""

    def whole(self) -> Array:
        return self._data


def _from_buffer(buffer: Any, digest: str) -> InMemory:
    return InMemory(np.frombuffer(buffer, np.uint8), digest)


class View(Struct, frozen=True):
    """How a kernel sees a tensor's storage. Strides and offset count elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0


class Tensor(Struct, frozen=True, omit_defaults=True):
    """With a `view`, `shape` and `data` are those of the storage behind it. Ranges count flat elements."""

    dtype: DType
    shape: tuple[int, ...]
    data: Data
    view: View | None = None
    format: str = ""  # FRACTAL_NZ, if a device holds it so. `shape` and `data` stay those of the logical matrix.

    @classmethod
    def from_bits(cls, bits: Array, dtype: DType | str, view: View | None = None) -> "Tensor":
        """Wrap bits as they are, sharing their memory where it is contiguous."""
        dtype = get_dtype(dtype)
        if bits.itemsize != dtype.storage.itemsize or (dtype.paired and bits.shape[-1:] != (2,)):
            raise TypeError(f"{bits.dtype}{list(bits.shape)} does not hold the bits of {dtype.name}")
        shape = bits.shape[:-1] if dtype.paired else bits.shape
        return cls(dtype, shape, InMemory(np.ascontiguousarray(bits).reshape(-1).view(np.uint8)), view)

    @classmethod
    def from_values(cls, values: ArrayLike, dtype: DType | str) -> "Tensor":
        """Round values to `dtype`."""
        return cls.from_bits(cast(values, get_dtype(dtype)), dtype)

    @classmethod
    def from_array(cls, array: ArrayLike) -> "Tensor":
        """Take a NumPy, ml_dtypes or en_dtypes array at its own type."""
        array = np.asarray(array)
        array = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())
        dtype = dtype_of(array.dtype)
        return cls.from_bits(array[..., None].view(dtype.storage) if dtype.paired else array, dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def bits_shape(self) -> tuple[int, ...]:
        return (*self.shape, 2) if self.dtype.paired else self.shape

    def storage(self) -> Array:
        """The stored bits, verified, without the view."""
        return self.data.whole().view(self.dtype.storage).reshape(self.bits_shape)

    def bits(self) -> Array:
        """The bits that a kernel sees: verified, and through the view."""
        storage = self.storage()
        if self.view is None:
            return storage
        pair, itemsize = (2,) * self.dtype.paired, self.dtype.itemsize
        strides = (*(stride * itemsize for stride in self.view.strides), *(storage.itemsize for _ in pair))
        return np.ndarray((*self.view.shape, *pair), storage.dtype, storage, self.view.offset * itemsize, strides)

    def values(self) -> Array:
        """The numbers, in a type that NumPy computes with; see `dtypes.decode`."""
        return decode(self.bits(), self.dtype)

    def typed(self) -> Array:
        """The bits under their NumPy or ml_dtypes type. 16-bit complex pairs keep their last axis of 2."""
        return self.bits().view(self.dtype.numpy)

    def load(self) -> "Tensor":
        """The same tensor in memory, verified, free of its file and fit to pickle."""
        return structs.replace(self, data=InMemory(self.data.whole()))

    def read(self, start: int, stop: int) -> Array:
        """Flat bits, not yet verified."""
        return self._flat_bits(self.data.read(start * self.dtype.itemsize, stop * self.dtype.itemsize))

    def stream(self, start: int, stop: int, step: int) -> Iterator[Array]:
        """Flat bits in pieces, each valid until the next. Call `data.verify` before trusting what came of them."""
        itemsize = self.dtype.itemsize
        return map(self._flat_bits, self.data.stream(start * itemsize, stop * itemsize, step * itemsize))

    def _flat_bits(self, data: Array) -> Array:
        bits = data.view(self.dtype.storage)
        return bits.reshape(-1, 2) if self.dtype.paired else bits


# An argument of an operator: a tensor, absent, or a list.
Slot = Tensor | list[Tensor | None] | None


Member = TypeVar("Member")


def flatten(slots: Mapping[str, Member | list[Member | None] | None]) -> dict[str, Member]:
    """Every tensor or input that is present, with the members of a list `x` named `x/0`, `x/1`, ..."""
    flat: dict[str, Any] = {}
    for name, slot in slots.items():
        if isinstance(slot, list):
            flat |= {f"{name}/{i}": member for i, member in enumerate(slot) if member is not None}
        elif slot is not None:
            flat[name] = slot
    return flat


def load_slot(slot: Slot) -> Slot:
    if isinstance(slot, list):
        return [member and member.load() for member in slot]
    return slot and slot.load()
