"""Names, encodings and the root digest: what writing and reading must agree on."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Generic

import h5py
import msgspec
import numpy as np
import xxhash

from pipeline.core.dtypes import DType, get_dtype
from pipeline.core.encoding import json_encoder
from pipeline.core.params import Params
from pipeline.core.records import CaseRecord, GoldenCase, Header, Outcome, to_plain
from pipeline.core.tensors import Data
from pipeline.store.data import Stored

FORMAT_VERSION = 2
MANIFEST = b"manifest"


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
    cases: dict[str, CaseRecord]


_ESCAPES = {ord(char): f"%{ord(char):02X}" for char in "%/\0"}


def case_group(case_id: str) -> bytes:
    return b"cases/" + (b"%2E" if case_id == "." else case_id.translate(_ESCAPES).encode())


@cache
def hdf5_type(storage: np.dtype[Any]) -> h5py.h5t.TypeID:
    return h5py.h5t.py_create(storage, logical=True)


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
