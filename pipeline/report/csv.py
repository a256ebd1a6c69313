"""A row per output, for spreadsheets. A case without outputs has one row, and so has a problem with the run."""

import csv
import io
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import structs

from pipeline.core.results import Comparison, target_of
from pipeline.report import order, phrases, shell
from pipeline.report.columns import clip

_OF_OUTPUT = (
    *("passed", "dtype", "shape", "standard", "limits", "elements", "mismatches", "nonfinite_mismatches"),
    *phrases.STATISTICS,
    *("worst_index", "tolerance_used", "passing_tolerance", "vendor_passes"),
)
_ADDED = ("judged", "unjudged", "unwritten", "expected_nan", "origin", "fallback")  # last, so that no column moves
_COLUMNS = (
    *("id", "op", "backend", "chip", "status", "reason", "known_failure", "output"),
    *_OF_OUTPUT,
    *("diagnosis", "change", "kernel", "kernel_ms", "repeats_identical", "device", "file", "created", "labels"),
    *("description", "tags", "params", "rerun", "note", "stress"),
    *_ADDED,
)
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_CELL_LIMIT = 32_000  # Excel spills a longer cell into the next row


def render(comparison: Comparison) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    writer.writerows([_cell(row.get(column)) for column in _COLUMNS] for row in _rows(comparison))
    return "\N{BYTE ORDER MARK}" + text.getvalue()  # without it, Excel does not read UTF-8


def _rows(comparison: Comparison) -> Iterator[dict[str, Any]]:
    yield from ({"status": "error", "reason": problem} for problem in comparison.problems)
    files = {file.path: file.provenance for file in comparison.files}
    changes = order.changes(comparison)
    for case in comparison.cases:
        made = files.get(case.file)
        row = structs.asdict(case) | {
            "status": case.status.value,
            "change": "; ".join(change.kind for change in changes.get((case.id, target_of(case)), ())),
            "created": made and made.created,
            "labels": made and made.labels,
            "tags": ", ".join(case.tags),
            "note": "no NPU produced this result" * (case.backend != "ascend"),
            "rerun": shell.one_line(case.rerun),
        }
        if not case.outputs:
            yield row
        for name, output in case.outputs.items():
            diagnosis = "; ".join(f"{finding.kind}: {finding.message}" for finding in output.diagnosis)
            yield (
                row
                | {field: getattr(output, field) for field in _OF_OUTPUT + _ADDED}
                | {"output": name, "diagnosis": diagnosis}
            )


def _cell(value: Any) -> Any:
    if isinstance(value, Mapping):
        value = phrases.pairs(value)
    if isinstance(value, tuple):
        return list(value)
    if not isinstance(value, str):
        return value
    text = clip(value, _CELL_LIMIT)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
