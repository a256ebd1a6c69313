"""Names, encodings and the root digest: what writing and reading must agree on."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic

import msgspec
import numpy as np
import xxhash
from h5py import File, h5d, h5s, h5t

from pipeline.core.boxes import box_shape, boxes
from pipeline.core.dtypes import Array, DType, get_dtype
from pipeline.core.encoding import json_encoder
from pipeline.core.params import Params
from pipeline.core.records import CaseRecord, GoldenCase, Header, Outcome, to_plain
from pipeline.core.tensors import Data
from pipeline.store.data import Stored

FORMAT_VERSION = 2
MANIFEST = b"manifest"
_METADATA_CACHE_BYTES = 1 << 18


@dataclass(frozen=True)
class Kind(Generic[CaseRecord]):
    name: str
    record: type[CaseRecord]
    phrase: str


GOLDEN = Kind("golden", GoldenCase, "a golden file")
OUTPUTS = Kind("outputs", Outcome, "an outputs file")
KINDS: dict[str, Kind[Any]] = {"golden": GOLDEN, "outputs": OUTPUTS}


@dataclass(frozen=True)
class Contents(Generic[CaseRecord]):
    header: Header
    cases: Mapping[str, CaseRecord]


_ESCAPES = {ord(char): f"%{ord(char):02X}" for char in "%/\0"}


def case_group(case_id: str) -> bytes:
    return b"cases/" + (b"%2E" if case_id == "." else case_id.translate(_ESCAPES).encode())


@cache
def hdf5_type(storage: np.dtype[Any]) -> h5t.TypeID:
    """Complex numbers and bool are spelt out here, since h5py's forms of them can be configured, and may change."""
    if storage.kind == "c":
        part = hdf5_type(np.dtype(f"<f{storage.itemsize // 2}"))
        pair = h5t.create(h5t.COMPOUND, storage.itemsize)
        pair.insert(b"r", 0, part)
        pair.insert(b"i", storage.itemsize // 2, part)
        return pair
    if storage.kind == "b":
        truth = h5t.enum_create(h5t.STD_I8LE)
        truth.enum_insert(b"FALSE", 0)
        truth.enum_insert(b"TRUE", 1)
        return truth
    return h5t.py_create(storage)


def limit_metadata_cache(hdf5: File) -> None:
    """Each dataset is visited once, and HDF5 takes ten times its cache's size in memory."""
    config = hdf5.id.get_mdc_config()
    config.min_size = config.initial_size = config.max_size = _METADATA_CACHE_BYTES
    hdf5.id.set_mdc_config(config)


def transfer(move: Callable[..., None], dataset: h5d.DatasetID, start: int, elements: Array) -> None:
    """Apply `dataset.read` or `dataset.write` to the flat elements from `start` on, without any conversion."""
    for box in boxes(dataset.shape, start, start + elements.size):
        shape, place = box_shape(box), dataset.get_space()
        if shape:
            place.select_hyperslab(tuple(part.start for part in box), shape)
        size = math.prod(shape)
        move(h5s.create_simple(shape), place, elements[:size], hdf5_type(elements.dtype))
        elements = elements[size:]


def root_digest(kind: str, provenance: bytes, plan: bytes, manifest: bytes) -> bytes:
    """Covers all that is read apart from the tensors, whose digests are in the manifest."""
    parts = (kind.encode(), provenance, plan, manifest)
    return xxhash.xxh3_128_hexdigest(b"".join(map(xxhash.xxh3_128_digest, parts))).encode()


def _from_plain(target: type, plain: Any) -> Any:
    if target is Data:
        return Stored(plain)
    return get_dtype(plain) if target is DType else Params.from_json(plain)


encode = json_encoder(to_plain)


@cache
def decoder(target: Any) -> msgspec.json.Decoder[Any]:
    """Tensors come out `Stored` but not yet attached to a file."""
    return msgspec.json.Decoder(target, dec_hook=_from_plain)
