"""The terminal report. It ends with the failures and the verdict, since a log is read from the bottom."""

import os
from collections.abc import Iterator, Sequence
from typing import TypeVar

from pipeline.core.notation import number
from pipeline.core.results import CaseResult, Comparison, Status, target_of
from pipeline.report import order, phrases
from pipeline.report.columns import clip, table, wrap
from pipeline.report.detail import describe
from pipeline.report.logs import inert
from pipeline.report.patterns import patterns

Item = TypeVar("Item")

_BOLD, _DIM, _RED, _GREEN, _YELLOW = "1", "2", "1;31", "1;32", "33"
_LISTED = 10
_IN_DETAIL, _IN_DETAIL_OF_MANY = 6, 2
_ROWS = 80


def render(comparison: Comparison, *, color: bool, verbose: bool = False) -> str:
    """With `verbose`, nothing is left out for length."""
    report = _Report(comparison, color=color and not os.environ.get("NO_COLOR"), verbose=verbose)
    sections = (
        report.files(),
        report.passes(),
        report.skips(),
        report.matrix(),
        report.known_failures(),
        report.failures(),
        report.patterns(),
        report.changes(),
        report.verdict(),
    )
    return inert("\n\n".join(filter(None, ("\n".join(lines).rstrip("\n") for lines in sections))))


