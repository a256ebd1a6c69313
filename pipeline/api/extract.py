"""`golden extract`."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from pipeline.api.compare import compare
from pipeline.api.paths import Paths, as_paths
from pipeline.core.errors import GoldenError
from pipeline.core.judges import Exact, Unjudged
from pipeline.core.records import GoldenCase, Outcome
from pipeline.core.selection import EVERYTHING, Selection
from pipeline.stages.compare.previous import read_report
from pipeline.store import GOLDEN, OUTPUTS, Kind, Reader, Writer
from pipeline.store.cases import copy, named, selected


@dataclass(frozen=True, kw_only=True)
class Extracted:
    """If no case failed, all is empty and nothing was written."""

    cases: tuple[str, ...] = ()
    golden: Path | None = None
    outputs: tuple[Path, ...] = ()


class _Part(NamedTuple):
    path: Path
    kind: Kind[Any]
    source: Reader[Any]
    records: Sequence[GoldenCase | Outcome]


def extract(
    golden: str | Path,
    outputs: Paths = (),
    *,
    output: str | Path,
    report: str | Path | None = None,
    inputs_only: bool = False,
    select: Selection = EVERYTHING,
    plugins: Paths = (),
    force: bool = False,
    compress: bool = False,
) -> Extracted:
    """Copy some cases into `output`: a folder, or the name of an .h5 file if only a golden file is written.

    The cases are those that failed in `report`, a JSON report; else those of `select`; else those that fail in
    `outputs` under their own tolerances; else all.
    """
    paths, target = as_paths(outputs), Path(output)
    one_file = target.suffix.lower() in (".h5", ".hdf5")
    if one_file and paths and not inputs_only:
        raise GoldenError(f"a golden file and its outputs need a folder, but {target} names a file")
    with ExitStack() as opened:
        source = opened.enter_context(Reader(golden, GOLDEN))
        files = [opened.enter_context(Reader(path, OUTPUTS)) for path in paths]
        cases = selected(source.cases, select)
        if report or (files and not select):
            failed = _failed_in_report(report, source) if report else _failing(source, files, plugins)
            cases = {name: case for name, case in cases.items() if name in failed}
            if not cases:
                return Extracted()
        kept = [_inputs_only(case) if inputs_only else case for case in cases.values()]
        parts = [_Part(target if one_file else target / "golden.h5", GOLDEN, source, kept)]
        for name, file in ({} if inputs_only else _outputs_to_copy(files, cases)).items():
            parts.append(
                _Part(target / name, OUTPUTS, file, [file.cases[each] for each in cases if each in file.cases])
            )
        _write(parts, reading=[golden, *paths], force=force, compress=compress)
    return Extracted(cases=tuple(cases), golden=parts[0].path, outputs=tuple(part.path for part in parts[1:]))


def _write(parts: Sequence[_Part], *, reading: Sequence[str | Path], force: bool, compress: bool) -> None:
    """Commits come last, so that a refusal or a damaged source does not leave half of a pair."""
    with ExitStack() as opened:
        writers = []
        for part in parts:
            writer = opened.enter_context(Writer(part.path, part.kind, reading=reading, compress=compress))
            writers.append(writer)
            if not force:
                _require_no_loss(writer, part.records)
        for writer, part in zip(writers, parts, strict=True):
            copy(writer, part.source.header.provenance, part.records)
        for writer in writers:
            writer.commit()


def _failed_in_report(report: str | Path, golden: Reader[GoldenCase]) -> set[str]:
    if not (cases := read_report(report)):
        raise GoldenError(f"{report} judges no case: its comparison could not be done")
    return {named(golden, case.id).id for case in cases if not case.status.harmless and case.known_failure is None}


def _failing(golden: Reader[GoldenCase], files: Sequence[Reader[Outcome]], plugins: Paths) -> set[str]:
    backends = {file.header.provenance.backend for file in files}
    comparison = compare(golden.path, [file.path for file in files], allow_backends=backends, plugins=plugins)
    return {case.id for case in comparison.cases if case.blocking}


def _inputs_only(case: GoldenCase) -> GoldenCase:
    """It has no recipe, or `gen` would reuse it as a finished golden."""
    bare = {
        name: output
        if isinstance(output.judge, Unjudged)
        else structs.replace(output, expected=None, judge=Exact(), answers=None, scoring=None)
        for name, output in case.outputs.items()
    }
    return structs.replace(case, outputs=bare, recipe="")


def _outputs_to_copy(files: Sequence[Reader[Outcome]], cases: Collection[str]) -> dict[str, Reader[Outcome]]:
    """By new name. A chip keeps a file even if it holds none of the cases, so that they are still `missing` there."""
    chips: dict[tuple[str, str], list[Reader[Outcome]]] = {}
    for file in files:
        chips.setdefault((file.header.provenance.backend, file.header.provenance.chip), []).append(file)
    needed = [
        file
        for group in chips.values()
        for file in [file for file in group if not file.cases.keys().isdisjoint(cases)] or group[:1]
    ]
    return {f"outputs-{number}.h5" if len(needed) > 1 else "outputs.h5": file for number, file in enumerate(needed, 1)}


def _require_no_loss(writer: Writer[Any], records: Sequence[GoldenCase | Outcome]) -> None:
    """A folder named by mistake may hold another run's results."""
    writer.refuse_to_drop({record.id for record in records})
    existing = writer.existing()
    for record in records:
        if existing and record.id in existing.cases and _digests(existing.cases[record.id]) != _digests(record):
            raise GoldenError(f"{writer.path} holds other data for {record.id!r}: choose another path, or pass --force")


def _digests(record: GoldenCase | Outcome) -> dict[str, str]:
    return {name: tensor.data.digest for name, tensor in record.tensors().items()}
