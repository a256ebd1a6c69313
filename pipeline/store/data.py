"""A tensor's bytes in a file, checked against their digest as they are read."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import xxhash

from pipeline.core.dtypes import Array
from pipeline.core.errors import GoldenError
from pipeline.core.parallel import parallel_map, ranges
from pipeline.core.tensors import BLOCK_BYTES, SPAN_BYTES, Data, digest_of

# Fills a uint8 buffer from this byte of the tensor on. Raises EOFError or OSError.
ReadInto = Callable[[Array, int], None]


class DamagedFile(GoldenError):
    def __init__(self, path: Path | str, cause: object) -> None:
        super().__init__(path, " ".join(str(cause).split()))

    def __str__(self) -> str:
        return "{} is damaged: {}".format(*self.args)


def at_offset(file: BinaryIO, offset: int) -> ReadInto:
    """Read past h5py, whose global lock would let only one thread work."""
    return partial(_pread, file, offset)


def _pread(file: BinaryIO, offset: int, buffer: Array, start: int) -> None:
    done = 0
    while done < buffer.size:
        count = os.preadv(file.fileno(), [buffer[done:].data], offset + start + done)
        if not count:
            raise EOFError("the file ends too early")
        done += count


class Stored(Data):
    def __init__(self, digest: str) -> None:
        self._digest = digest
        self._hashes: dict[int, bytes] = {}
        self._read_into: ReadInto | None = None

    def attach(self, path: Path, name: bytes, nbytes: int, locate: Callable[[], ReadInto]) -> None:
        """`locate` is put off until the first read, since most commands read only some tensors."""
        self._path, self._name, self._nbytes, self._locate = path, name, nbytes, locate

    @property
    def digest(self) -> str:
        return self._digest

    def read(self, start: int, stop: int) -> Array:
        return self._fill(np.empty(stop - start, np.uint8), start)

    def stream(self, start: int, stop: int, step: int) -> Iterator[Array]:
        if start == 0 and 0 < stop == self._nbytes <= min(step, BLOCK_BYTES):
            return iter([self._block(np.empty(stop, np.uint8), 0)])
        buffer = np.empty(min(step, stop - start), np.uint8)
        return self._hashing(start, (self._fill(buffer[: high - low], low) for low, high in ranges(stop, step, start)))

    def verify(self) -> None:
        blocks = range(-(-self._nbytes // BLOCK_BYTES))
        if len(self._hashes) < len(blocks):
            unread = {block * BLOCK_BYTES // SPAN_BYTES for block in blocks if block not in self._hashes}
            parallel_map(self._hash_span, sorted(unread))
        if digest_of(self._hashes[block] for block in blocks) != self._digest:
            raise DamagedFile(self._path, f"{self._name.decode()} does not match its digest")

    def whole(self) -> Array:
        data = np.empty(self._nbytes, np.uint8)

        def read_span(span: tuple[int, int]) -> None:
            for low, high in ranges(span[1], BLOCK_BYTES, span[0]):
                self._block(data[low:high], low)

        parallel_map(read_span, ranges(self._nbytes, SPAN_BYTES))
        self.verify()
        return data

    def _block(self, buffer: Array, start: int) -> Array:
        self._note(start // BLOCK_BYTES, xxhash.xxh3_128_digest(self._fill(buffer, start).data))
        return buffer

    def _hash_span(self, span: int) -> None:
        for _ in self.stream(span * SPAN_BYTES, min((span + 1) * SPAN_BYTES, self._nbytes), BLOCK_BYTES):
            pass

    def _hashing(self, position: int, pieces: Iterator[Array]) -> Iterator[Array]:
        """Note the hash of each block that the pieces cover from its first byte to its last."""
        hasher = None
        for piece in pieces:
            rest = piece
            while rest.size:
                block, within = divmod(position, BLOCK_BYTES)
                hasher = hasher if within else xxhash.xxh3_128()
                part, rest = rest[: BLOCK_BYTES - within], rest[BLOCK_BYTES - within :]
                position += part.size
                if hasher is not None:
                    hasher.update(part.data)
                    if position % BLOCK_BYTES == 0 or position == self._nbytes:
                        self._note(block, hasher.digest())
            yield piece

    def _note(self, block: int, block_hash: bytes) -> None:
        if self._hashes.setdefault(block, block_hash) != block_hash:
            raise DamagedFile(self._path, f"{self._name.decode()} changed while it was being read")

    def _fill(self, buffer: Array, start: int) -> Array:
        try:
            self._read_into = self._read_into or self._locate()
            self._read_into(buffer, start)
        except (EOFError, OSError) as error:
            raise DamagedFile(self._path, f"{self._name.decode()}: {error}") from None
        return buffer
