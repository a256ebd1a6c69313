"""An audit, for the terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from pipeline.core.notation import listed, printable
from pipeline.stages.compare.audit import CaseAudit


def render_audit(audits: Sequence[CaseAudit]) -> str:
    lines = []
    for audit in audits:
        lines += _section(f"{audit.id} ({audit.op})", _weaknesses(audit))
    lines += _section("To test harder", _advice(audits))
    caught, missed = sum(len(audit.caught) for audit in audits), sum(len(audit.missed) for audit in audits)
    sound = sum(audit.sound for audit in audits)
    summary = (
        f"{sound:,} of {len(audits):,} cases are sound; {caught:,} of {caught + missed:,} planted faults are caught"
    )
    return "\n".join([*lines, "", summary] if lines else [summary])


def _section(title: str, items: Iterator[str]) -> list[str]:
    wrapped = (textwrap.wrap(printable(item), 80, initial_indent="  ", subsequent_indent="    ") for item in items)
    lines = [line for item in wrapped for line in item]
    return lines and [printable(title), *lines]


def _advice(audits: Sequence[CaseAudit]) -> Iterator[str]:
    if loose := [audit for audit in audits if audit.stricter]:
        faults = dict.fromkeys(fault.rpartition(": ")[2] for audit in loose for fault in audit.stricter)
        yield (
            f"If the kernel works in float32, a stricter `precision` (fused or once) would probably catch more in "
            f"{listed([audit.id for audit in loose])}: {'; '.join(faults)}"
        )
    operators = {audit.op: audit.gaps for audit in audits}
    lacking: dict[str, list[str]] = {}
    for op, gaps in operators.items():
        said = [f"No case has {shape}" for shape in gaps.shapes]
        said += [f"No case has the stress {', '.join(gaps.stress)}"] * bool(gaps.stress)
        said += ["No tensor reaches 2^31 elements, where 32-bit offsets fail (see `stress: [huge]`)"] * gaps.huge
        for text in said:
            lacking.setdefault(text, []).append(op)
    for text, ops in sorted(lacking.items()):
        yield f"{text}: {'all operators' if len(ops) == len(operators) > 1 else ', '.join(ops)}"


def _weaknesses(audit: CaseAudit) -> Iterator[str]:
    if audit.error:
        yield f"not audited: {audit.error}"
    if audit.rejects_golden:
        yield "too strict: even the correctly rounded golden would fail"
    if audit.ignores_scores:
        yield "the result cannot depend on the scores: the first keys pass; use more keys than k, or ask for values"
    if audit.missed:
        yield f"would miss: {'; '.join(audit.missed)}"
