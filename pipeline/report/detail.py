"""One case in plain text of 80 columns: the body of a failure on the terminal, in JUnit and in Markdown."""

from collections.abc import Iterator

from pipeline.core.notation import counted
from pipeline.core.results import CaseResult, Mismatch, OutputResult
from pipeline.report import phrases, shell
from pipeline.report.columns import table, tail, wrap
from pipeline.report.frames import own_frames

_LABEL = 13


def describe(case: CaseResult, *, full: bool = False) -> list[str]:
    """Unless `full`, long lists and logs are cut short."""
    outputs = sorted(case.outputs.items(), key=lambda named: named[1].passed)
    shown = outputs if full else outputs[:3]
    return [
        *_fact("reason", case.reason),
        *_fact("known", case.known_failure or ""),
        *_fact("about", case.description),
        *_fact("params", phrases.pairs(case.params)),
        *_fact("stress", phrases.stress(case)),
        *_fact("kernel", ", ".join(filter(None, (case.kernel, phrases.kernel_time(case))))),
        *(line for name, output in shown for line in _output(name, output, None if full else 3)),
        *_fact("", f"and {counted(len(outputs) - len(shown), 'more output')}" * (shown != outputs)),
        *(line for frame in own_frames(case.log)[: None if full else 2] for line in _fact("your code", frame)),
        *_log("log", case.log, 40 if full else 6),
        *_log("device log", case.device_log, 40 if full else 6),
        *(["  rerun", f"    {shell.one_line(case.rerun)}"] if case.rerun else []),
    ]


def _fact(label: str, text: str) -> list[str]:
    return wrap(text, f"  {label}".ljust(_LABEL), " " * _LABEL) if text else []


def _output(name: str, output: OutputResult, most: int | None) -> Iterator[str]:
    judged = f"{phrases.wrong_count(output)}; standard {phrases.standard(output)}"
    yield from _fact("output", f"{name}, {phrases.tensor_type(output.dtype, output.shape)}: {judged}")
    for finding in output.diagnosis:
        yield from _fact("diagnosis", f"{finding.kind}: {finding.message}")
    yield from _fact("errors", ", ".join(f"{label} {value}" for label, value in phrases.statistics(output).items()))
    used = [f"{phrases.share(output.tolerance_used)} used"] * (output.tolerance_used not in (None, float("inf")))
    yield from _fact("tolerance", "; ".join(used + phrases.alternatives(output)))
    for label, remark in phrases.remarks(output).items():
        yield from _fact(label, remark)
    yield from _mismatches({title: found[:most] for title, found in phrases.mismatch_lists(output).items()})


def _mismatches(lists: dict[str, list[Mismatch]]) -> Iterator[str]:
    rows, notes = [], []
    for title, mismatches in lists.items():
        rows += [[title, *phrases.MISMATCH_COLUMNS[1:]], *map(phrases.mismatch_cells, mismatches)]
        notes += ["", *(mismatch.note for mismatch in mismatches)]
    for lines, note in zip(table(rows, "    ") if rows else [], notes, strict=True):
        yield from lines + (wrap(note, "      ") if note else [])


def _log(label: str, log: str, most: int) -> Iterator[str]:
    if lines := tail(log, most):
        yield f"  {label}"
        yield from (part for line in lines for part in wrap(line, "    | ", most=3))