class _Report:
    """Each public method yields the lines of one section."""

    def __init__(self, comparison: Comparison, *, color: bool, verbose: bool) -> None:
        self._comparison, self._color, self._verbose = comparison, color, verbose
        self._failures = order.failures(comparison)
        self._crowded = len(self._failures) > _IN_DETAIL and not verbose

    def files(self) -> Iterator[str]:
        golden, files = self._comparison.golden, self._comparison.files
        shown, more = self._some(files, 16)
        for label, file in [("golden", golden), *(("outputs", file) for file in shown)]:
            if file:
                yield from wrap(f"{file.path}: {phrases.origin(file)}", label.ljust(9), " " * 9)
        yield from more

    def passes(self) -> Iterator[str]:
        most = _LISTED if self._crowded else _ROWS
        closest, more = self._some(order.closest_passes(self._comparison), most, ", each using less tolerance")
        chosen = set(map(id, closest))
        groups: dict[str, list[list[str]]] = {}
        for case in (case for case in self._comparison.cases if id(case) in chosen):
            title = f"{case.op} on {target_of(case)}, kernel {case.kernel}, standard {phrases.standards(case)}"
            groups.setdefault(title, []).extend(_statistics(case))
        if not groups:
            return
        header = ["Passed", "tol. used", "max abs", "max rel", "ULP", "ms"]
        rows = iter(table([header, *(row for group in groups.values() for row in group)]))
        yield from self._paint(next(rows), _BOLD)
        for title, group in groups.items():
            yield from self._paint(wrap(title, "", "    "), _DIM)
            yield from (line for _ in group for line in next(rows))
        yield from more

    def skips(self) -> Iterator[str]:
        everywhere, alone = set(self._comparison.skipped_everywhere), len(order.targets(self._comparison)) == 1
        skipped = [case for case in self._comparison.cases if case.status is Status.SKIPPED]
        # With several chips most skips are expected, and the matrix has them.
        shown = [case for case in skipped if alone or self._verbose or case.id in everywhere]
        title = "Skipped" if self._verbose and not alone else "Skipped everywhere, so never tested"
        yield from self._list(title, [f"{_name(case)}: {case.reason}" for case in shown], _YELLOW)

    def matrix(self) -> Iterator[str]:
        if len(targets := order.targets(self._comparison)) < 2:
            return
        most = _LISTED if self._crowded else _ROWS
        rows, more = self._some(list(order.matrix(self._comparison).items()), most)
        everywhere = set(self._comparison.skipped_everywhere)
        cells = [["By chip", *(clip(target, 12) for target in targets)]]
        styles = [_BOLD]
        for name, row in rows:
            words = [phrases.status(row[target]) if target in row else "-" for target in targets]
            failed, untested = any(case.blocking for case in row.values()), name in everywhere
            cells.append(
                [
                    f"  {name}",
                    *(word if word in ("pass", "skipped") and not untested else word.upper() for word in words),
                ]
            )
            styles.append(_RED if failed else _YELLOW if untested else "")
        for lines, style in zip(table(cells, align="<"), styles, strict=True):
            yield from self._paint(lines, style)
        yield from more

    def known_failures(self) -> Iterator[str]:
        known = [case for case in self._comparison.cases if case.known_failure is not None]
        entries = [f"{case.status.value} {_name(case)}: {case.known_failure}" for case in known]
        yield from self._list("Known failures, which do not fail the run", entries, _YELLOW)

    def failures(self) -> Iterator[str]:
        failures = self._failures
        detailed = _IN_DETAIL_OF_MANY if self._crowded else len(failures)
        for case in failures[:detailed]:
            yield from self._paint(wrap(f"{_name(case)} ({case.op})", f"{case.status.name}  ", "  "), _RED)
            yield from describe(case, full=self._verbose)
            yield ""
        others = [f"{case.status.name} {_name(case)}: {phrases.why(case)}" for case in failures[detailed:]]
        yield from self._list("Other failures", others, _RED)

    def patterns(self) -> Iterator[str]:
        causes = order.by_cause(self._failures) if self._crowded else {}
        yield from self._list(
            "Failures by cause", [f"{len(cases):,} {cause}" for cause, cases in causes.items()], _BOLD
        )
        shared = [f"{op} on {target}: {text}" for op, target, text in patterns(self._comparison)]
        yield from self._list("What the failures share", shared, _BOLD)

    def changes(self) -> Iterator[str]:
        yield from self._list("Since the previous report", list(map(phrases.change, self._comparison.changes)), _BOLD)

    def verdict(self) -> Iterator[str]:
        comparison = self._comparison
        for label, texts, style in (
            ("note", comparison.notes, _YELLOW),
            ("problem", comparison.problems, _RED),
        ):
            shown, more = self._some(texts, _LISTED)
            for text in shown:
                yield from self._paint(wrap(text, f"{label}: ", "  "), style)
            yield from more
        lines = wrap(phrases.counts(comparison), f"{comparison.verdict.upper()}: ", "  ")
        yield from self._paint(lines, _GREEN if comparison.passed else _RED)

    def _list(self, title: str, entries: list[str], style: str) -> Iterator[str]:
        shown, more = self._some(entries, _LISTED)
        yield from self._paint([title] * bool(entries), style)
        yield from (line for entry in shown for line in wrap(entry, "  ", "    ", most=None if self._verbose else 3))
        yield from more

    def _some(self, items: Sequence[Item], most: int, remark: str = "") -> tuple[Sequence[Item], list[str]]:
        """The first few, and a line that owns up to the rest."""
        if self._verbose or len(items) <= most:
            return items, []
        return items[:most], self._paint([f"  ... and {len(items) - most:,} more{remark} (--verbose lists all)"], _DIM)

    def _paint(self, lines: list[str], style: str) -> list[str]:
        return [f"\x1b[{style}m{line}\x1b[0m" for line in lines] if self._color and style else lines


def _name(case: CaseResult) -> str:
    return f"{case.id} on {target_of(case)}"


def _statistics(case: CaseResult) -> Iterator[list[str]]:
    varies = " (repeats differ)" * (case.repeats_identical is False)
    for name, output in case.outputs.items():
        numbers = (output.max_abs_error, output.max_rel_error, output.max_ulp_error)
        yield [
            f"  {case.id}{f' {name}' * (len(case.outputs) > 1)}{varies}",
            phrases.share(output.tolerance_used),
            *(number(value, 2) for value in numbers),
            number(case.kernel_ms),
        ]
