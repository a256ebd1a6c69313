"""A digest of all that makes a case's tensors. A stored case is reused only if its recipe is today's."""

import io
import pickle
import sys
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path

import xxhash

import pipeline
from pipeline.core.tensors import SPAN_BYTES, flatten
from pipeline.ops.inputs import FromFile, Input
from pipeline.sources.case import Case

_LIBRARIES = ("numpy", "ml_dtypes", "en_dtypes")  # all that a built-in golden computes with


class Recipe:
    """Tags, descriptions and the values of tolerances are no part of it: they are written afresh each time."""

    def __init__(self, case: Case, files: "FileDigests") -> None:
        self._files = files
        self.sources = (*case.plugin_files, *input_files(case))
        stream = io.BytesIO()
        pickler = pickle.Pickler(stream, protocol=5)
        pickler.fast = True  # without its memo, equal values give equal bytes
        pickler.dump((case.id, case.op, case.seed, case.operator, case.call, case.fills, case.accumulator))
        pickler.dump((_environment(plugin=bool(case.plugin_files)), [files.digest(path) for path in self.sources]))
        self._tensors = xxhash.xxh3_128_hexdigest(stream.getvalue())
        # A stated tolerance replaces the operator's own in the file, so taking it away again needs the operator.
        replaced = ["*"] if case.tolerance else sorted(case.output_tolerances)
        self._whole = " ".join([self._tensors, *replaced])

    def matches(self, stored: str) -> bool:
        return stored in (self._tensors, self._whole)

    def text(self) -> str:
        """Empty, which matches nothing, if a file was edited while the case was being made."""
        return self._whole if all(map(self._files.unchanged, self.sources)) else ""


class FileDigests:
    """Reads each file once, however many cases it feeds."""

    def __init__(self) -> None:
        self._seen: dict[Path, tuple[object, str]] = {}

    def digest(self, path: Path) -> str:
        if path not in self._seen:
            stamp = _stamp(path)
            self._seen[path] = stamp, _digest(path) if stamp else ""
        return self._seen[path][1]

    def unchanged(self, path: Path) -> bool:
        return self._seen[path][0] == _stamp(path)


def input_files(case: Case) -> Iterator[Path]:
    for name, wanted in flatten({} if case.error else case.operator.inputs()).items():
        if isinstance(wanted, Input) and isinstance(fill := case.filled(name, wanted).fill, FromFile):
            yield fill.path


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:  # computing the case will name the cause
        return None
    return status.st_ctime_ns, status.st_size


def _digest(path: Path) -> str:
    hasher = xxhash.xxh3_128()
    with path.open("rb") as file:
        while piece := file.read(SPAN_BYTES):
            hasher.update(piece)
    return hasher.hexdigest()


@cache
def _environment(*, plugin: bool) -> str:
    """Our own source and the libraries' versions. A plugin may use any library that is installed."""
    installed = metadata.distributions() if plugin else (d for n in _LIBRARIES for d in metadata.distributions(name=n))
    versions = sorted((str(package.name), str(package.version)) for package in installed)
    source = [_digest(path) for path in sorted(Path(pipeline.__file__).parent.rglob("*.py"))]
    return xxhash.xxh3_128_hexdigest(repr((sys.version, versions, source)).encode())
