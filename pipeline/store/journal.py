"""Checksummed records of finished cases, which outlive a killed writer."""

import struct
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import cast

import xxhash

from pipeline.core.records import CaseRecord, Header
from pipeline.store.data import Stored, at_offset
from pipeline.store.layout import Contents, Kind, decoder, encode

_FRAME = struct.Struct("<QQ")  # length and checksum


class Journal:
    """Lies beside a container, with the same stem. Holds the header, then each case with its tensors' offsets."""

    def __init__(self, path: Path, kind: str, header: Header) -> None:
        self.path = path
        self._file = path.open("xb")
        self._append(encode((kind, header)))

    def add(self, record: bytes, offsets: list[int]) -> None:
        self._append(b"[%b,%b]" % (record, encode(offsets)))

    def close(self) -> None:
        self._file.close()

    def _append(self, entry: bytes) -> None:
        self._file.write(_FRAME.pack(len(entry), xxhash.xxh3_64_intdigest(entry)) + entry)
        self._file.flush()


def read_journal(path: Path, kind: Kind[CaseRecord], opened: ExitStack) -> Contents[CaseRecord] | None:
    """The cases up to the first torn record. Their tensors, not yet verified, stay readable while `opened` is."""
    entries, container = _entries(path.read_bytes()), path.with_suffix(".h5")
    if not (first := next(entries, None)) or not container.exists():
        return None
    written_as, header = decoder(tuple[str, Header]).decode(first)
    if written_as != kind.name:
        return None
    file = opened.enter_context(container.open("rb", buffering=0))
    cases = {}
    for entry in entries:
        record, offsets = decoder(tuple[kind.record, list[int]]).decode(entry)  # type: ignore[name-defined]
        for (name, tensor), offset in zip(record.tensors().items(), offsets, strict=True):
            cast(Stored, tensor.data).attach(container, name.encode(), tensor.nbytes, partial(at_offset, file, offset))
        cases[record.id] = record
    return Contents(header, cases)


def _entries(journal: bytes) -> Iterator[bytes]:
    position = 0
    while position + _FRAME.size <= len(journal):
        length, checksum = _FRAME.unpack_from(journal, position)
        position += _FRAME.size + length
        entry = journal[position - length : position]
        if xxhash.xxh3_64_intdigest(entry) != checksum:
            return
        yield entry
