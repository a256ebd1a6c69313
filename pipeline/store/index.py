"""Where each tensor's bytes lie, so that reading thousands of small ones needs no walk through HDF5's structures.

The index is sealed with a hash of every byte that is not a tensor's. Once another program has changed the file, or
repacked it, the seal does not match, and the reader asks HDF5.
"""

import os
from bisect import bisect_left
from collections.abc import Iterator

import numpy as np
import xxhash

from pipeline.core.dtypes import Array
from pipeline.core.parallel import ranges
from pipeline.core.tensors import SPAN_BYTES

INDEX = b"index"
key = xxhash.xxh3_64_intdigest  # of a dataset's path

# A row is a key, an offset and a length. The first is the seal, and the place of the index itself.
Row = tuple[int, int, int]


def blank(rows: list[Row]) -> Array:
    return np.array([(0, 0, 0), *rows], "<u8")


def seal(descriptor: int, index: Array, offset: int) -> None:
    """Write the index to its place in a file that HDF5 has closed."""
    index[0] = 0, offset, index.nbytes
    index[0, 0] = _hash(descriptor, index)
    os.pwrite(descriptor, index.tobytes(), offset)


class Offsets:
    """As sorted arrays, which take a fraction of a dict's memory."""

    def __init__(self, rows: Array) -> None:
        order = np.argsort(rows[:, 0])
        self._keys, self._offsets = (rows[order, column].astype(np.uint64).data for column in (0, 1))

    def of(self, path: bytes) -> int | None:
        at = bisect_left(self._keys, wanted := key(path))
        return self._offsets[at] if at < len(self._keys) and self._keys[at] == wanted else None


def offsets(descriptor: int, offset: int, nbytes: int) -> Offsets | None:
    """None unless the seal holds."""
    if not 0 < nbytes <= os.fstat(descriptor).st_size - offset or nbytes % 24:
        return None
    index = np.frombuffer(os.pread(descriptor, nbytes, offset), "<u8").reshape(-1, 3)
    if _hash(descriptor, index) != int(index[0, 0]):
        return None
    return Offsets(index[1:])


def _hash(descriptor: int, index: Array) -> int:
    hasher = xxhash.xxh3_64(index.tobytes()[8:])
    for start, stop in _gaps(index, os.fstat(descriptor).st_size):
        for low, high in ranges(stop, SPAN_BYTES, start):
            hasher.update(os.pread(descriptor, high - low, low))
    return hasher.intdigest()


def _gaps(index: Array, size: int) -> Iterator[tuple[int, int]]:
    position = 0
    for offset, length in index[np.argsort(index[:, 1], kind="stable"), 1:].tolist():
        if offset > position:
            yield position, min(offset, size)
        position = max(position, offset + length)
    yield position, size
