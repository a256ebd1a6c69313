"""GitHub- and GitLab-flavoured Markdown that fits a comment.

Users' text goes only into code spans and blocks: escaping would still leave mentions, links and quick actions live.
"""

import re
from collections.abc import Sequence

from pipeline.core.notation import number
from pipeline.core.results import CaseResult, Comparison, Status, target_of
from pipeline.report import order, phrases
from pipeline.report.columns import clip
from pipeline.report.detail import describe
from pipeline.report.logs import inert
from pipeline.report.patterns import patterns

# The sections' budgets add up to 56 kB, which leaves room for headings within 60.
_KB = 1000


def render(comparison: Comparison) -> str:
    mark = "✅" if comparison.passed else "❌"
    failures = order.failures(comparison)
    known = [case for case in comparison.cases if case.known_failure is not None]
    everywhere = set(comparison.skipped_everywhere)
    untested = [case for case in comparison.cases if case.status is Status.SKIPPED and case.id in everywhere]
    files = [file for file in (comparison.golden, *comparison.files) if file]
    sections = (
        f"## {mark} {comparison.verdict.upper()}: {phrases.counts(comparison)}",
        _within(3 * _KB, [f"- **Problem:** {_code(problem, 500)}" for problem in comparison.problems]),
        _within(3 * _KB, [f"- **Note:** {_code(note, 500)}" for note in comparison.notes]),
        _table(
            "What the failures share",
            2,
            ["Operator", "On", "What"],
            [[_cell(op), _cell(target), _cell(text, 300)] for op, target, text in patterns(comparison)],
        ),
        _table("Failures", 9, ["Status", "Case", "On", "Why"], [_row(case, phrases.why(case)) for case in failures]),
        _evidence(failures),
        _table(
            "Since the previous report",
            3,
            ["Change", "Case", "On", "What"],
            [
                [change.kind.replace("_", " "), *map(_cell, (change.id, target_of(change), change.message))]
                for change in comparison.changes
            ],
        ),
        _table(
            "Known failures",
            2,
            ["Status", "Case", "On", "Reason given"],
            [_row(case, case.known_failure or "") for case in known],
        ),
        _table(
            "Skipped everywhere, so never tested",
            2,
            ["Status", "Case", "On", "Why"],
            [_row(case, case.reason) for case in untested],
        ),
        _matrix(comparison),
        _table(
            "Passed, closest to the limit first",
            6,
            ["Case", "On", "Kernel", "Standard", "Tolerance used", "ms"],
            [_passed(case) for case in order.closest_passes(comparison)],
        ),
        _table("Files", 2, ["File", "Made"], [[_cell(file.path), _cell(phrases.origin(file))] for file in files]),
    )
    return inert("\n\n".join(filter(None, sections))) + "\n"


def _row(case: CaseResult, why: str) -> list[str]:
    return [f"**{case.status.value}**", _cell(case.id), _cell(target_of(case)), _cell(why)]


def _passed(case: CaseResult) -> list[str]:
    texts = (case.id, target_of(case), case.kernel, phrases.standards(case))
    return [*map(_cell, texts), phrases.share(order.tolerance_used(case)), number(case.kernel_ms)]


def _evidence(failures: list[CaseResult]) -> str:
    cases = _within(20 * _KB, [_details(case) for case in failures[:40]], len(failures))
    return cases and f"<details><summary>Evidence and rerun commands</summary>\n\n{cases}\n\n</details>"


def _details(case: CaseResult) -> str:
    body = "\n".join(describe(case))
    fence = _ticks(body, 3)
    title = f"**{case.status.value}** {_code(case.id, 200)} on {_code(target_of(case), 20)}"
    return f"{title}\n{fence}text\n{body}\n{fence}"


def _matrix(comparison: Comparison) -> str:
    if len(targets := order.targets(comparison)) < 2:
        return ""
    everywhere = set(comparison.skipped_everywhere)

    def word(case: CaseResult | None) -> str:
        if case is None:
            return "-"
        return f"**{phrases.status(case)}**" if case.blocking or case.id in everywhere else phrases.status(case)

    rows = [[_cell(name), *map(word, map(row.get, targets))] for name, row in order.matrix(comparison).items()]
    return _table("By chip", 4, ["Case", *(_cell(target, 20) for target in targets)], rows)


def _table(title: str, kilobytes: int, header: list[str], rows: Sequence[list[str]]) -> str:
    if not rows:
        return ""
    head, rule, *body = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
    return f"### {title}\n\n{head}\n{rule}\n{_within(kilobytes * _KB, body)}"


def _within(budget: int, entries: list[str], total: int = 0) -> str:
    """As many entries as fit in `budget` bytes, and how many of `total` did not."""
    kept = []
    for entry in entries:
        if (size := len(entry.encode()) + 1) <= budget:
            kept.append(entry)
            budget -= size
    left_out = max(total, len(entries)) - len(kept)
    return "\n".join([*kept, f"\n… and {left_out:,} more."] if left_out else kept)


def _cell(text: str, columns: int = 200) -> str:
    return _code(text, columns).replace("|", "\\|")


def _code(text: str, columns: int) -> str:
    text = clip(text, columns)
    ticks, space = _ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{space}{text}{space}{ticks}" if text else ""


def _ticks(text: str, least: int) -> str:
    """More backticks than any run of them in `text`."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
