"""Build one HDF5 file, from start to end."""

import math
import os
from functools import cache, lru_cache
from pathlib import Path

import h5py
import numpy as np
from h5py import h5a, h5d, h5p, h5s, h5t

from pipeline.core.dtypes import Array, DType
from pipeline.core.errors import GoldenError
from pipeline.core.parallel import ranges
from pipeline.core.records import Header
from pipeline.core.tensors import BLOCK_BYTES, SPAN_BYTES, Tensor
from pipeline.store import index
from pipeline.store.layout import (
    FORMAT_VERSION,
    MANIFEST,
    case_group,
    encode,
    hdf5_type,
    limit_metadata_cache,
    root_digest,
    transfer,
)

_SPARE_BYTES = 256 << 10  # more than HDF5 adds to its own structures in one step
_DATASET_BYTES = 4 << 10  # likewise, for each further dataset of that step
_MOST_AXES = 32  # H5S_MAX_RANK


class Unstorable(GoldenError):
    """HDF5 has no room for one of a case's tensors."""


def require_storable(tensors: dict[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        if len(tensor.shape) > (most := _MOST_AXES - tensor.dtype.paired):
            raise Unstorable(f"{name} has {len(tensor.shape)} axes, but HDF5 stores at most {most}")


class Container:
    """HDF5 allots each tensor's place, and the bytes go straight there.

    They are thus in the file at once, where the journal can find them after a kill that leaves HDF5's own structures
    unwritten. h5py's low-level calls are used because they take a third of the time for small tensors.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._hdf5 = h5py.File(path, "x", driver="sec2", libver=("v110", "v110"), locking=False, rdcc_nbytes=0)
        self._descriptor = self._hdf5.id.get_vfd_handle()
        limit_metadata_cache(self._hdf5)
        self._room = 0
        self._rows: list[index.Row] | None = []  # None once a tensor is compressed, and so has no one place
        self._links = h5p.create(h5p.LINK_CREATE)
        self._links.set_create_intermediate_group(True)
        self._links.set_char_encoding(h5t.CSET_UTF8)
        self._unfilled = h5p.create(h5p.DATASET_CREATE)
        self._unfilled.set_alloc_time(h5d.ALLOC_TIME_EARLY)
        self._unfilled.set_fill_time(h5d.FILL_TIME_NEVER)
        self._unfilled.set_obj_track_times(False)

    def add(self, case_id: str, tensors: dict[str, Tensor]) -> list[int]:
        """Write a case's tensors and return where each begins."""
        group = case_group(case_id)
        self._make_room(sum(tensor.nbytes + len(group) + _DATASET_BYTES for tensor in tensors.values()))
        offsets = []
        for name, tensor in tensors.items():
            path, nbytes = b"%b/%b" % (group, name.encode()), tensor.nbytes
            offsets.append(offset := self._dataset(path, tensor, self._unfilled).get_offset() or 0)
            if self._rows is not None:
                self._rows.append((index.key(path), offset, nbytes))
            for piece in tensor.data.stream(0, nbytes, SPAN_BYTES):
                self._write(piece, offset)
                offset += piece.size
        return offsets

    def add_compressed(self, case_id: str, tensors: dict[str, Tensor]) -> None:
        self._rows = None
        for name, tensor in tensors.items():
            shape, itemsize = tensor.bits_shape, tensor.dtype.storage.itemsize
            if tensor.nbytes < 4096:  # a chunk index would outweigh the saving
                self.add(case_id, {name: tensor})
                continue
            self._make_room(0)
            creation = h5p.create(h5p.DATASET_CREATE)
            creation.set_chunk(_chunk_shape(shape, BLOCK_BYTES // itemsize))
            creation.set_shuffle()
            creation.set_deflate(1)
            dataset = self._dataset(b"%b/%b" % (case_group(case_id), name.encode()), tensor, creation)
            for start, stop in ranges(math.prod(shape), 4 * SPAN_BYTES // itemsize):
                self._make_room(2 * (stop - start) * itemsize)
                elements = tensor.data.read(start * itemsize, stop * itemsize).view(tensor.dtype.storage)
                transfer(dataset.write, dataset, start, elements)

    def finish(self, kind: str, header: Header, records: list[bytes]) -> None:
        provenance, plan, manifest = encode(header.provenance), encode(header.plan), b"[%b]" % b",\n".join(records)
        table = index.blank(self._rows or [])
        self._make_room(len(provenance) + len(plan) + len(manifest) + table.nbytes)
        self._hdf5.require_group("cases")
        texts = {"kind": kind.encode(), "provenance": provenance, "plan": plan}
        for name, text in (texts | {"digest": root_digest(kind, provenance, plan, manifest)}).items():
            self._hdf5.attrs[name] = _text(text)
        self._hdf5.attrs["format_version"] = FORMAT_VERSION
        self._hdf5[MANIFEST] = _text(manifest).reshape(1)
        place = self._rows and self._hdf5.create_dataset(index.INDEX, data=table, track_times=False).id.get_offset()
        self.close()
        if place:
            with self.path.open("r+b") as file:
                index.seal(file.fileno(), table, place)

    def close(self) -> None:
        if self._hdf5:
            self._hdf5.flush()
            used = self._hdf5.id.get_filesize()
            self._hdf5.close()
            os.truncate(self.path, min(used, self.path.stat().st_size))

    def _make_room(self, nbytes: int) -> None:
        """Meet a full disk here. HDF5 cannot recover from a failed write of its own, and crashes on closing."""
        needed = self._hdf5.id.get_filesize() + nbytes + _SPARE_BYTES
        if needed > self._room and hasattr(os, "posix_fallocate"):
            os.posix_fallocate(self._descriptor, self._room, needed + _SPARE_BYTES - self._room)
            self._room = needed + _SPARE_BYTES

    def _dataset(self, name: bytes, tensor: Tensor, creation: h5p.PropDCID) -> h5d.DatasetID:
        stored_as = hdf5_type(tensor.dtype.storage)
        dataset = h5d.create(self._hdf5.id, name, stored_as, _space(tensor.bits_shape), creation, self._links)
        label, label_type = _label(tensor.dtype)
        h5a.create(dataset, b"dtype", label_type, _space(())).write(label, label_type)
        return dataset

    def _write(self, data: Array, offset: int) -> None:
        done = 0
        while done < data.size:
            done += os.pwrite(self._descriptor, data[done:].data, offset + done)


def _text(text: bytes) -> Array:
    return np.array(text, h5py.string_dtype("utf-8", len(text)))


@cache
def _label(dtype: DType) -> tuple[Array, h5t.TypeID]:
    label = np.array(dtype.name.encode())
    return label, h5t.py_create(label.dtype)


@lru_cache(maxsize=256)
def _space(shape: tuple[int, ...]) -> h5s.SpaceID:
    return h5s.create_simple(shape)


def _chunk_shape(shape: tuple[int, ...], elements: int) -> tuple[int, ...]:
    """Chunks that are runs of consecutive elements, since tensors are read in flat order."""
    chunk = []
    for length in reversed(shape):
        chunk.append(max(1, min(length, elements)))
        elements //= length
    return tuple(reversed(chunk))
