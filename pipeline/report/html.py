"""One page that works offline. The verdict is in the markup; a script draws the cases from data embedded beside it."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

import jinja2
import msgspec
import numpy as np

from pipeline.core.notation import number, printable
from pipeline.core.results import CaseResult, Comparison, ErrorMap, OutputResult, Status, target_of
from pipeline.report import order, phrases, shell, terminal
from pipeline.report.columns import clip, tail
from pipeline.report.frames import own_frames
from pipeline.report.patterns import patterns

# A heat map's cell is one byte: 0 for no error, else the ratio to the limit, rounded up to a step of an octave.
_STEPS_PER_OCTAVE, _LEVEL_OF_LIMIT = 8, 80
_LOG_LINES, _LOG_CHARS, _PASS_LOG_CHARS = 200, 8000, 300
_DESCRIPTION_COLUMNS = 4000
_MOST_REMARKS = 50
_SCRIPTS = ("dom.js", "charts.js", "detail.js", "filters.js", "overview.js", "table.js")


def render(comparison: Comparison) -> str:
    page = files("pipeline.report") / "page"
    script = "\n".join((page / name).read_text("utf-8") for name in _SCRIPTS)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"printable": printable, "origin": phrases.origin, "pairs": phrases.pairs}
    return environment.from_string((page / "page.html").read_text("utf-8")).render(
        comparison=comparison,
        counts=phrases.counts(comparison),
        scope=phrases.scope(comparison),
        most=_MOST_REMARKS,
        plain=terminal.render(comparison, color=False),
        style=(page / "page.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no "<" in it, no text can end the element that holds the data.
        data=msgspec.json.encode(_Data(comparison).build()).decode().replace("<", "\\u003c"),
    )


class _Data:
    """What the script shows, already worded. Cases are arrays, in the order that `unpack` in dom.js reads them."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._origins = {file.path: f"{file.path}: {phrases.origin(file)}" for file in comparison.files}
        self._changes = order.changes(comparison)
        self._shared: dict[str, int] = {}

    def build(self) -> dict[str, Any]:
        targets, everywhere = order.targets(self._comparison), set(self._comparison.skipped_everywhere)
        rows = [
            [printable(name), name in everywhere, [self._case(row[each]) if each in row else None for each in targets]]
            for name, row in order.matrix(self._comparison).items()
        ]
        return {
            "targets": list(map(printable, targets)),
            "statistics": list(phrases.STATISTICS.values()),
            "mismatchColumns": phrases.MISMATCH_COLUMNS,
            "levels": {"perOctave": _STEPS_PER_OCTAVE, "limit": _LEVEL_OF_LIMIT},
            "rows": rows,
            "patterns": [list(map(printable, pattern)) for pattern in patterns(self._comparison)],
            "shared": list(map(printable, self._shared)),
        }

    def _share(self, text: str) -> int:
        """Cases repeat much of their text, so it is stored once and referred to by number."""
        return self._shared.setdefault(text, len(self._shared))

    def _share_words(self, text: str) -> list[int]:
        return list(map(self._share, text.split(" ")))

    def _case(self, case: CaseResult) -> list[Any]:
        changes = self._changes.get((case.id, target_of(case)), [])
        texts = (
            case.op,
            case.status.value,
            case.reason,
            case.known_failure or "",
            clip(case.description, _DESCRIPTION_COLUMNS),
            ", ".join(case.tags),
            case.kernel,
            phrases.kernel_time(case),
            case.device,
            self._origins.get(case.file, case.file),
            order.cause(case) if case.blocking else "",
            phrases.stress(case),
        )
        used = order.tolerance_used(case)
        logs = {"Your code, innermost call first": "\n".join(own_frames(case.log))}
        logs |= {"Kernel log": case.log, "Device log": case.device_log}
        # Enough to search by, without thousands of passes swelling the page.
        most = _PASS_LOG_CHARS if case.status is Status.PASS else _LOG_CHARS
        return [
            list(map(self._share, texts)),
            _sortable(used, phrases.share(used)),
            _sortable(case.kernel_ms, number(case.kernel_ms)),
            [self._output(name, output) for name, output in case.outputs.items()],
            self._share_words(phrases.pairs(case.params)),
            self._share_words(shell.one_line(case.rerun)),
            [[change.kind.replace("_", " "), printable(change.message)] for change in changes],
            [[title, "\n".join(tail(log[-most:], _LOG_LINES))] for title, log in logs.items() if log.strip()],
        ]

    def _output(self, name: str, output: OutputResult) -> list[Any]:
        statistics = phrases.statistics(output)
        texts = (
            name,
            phrases.tensor_type(output.dtype, output.shape),
            phrases.standard(output),
            phrases.wrong_count(output),
            "; ".join(phrases.alternatives(output)),
            phrases.share(output.tolerance_used),
            "" if output.worst_index is None else str(list(output.worst_index)),
        )
        evidence = _evidence(output)
        return [
            list(map(self._share, texts)),
            output.passed,
            [statistics.get(label, "") for label in phrases.STATISTICS.values()],
            [list(map(self._share, remark)) for remark in phrases.remarks(output).items()],
            *([evidence] if any(evidence.values()) else []),
        ]


def _sortable(value: float | None, text: str) -> list[Any]:
    return [-1 if value is None else float(f"{min(value, 1e300):.4g}"), text]


def _evidence(output: OutputResult) -> dict[str, Any]:
    return {
        "diagnosis": [[finding.kind, printable(finding.message)] for finding in output.diagnosis],
        "mismatches": [
            [title, [[*map(printable, phrases.mismatch_cells(each)), printable(each.note)] for each in mismatches]]
            for title, mismatches in phrases.mismatch_lists(output).items()
        ],
        "map": output.error_map and _heat_map(output.error_map),
        "histogram": output.histogram,
    }


def _heat_map(error_map: ErrorMap) -> dict[str, Any]:
    ratios = np.array(error_map.cells, np.float64)
    with np.errstate(divide="ignore"):
        levels = np.clip(np.ceil(np.log2(ratios) * _STEPS_PER_OCTAVE) + _LEVEL_OF_LIMIT, 1, 255)
    return {
        "down": [printable(" × ".join(error_map.row_axes)), error_map.rows, error_map.row_step, error_map.row_edges],
        "across": [printable(error_map.column_axis), error_map.columns, error_map.column_step, error_map.column_edges],
        "levels": np.where(ratios > 0, levels, 0).astype(np.uint8).tobytes(),  # base64, in JSON
    }
