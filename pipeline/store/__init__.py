"""The only code that knows the HDF5 layout; docs/file-format.md describes it."""

from pipeline.store.data import DamagedFile
from pipeline.store.layout import GOLDEN, OUTPUTS, Contents, Kind
from pipeline.store.reader import Reader, kind_of
from pipeline.store.writer import Writer

__all__ = ["GOLDEN", "OUTPUTS", "Contents", "DamagedFile", "Kind", "Reader", "Writer", "kind_of"]
