"""How each fact is worded, once for all formats. What comes out may still hold users' control characters."""

from collections.abc import Iterable

from pipeline.core.notation import counted, number
from pipeline.core.results import CaseResult, Change, Comparison, FileInfo, Mismatch, OutputResult, target_of
from pipeline.core.stress import KINDS
from pipeline.report.columns import pairs as pairs

STATISTICS = {
    "max_abs_error": "max abs error",
    "mean_abs_error": "mean abs error",
    "max_rel_error": "max rel error",
    "mean_rel_error": "mean rel error",
    "rmse": "RMSE",
    "max_ulp_error": "max ULP error",
    "cosine": "cosine",
}
MISMATCH_COLUMNS = ("index", "expected", "actual", "error", "limit")


def share(used: float | None) -> str:
    """Of the tolerance. Just past the limit never reads as on it."""
    if used is None or used == float("inf"):
        return number(used)
    if used >= 10:
        return f"{used:,.0f}x" if used < 1e6 else f"{number(used)}x"
    return ">100%" if 1 < used < 1.01 else "<1%" if 0 < used < 0.01 else f"{used:.0%}"


def tensor_type(dtype: object, shape: Iterable[int]) -> str:
    return f"{dtype}{list(shape)}"


def status(case: CaseResult) -> str:
    return f"known {case.status.value}" if case.known_failure is not None else case.status.value


def counts(comparison: Comparison) -> str:
    """Such as `2 fail, 40 pass (1 known failure)`."""
    text = ", ".join(f"{count:,} {name}" for name, count in comparison.summary.items()) or "no case was judged"
    known = sum(case.known_failure is not None for case in comparison.cases)
    asides = [counted(known, "known failure")] * bool(known)
    asides += [counted(len(comparison.problems), "problem")] * bool(comparison.problems)
    return f"{text} ({', '.join(asides)})" if asides else text


def scope(comparison: Comparison) -> str:
    """What `counts` counts, where that is not simply cases."""
    cases, targets = {case.id for case in comparison.cases}, set(map(target_of, comparison.cases))
    results = f"{len(comparison.cases):,} results: {counted(len(cases), 'case')} on {len(targets)} chips"
    return results if len(targets) > 1 else ""


def origin(file: FileInfo) -> str:
    """When and where a file was made, and its labels."""
    made = file.provenance
    parts = (
        target_of(made),
        made.device * (made.device != made.chip),
        "shard {}/{}".format(*file.shard) if file.shard else "",
        made.created,
        pairs(made.labels),
    )
    return ", ".join(filter(None, parts))


def kernel_time(case: CaseResult) -> str:
    """With the launches, where there were several."""
    parts = [f"{number(case.kernel_ms)} ms"] * (case.kernel_ms is not None)
    if case.repeats_identical is not None:
        parts.append(f"{case.launches} launches, {'' if case.repeats_identical else 'NOT '}bit-identical")
    return ", ".join(parts)


def why(case: CaseResult) -> str:
    """The best one-line account of a case that did not pass."""
    findings = (finding.message for output in case.outputs.values() for finding in output.diagnosis)
    return next(findings, case.reason)


def change(change: Change) -> str:
    return f"{change.kind.replace('_', ' ')}: {change.id} on {target_of(change)}: {change.message}"


def standard(output: OutputResult) -> str:
    limits = pairs(
        {name: number(limit, 3 if output.standard == "auto" else 6) for name, limit in output.limits.items()}
    )
    return f"{output.standard} ({limits})" if limits else output.standard


def standards(case: CaseResult) -> str:
    """For a list of cases, so without the numbers of `auto`, which are each case's own."""
    named = ("auto" if output.standard == "auto" else standard(output) for output in case.outputs.values())
    return " and ".join(dict.fromkeys(named))


def wrong_count(output: OutputResult) -> str:
    """Or the reason, if the output failed as a whole: by its shape, say."""
    if not output.judged:
        return f"not judged: {output.reason}"
    if not output.passed and not output.mismatches:
        return output.reason
    nonfinite = f", {output.nonfinite_mismatches:,} of them NaN or infinite" * bool(output.nonfinite_mismatches)
    return f"{output.mismatches:,} of {output.elements:,} wrong{nonfinite}"


def remarks(output: OutputResult) -> dict[str, str]:
    """By label: how the limit arose, and which elements say less than they seem to."""
    counts = {
        "never written": output.unwritten,
        "not judged": output.unjudged,
        "NaN in the golden": output.expected_nan,
    }
    shares = (f"{count:,} ({_percent(count / output.elements)}) {what}" for what, count in counts.items() if count)
    found = {"limit": output.origin, "not traced": output.fallback, "elements": ", ".join(shares)}
    return {label: text for label, text in found.items() if text}


def stress(case: CaseResult) -> str:
    """The kind, and the bug that it looks for."""
    return f"{case.stress}, which looks for {KINDS[case.stress].cause}" if case.stress in KINDS else case.stress


def statistics(output: OutputResult) -> dict[str, str]:
    """By label; those that mean nothing for this output are left out."""
    return {
        label: number(value, 9 if name == "cosine" else 3)
        for name, label in STATISTICS.items()
        if (value := getattr(output, name)) is not None
    }


def alternatives(output: OutputResult) -> list[str]:
    """Which other tolerances would have passed."""
    said = []
    if output.vendor_passes is not None:
        said.append(f"--standard vendor would {'have passed' if output.vendor_passes else 'fail too'}")
    if output.passing_tolerance and output.passing_tolerance < float("inf"):
        said.append(f"the smallest rtol = atol that passes is {_rounded_up(output.passing_tolerance)}")
    return said


def mismatch_cells(mismatch: Mismatch) -> list[str]:
    """Under `MISMATCH_COLUMNS`, with enough digits to tell expected from actual."""
    pair = (mismatch.expected, mismatch.actual)
    digits = next((n for n in range(5, 18) if number(pair[0], n - 1) != number(pair[1], n - 1)), 17)
    return [
        str(list(mismatch.index)),
        *(number(value, digits) for value in pair),
        number(mismatch.error),
        number(mismatch.limit),
    ]


def mismatch_lists(output: OutputResult) -> dict[str, list[Mismatch]]:
    """By title. One list does where the first are also the worst."""
    if {each.index for each in output.worst_mismatches} == {each.index for each in output.first_mismatches}:
        return {"first and worst": output.worst_mismatches} if output.worst_mismatches else {}
    lists = {"first": output.first_mismatches, "worst": output.worst_mismatches}
    return {title: mismatches for title, mismatches in lists.items() if mismatches}


def _rounded_up(value: float) -> str:
    """So that the figure shown does pass."""
    shown = f"{value:.2e}"
    return number(float(shown) if float(shown) >= value else float(shown) + 10.0 ** (int(shown.split("e")[1]) - 2))


def _percent(part: float) -> str:
    return ">99%" if 0.99 < part < 1 else share(part)
