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
from pipeline.core.records import GoldenCase
from pipeline.core.tensors import flatten
from pipeline.ops.inputs import FromFile, Input
from pipeline.runtime.reads import Reads, answer
from pipeline.runtime.user_code import entered
from pipeline.sources.case import Case

_LIBRARIES = ("numpy", "ml_dtypes", "en_dtypes")  # all that a built-in golden computes with


class Recipe:
    """Tags, descriptions and the values of tolerances are no part of it: they are written afresh each time."""

    def __init__(self, case: Case) -> None:
        self.sources = (*case.plugin_files, *input_files(case))
        self._files = Reads.now(("file", str(path)) for path in self.sources)
        stream = io.BytesIO()
        pickler = pickle.Pickler(stream, protocol=5)
        pickler.fast = True  # without its memo, equal values give equal bytes
        with entered(type(case.operator)):
            pickler.dump((case.id, case.op, case.seed, case.operator, case.call, case.fills, case.accumulator))
        pickler.dump((_environment(plugin=bool(case.plugin_files)), self._files.digest()))
        self._tensors = stream.getvalue()
        # A stated tolerance replaces the operator's own in the file, so taking it away again needs the operator.
        self._replaced = ["*"] if case.tolerance else sorted(case.output_tolerances)

    def matches(self, stored: GoldenCase) -> bool:
        reads = Reads.now(stored.reads)
        return reads.complete and stored.recipe in (self._text(reads, []), self._text(reads, self._replaced))

    def text(self, reads: Reads) -> str:
        """Empty, which matches nothing, if a file was edited while the case was being made."""
        return "" if self._files.changed() else self._text(reads, self._replaced)

    def _text(self, reads: Reads, replaced: list[str]) -> str:
        return xxhash.xxh3_128_hexdigest(self._tensors + repr((reads.digest(), replaced)).encode())


def input_files(case: Case) -> Iterator[Path]:
    for name, wanted in flatten({} if case.error else case.operator.inputs()).items():
        if isinstance(wanted, Input) and isinstance(fill := case.filled(name, wanted).fill, FromFile):
            yield fill.path


@cache
def _environment(*, plugin: bool) -> str:
    """Our own source and the libraries' versions. A plugin may use any library that is installed."""
    installed = metadata.distributions() if plugin else (d for n in _LIBRARIES for d in metadata.distributions(name=n))
    versions = sorted((str(package.name), str(package.version)) for package in installed)
    source = [answer("file", str(path)) for path in sorted(Path(pipeline.__file__).parent.rglob("*.py"))]
    return xxhash.xxh3_128_hexdigest(repr((sys.version, versions, source)).encode())
