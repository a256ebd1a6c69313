"""`golden export` and `golden import`."""

import os
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import get_args

from msgspec import structs

from pipeline.core.chips import parse_chip, require_backend
from pipeline.core.errors import GoldenError, unknown
from pipeline.core.provenance import provenance
from pipeline.core.records import Header, Plan
from pipeline.core.selection import EVERYTHING, Selection
from pipeline.runtime.progress import progress
from pipeline.store import GOLDEN, OUTPUTS, Reader, Writer, aside_on_failure
from pipeline.store.raw.exporting import Exported, export_cases
from pipeline.store.raw.files import Format
from pipeline.store.raw.importing import Export, Imported


def export(
    golden: str | Path,
    folder: str | Path,
    *,
    format: Format = "bin",
    flat: bool = False,
    select: Selection = EVERYTHING,
) -> Exported:
    """Write each case's inputs to `folder/<case>/input/`, with a manifest. `flat` puts one case in `folder` itself."""
    if format not in get_args(Format):
        raise GoldenError(unknown("format", format, get_args(Format)))
    with Reader(golden, GOLDEN) as reader:
        return export_cases(reader, select.apply(list(reader.cases.values())), Path(folder), format=format, flat=flat)


def import_(
    golden: str | Path,
    folder: str | Path,
    output: str | Path,
    *,
    backend: str,
    chip: str | None = None,
    kernel: str = "external harness",
    labels: Mapping[str, str] | None = None,
    select: Selection = EVERYTHING,
    again: bool = False,
    force: bool = False,
    compress: bool = False,
) -> Imported:
    """Make an outputs file from what a harness wrote into an export. Only the caller can say where it ran.

    Bytes that an earlier import has read are errors unless they were written anew, or `again` is set.
    """
    with (
        aside_on_failure(output, reading=[golden]),
        Writer(output, OUTPUTS, reading=[golden], compress=compress) as writer,
    ):
        ran_on = _chip(backend, chip)
        with Reader(golden, GOLDEN) as reader:
            found = Export(Path(folder), reader, again=again)
        exported = [case for case in reader.cases.values() if case.id in found.cases]
        cases = select.apply(exported)
        plan = Plan(cases=tuple(case.id for case in cases))
        if plan.cases == reader.header.plan.cases:  # the outputs of a golden shard are that shard
            plan = reader.header.plan
        elif not force and len(cases) < sum(case.error is None for case in reader.cases.values()):
            writer.refuse_to_drop(set(plan.cases))
        writer.move_aside()
        writer.discard_interrupted()

        device = f"{ran_on}, as stated at import"
        stated = {str(key): str(value) for key, value in (labels or {}).items()}
        made = provenance(
            sources=(str(golden), str(folder)),
            backend=backend,
            chip=ran_on,
            device=device,
            labels=stated,
            imported=True,
        )
        if oldest := found.oldest_output(cases):  # a file is as old as its oldest result
            made = structs.replace(
                made, created=datetime.fromtimestamp(oldest, timezone.utc).isoformat(timespec="seconds")
            )
        writer.begin(Header(provenance=made, plan=plan))
        reasons: dict[str, dict[str, str]] = {"ran": {}, "skipped": {}, "error": {}}
        with progress("import", len(cases)) as advance:
            for case in cases:
                outcome = found.outcome(
                    case, only_for=ran_on if backend == "ascend" else None, kernel=kernel, device=device
                )
                writer.add(outcome)
                reasons[outcome.status][case.id] = outcome.reason
                advance()
        if not again or os.access(folder, os.W_OK):  # `again` also reads a folder that cannot be written to
            found.remember()
        writer.commit()
    return Imported(path=Path(output), ran=tuple(reasons["ran"]), skipped=reasons["skipped"], failed=reasons["error"])


def _chip(backend: str, chip: str | None) -> str:
    require_backend(backend)
    if backend == "ascend":
        if chip is None:
            raise GoldenError("say which chip ran the kernel: --chip a2, a3 or 950")
        return parse_chip(chip)
    if chip not in (None, backend):
        raise GoldenError(f"--chip is for the ascend backend, not for {backend}")
    return backend
