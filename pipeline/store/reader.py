"""Open a golden or outputs file, trusting nothing in it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Generic, cast

import h5py
import msgspec
import numpy as np
from h5py import h5a, h5d, h5l, h5t, h5z

from pipeline.core.dtypes import Array
from pipeline.core.errors import GoldenError
from pipeline.core.files import require_file
from pipeline.core.records import CaseRecord, Header, Plan, Provenance
from pipeline.store import index
from pipeline.store.data import DamagedFile, ReadInto, Stored, at_offset
from pipeline.store.layout import (
    FORMAT_VERSION,
    KINDS,
    MANIFEST,
    Kind,
    case_group,
    decoder,
    hdf5_type,
    limit_metadata_cache,
    root_digest,
    transfer,
)
from pipeline.store.migration import header_from_version_1, record_from_version_1
from pipeline.store.records import Records

_CHUNK_CACHE_BYTES = 32 << 20


class Reader(Generic[CaseRecord]):
    """The header and case records of a file, verified. Tensors are read on demand, while the reader is open."""

    def __init__(self, path: Path | str, kind: Kind[CaseRecord]) -> None:
        self.path: Path = Path(path)
        with ExitStack() as opened, _damage_named(self.path):
            self._hdf5 = opened.enter_context(_open(self.path))
            # The descriptor is HDF5's own, so both read the same file even if another takes its name.
            self._file = opened.enter_context(os.fdopen(os.dup(self._hdf5.id.get_vfd_handle()), "rb", buffering=0))
            self._direct = partial(at_offset, self._file)
            limit_metadata_cache(self._hdf5)
            self._version = self._check_identity(kind)
            if (offsets := self._indexed()) is None:
                self._refuse_links()
            provenance, plan, digest = (_attribute(self._hdf5, name) for name in ("provenance", "plan", "digest"))
            manifest = self._manifest()
            if digest != root_digest(kind.name, provenance, plan, manifest):
                raise DamagedFile(self.path, "its description of the cases does not match its digest")
            self.header = Header(provenance=decoder(Provenance).decode(provenance), plan=decoder(Plan).decode(plan))
            if self._version == 1:
                self.header = header_from_version_1(self.header)
            encoded = dict(zip(self.header.plan.cases, decoder(list[msgspec.Raw]).decode(manifest), strict=True))
            self.cases: Mapping[str, CaseRecord] = Records(encoded, partial(self._decode, kind, offsets))
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> "Reader[CaseRecord]":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_identity(self, kind: Kind[CaseRecord]) -> int:
        """Returns the format version."""
        found = _kind(self._hdf5, self.path)
        version = _attribute(self._hdf5, "format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise GoldenError(
                f"{self.path} has format version {version}, newer than this release reads ({FORMAT_VERSION}): "
                "upgrade npu-golden"
            )
        if version not in range(1, FORMAT_VERSION + 1):
            raise DamagedFile(self.path, f"there is no format version {version!r}")
        if found is not kind:
            raise GoldenError(f"{self.path} is {found.phrase}, but {kind.phrase} goes here; are the arguments swapped?")
        return int(version)

    def _indexed(self) -> index.Offsets | None:
        links = self._hdf5.id.links
        if not all(
            links.exists(name) and links.get_info(name).type == h5l.TYPE_HARD for name in (index.INDEX, MANIFEST)
        ):
            return None
        dataset = h5d.open(self._hdf5.id, index.INDEX)
        return index.offsets(self._file.fileno(), dataset.get_offset() or 0, dataset.get_storage_size())

    def _refuse_links(self) -> None:
        def if_link(name: bytes, info: Any) -> bytes | None:
            return None if info.type == h5l.TYPE_HARD else name

        if name := self._hdf5.id.links.visit(if_link, info=True):
            raise GoldenError(
                f"{self.path}: {name.decode(errors='replace')} is a link, which may point outside the file"
            )

    def _manifest(self) -> bytes:
        dataset = self._dataset(MANIFEST)
        if not _is_fixed(dataset.get_type()) or dataset.shape != (1,):
            raise DamagedFile(self.path, "the manifest is not one fixed-length string")
        return bytes(h5py.Dataset(dataset)[0])

    def _decode(self, kind: Kind[CaseRecord], offsets: index.Offsets | None, encoded: msgspec.Raw) -> CaseRecord:
        try:
            record: CaseRecord = decoder(kind.record).decode(encoded)
        except msgspec.DecodeError as error:
            raise DamagedFile(self.path, error) from None
        record = record_from_version_1(record) if self._version == 1 else record
        group, locate, direct = case_group(record.id), self._locate, self._direct
        for name, tensor in record.tensors().items():
            path = b"%b/%b" % (group, name.encode())
            if offsets and (offset := offsets.of(path)) is not None:
                described = partial(direct, offset)
            else:  # not the tensor itself, which would make a reference cycle for the collector to chase
                described = partial(locate, path, tensor.dtype.storage, tensor.bits_shape)
            cast(Stored, tensor.data).attach(self.path, path, tensor.nbytes, described)
        return record

    def _locate(self, name: bytes, storage: np.dtype[Any], shape: tuple[int, ...]) -> ReadInto:
        with _damage_named(self.path):
            dataset = self._dataset(name)
            if dataset.shape != shape or not dataset.get_type().equal(hdf5_type(storage)):
                raise DamagedFile(self.path, f"{name.decode()} does not have the type and shape that were written")
            if (offset := dataset.get_offset()) is not None:
                return at_offset(self._file, offset)
            return partial(_read_through_hdf5, dataset, storage)

    def _dataset(self, name: bytes) -> h5d.DatasetID:
        dataset = h5d.open(self._hdf5.id, name)
        if dataset.get_offset() is not None:  # contiguous, and in this file
            return dataset
        creation = dataset.get_create_plist()
        if creation.get_external_count() or creation.get_layout() == h5d.VIRTUAL:
            raise GoldenError(f"{self.path}: {name.decode()} has external storage, outside the file")
        for i in range(creation.get_nfilters()):
            if (code := creation.get_filter(i)[0]) not in (h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE):
                raise GoldenError(
                    f"{self.path}: {name.decode()} uses HDF5 filter {code}; only shuffle and gzip are read"
                )
        return dataset


def kind_of(path: Path | str) -> Kind[Any]:
    """What a file says it is."""
    with _damage_named(path), _open(Path(path)) as hdf5:
        return _kind(hdf5, path)


def _open(path: Path) -> h5py.File:
    require_file(path)
    if not os.access(path, os.R_OK):
        raise GoldenError(f"{path}: no permission to read it")
    if not h5py.is_hdf5(path):
        raise GoldenError(f"{path} is not an HDF5 file")
    opening = partial(h5py.File, path, "r", driver="sec2", rdcc_nbytes=_CHUNK_CACHE_BYTES)
    try:
        # Finished files are never written again, so locks add nothing, and NFS and read-only mounts may lack them.
        return opening(locking=False)
    except OSError as error:
        if "locking" not in str(error):
            raise
        return opening()  # the caller has it open in h5py, and HDF5 insists on the same setting


@contextmanager
def _damage_named(path: Path | str) -> Iterator[None]:
    """h5py turns HDF5's errors into any of these."""
    try:
        yield
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, msgspec.DecodeError) as error:
        raise DamagedFile(path, error) from None


def _kind(hdf5: h5py.File, path: Path | str) -> Kind[Any]:
    name = _attribute(hdf5, "kind") if "kind" in hdf5.attrs else None
    if isinstance(name, bytes) and (kind := KINDS.get(name.decode(errors="replace"))):
        return kind
    raise GoldenError(f"{path} is an HDF5 file, but not one of npu-golden's")


def _is_fixed(hdf5_type: h5t.TypeID) -> bool:
    """A damaged variable-length value can hang HDF5, so none is ever read."""
    kind = hdf5_type.get_class()
    return bool(kind == h5t.INTEGER or (kind == h5t.STRING and not hdf5_type.is_variable_str()))


def _attribute(hdf5: h5py.File, name: str) -> Any:
    attribute = h5a.open(hdf5.id, name.encode())
    if not _is_fixed(attribute.get_type()) or attribute.shape != ():
        raise ValueError(f"attribute {name} is not one integer or fixed-length string")
    return hdf5.attrs[name].item()


def _read_through_hdf5(dataset: h5d.DatasetID, storage: np.dtype[Any], buffer: Array, start: int) -> None:
    transfer(dataset.read, dataset, start // storage.itemsize, buffer.view(storage))
