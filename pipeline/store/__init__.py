"""The only code that knows the HDF5 layout; docs/file-format.md describes it."""

from pipeline.store.container import Unstorable
from pipeline.store.data import DamagedFile
from pipeline.store.layout import GOLDEN, OUTPUTS, Contents, Kind
from pipeline.store.reader import Reader, kind_of
from pipeline.store.writer import Writer, aside_on_failure, set_aside

__all__ = [
    "GOLDEN",
    "OUTPUTS",
    "Contents",
    "DamagedFile",
    "Kind",
    "Reader",
    "Unstorable",
    "Writer",
    "aside_on_failure",
    "kind_of",
    "set_aside",
]
