"""Write the inputs of cases as plain files, and an empty file for each output."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from pipeline.core.dtypes import get_dtype
from pipeline.core.errors import GoldenError
from pipeline.core.records import GoldenCase
from pipeline.core.tensors import Tensor, flatten
from pipeline.runtime.progress import progress
from pipeline.store import Reader
from pipeline.store.raw.files import Format, read_tensor, write_tensor
from pipeline.store.raw.manifest import (
    MANIFEST,
    Entry,
    Manifest,
    describe_case,
    read_manifest,
    safe_names,
    write_manifest,
)


@dataclass(frozen=True, kw_only=True)
class Exported:
    folder: Path
    cases: dict[str, Path]  # by id: the folder that holds its input/ and output/
    left_out: dict[str, str]  # by id: why it has no golden
    moved_aside: int  # output files of an earlier export


def export_cases(
    golden: Reader[GoldenCase], selected: Sequence[GoldenCase], folder: Path, *, format: Format, flat: bool
) -> Exported:
    cases = [case for case in selected if case.error is None]
    if not cases:
        raise GoldenError(f"no selected case has a golden; {selected[0].id}: {selected[0].error}")
    if flat and len(cases) > 1:
        raise GoldenError(f"--flat has room for one case, but {len(cases)} are selected: choose one with -k")
    folders = safe_names(golden.cases)
    entries = [describe_case(case, "." if flat else folders[case.id], format) for case in cases]
    manifest = Manifest(
        kind="npu-golden export",
        format_version=1,
        golden=str(golden.path),
        format=format,
        finished_ns=None,
        cases=entries,
    )
    folder.mkdir(parents=True, exist_ok=True)
    moved = _make_room(folder, manifest)
    write_manifest(folder, manifest)
    with progress("export", len(cases)) as advance:
        for case, entry in zip(cases, entries, strict=True):
            for side in ("input", "output"):
                (folder / entry.folder / side).mkdir(parents=True, exist_ok=True)
            for tensor, each in zip(flatten(case.inputs).values(), entry.inputs, strict=True):
                write_tensor(folder / each.file, tensor)
            for each in entry.outputs:  # copied over a host's folder, these blank what an earlier run left there
                (folder / each.file).touch()
            advance()
    (folder / MANIFEST).touch()
    write_manifest(folder, structs.replace(manifest, finished_ns=(folder / MANIFEST).stat().st_mtime_ns))
    return Exported(
        folder=folder,
        cases={entry.id: folder / entry.folder for entry in entries},
        left_out={case.id: case.error for case in selected if case.error is not None},
        moved_aside=moved,
    )


def read_entry(folder: Path, entry: Entry) -> Tensor:
    return read_tensor(folder / entry.file, get_dtype(entry.dtype), entry.shape, entry.format)


def is_as_exported(folder: Path, entry: Entry) -> bool:
    try:
        return read_entry(folder, entry).data.digest == entry.digest
    except (GoldenError, OSError):
        return False


def _make_room(folder: Path, manifest: Manifest) -> int:
    """Remove an earlier export's inputs and rename its outputs. Any other file in the way stops this one first."""
    earlier = read_manifest(folder)
    cases = earlier.cases if earlier else []
    inputs = {each.file: each.bytes for case in cases for each in case.inputs if is_as_exported(folder, each)}
    outputs = {each.file for case in cases for each in case.outputs if (folder / each.file).is_file()}
    wanted = [each for case in manifest.cases for each in (*case.inputs, *case.outputs)]
    for each in wanted:
        if each.file not in inputs and each.file not in outputs and os.path.lexists(folder / each.file):
            raise GoldenError(
                f"{folder / each.file} is in the way, and no export left it like that: move it, or use another folder"
            )
    needed = sum(each.bytes for case in manifest.cases for each in case.inputs) - sum(inputs.values())
    if needed > (free := shutil.disk_usage(folder).free):
        raise GoldenError(f"the export needs {needed:,} bytes, but {folder} has {free:,} free")

    if earlier:
        write_manifest(folder, structs.replace(earlier, finished_ns=None))
    for file in inputs:
        (folder / file).unlink()
    written = {file for file in outputs if (folder / file).stat().st_size}
    for file in written:
        (folder / file).replace(folder / f"{file}.prev")
    for file in outputs - written:
        (folder / file).unlink()
    for case in cases:  # a script that loops over the folders must not meet cases that are gone
        for each in (*case.inputs, *case.outputs):
            _remove_if_empty(folder, (folder / each.file).parent)
    return len(written)


def _remove_if_empty(root: Path, folder: Path) -> None:
    while folder != root and folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
        folder.rmdir()
        folder = folder.parent
