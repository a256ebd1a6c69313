"""Digests of all that makes a case. A stored case is reused only if its recipe is today's."""

import dataclasses
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np
import xxhash

import pipeline
from pipeline.core.dtypes import DType
from pipeline.core.params import Params
from pipeline.core.records import GoldenCase
from pipeline.core.tensors import Data
from pipeline.ops.inputs import FromFile
from pipeline.runtime.neighbours import neighbours
from pipeline.runtime.reads import Reads, answer
from pipeline.runtime.user_code import home
from pipeline.sources.case import Case

_LIBRARIES = ("numpy", "ml_dtypes", "en_dtypes")  # all that a built-in golden computes with
# The fields of a case that decide its tensors. All others are written afresh each time.
_MAKES_TENSORS = ("id", "op", "seed", "operator", "fills", "stress", "same_bits_as")
_MAKES_BOUNDS = ("accumulator", "precision", "subnormals")


class Recipe:
    def __init__(self, case: Case) -> None:
        self.sources = (*case.plugin_files, *input_files(case))
        # Code counts by the parts of it that ran, which are among the reads.
        self._data = Reads.now(("file", str(path)) for path in self.sources if path.suffix != ".py")
        made_of = (
            [getattr(each, name) for each in (case, case.base) if each for name in _MAKES_TENSORS + _MAKES_BOUNDS],
            case.plugin_files,
            case.expect_error is None,
        )
        self._tensors = _digest((_plain(made_of), _environment(plugin=bool(case.plugin_files)), self._data.digest()))
        # A stated tolerance replaces the operator's own in the file, so taking it away again needs the operator.
        self._replaced = ["*"] if case.tolerance else sorted(case.output_tolerances)
        if case.optional:  # whether it is weak, and so left out, depends on these
            self._tensors += _digest(_plain((case.tolerance, case.output_tolerances, case.allow_trivial)))

    def matches(self, stored: GoldenCase, reads: Reads) -> bool:
        """`reads` are the stored case's, with today's answers."""
        return reads.complete and stored.recipe in (self._text(reads, []), self._text(reads, self._replaced))

    def text(self, reads: Reads) -> str:
        """Empty, which matches nothing, if a file was edited while the case was being made."""
        return "" if self._data.changed() else self._text(reads, self._replaced)

    def _text(self, reads: Reads, replaced: list[str]) -> str:
        return _digest((self._tensors, reads.digest(), replaced))


def suite_digest(cases: Sequence[Case], *, seeds: bool) -> str:
    """The same on any machine and in any folder, so that `merge` can refuse a shard of another version of the suite.

    A shard runs only its own cases' references, so code counts by what it mentions and by what loading it read.
    """

    @cache
    def content(path: Path) -> str:
        files = neighbours(path) if path.suffix == ".py" else [path]
        # A library is built on each machine, and an HDF5 file may be our own.
        return _digest(sorted(answer("file", str(each)) for each in files if not {".so", ".h5"} & set(each.suffixes)))

    @cache
    def loaded(operator: type) -> list[str]:
        reads = file.reads() if (file := home(operator)) else Reads()
        return sorted(reads["file", str(path)] for path in reads.files() if path.suffix == ".py")

    local = {"origin", "warnings", "description", "base"} | (set() if seeds else {"seed"})
    names = [field.name for field in dataclasses.fields(Case) if field.name not in local]
    stated = (
        _plain([getattr(case, name) if name != "error" else bool(case.error) for name in names], content)
        for case in cases
    )
    code = (loaded(type(case.operator)) for case in cases)
    return _digest((sorted(map(_digest, zip(stated, code, strict=True))), _own_source()))


def input_files(case: Case) -> Iterator[Path]:
    for wanted in () if case.error or case.left_out else (case.base or case).wanted().values():
        if isinstance(wanted.fill, FromFile):
            yield wanted.fill.path


def _plain(value: Any, of_path: Any = str) -> Any:
    """All that `pickle` would keep of a value, in a form whose `repr` is the same in every process and Python."""
    match value:
        case None | str() | int() | float() | complex() | bytes():
            return value
        case list() | tuple():
            return [_plain(member, of_path) for member in value]
        case Params():
            return value.to_json()
        case Mapping():
            return [(_plain(key, of_path), _plain(member, of_path)) for key, member in value.items()]
        case set() | frozenset():
            return sorted(repr(_plain(member, of_path)) for member in value)
        case Path():
            return of_path(value)
        case Data():
            return value.digest
        case np.ndarray() | np.generic():
            return str(value.dtype), value.shape, _digest(value.tolist())
        case DType():
            return value.name
        case (
            type() | FunctionType() | BuiltinFunctionType()
        ):  # without its module, which is named after a plugin's text
            return value.__qualname__
    _, arguments, *state = reduced if isinstance(reduced := value.__reduce_ex__(4), tuple) else (None, reduced)
    members = [list(part) if isinstance(part, Iterator) else part for part in state]
    return type(value).__name__, _plain((arguments, members), of_path)


def _digest(value: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr(value).encode())


@cache
def _environment(*, plugin: bool) -> str:
    """A plugin may use any installed library, and one may be installed anew under its old version."""
    installed = metadata.distributions() if plugin else (d for n in _LIBRARIES for d in metadata.distributions(name=n))
    versions = sorted(_digest(package.read_text("RECORD") or package.version) for package in installed)
    return _digest((sys.version, versions, _own_source()))


def _own_source() -> list[str]:
    return [answer("file", str(path)) for path in sorted(Path(pipeline.__file__).parent.rglob("*.py"))]
