"""An audit, for the terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from pipeline.core.notation import listed, printable
from pipeline.stages.compare.audit import CaseAudit


def render_audit(audits: Sequence[CaseAudit]) -> str:
    lines = []
    for audit in audits:
        lines += _section(f"{audit.id} ({audit.op})", _weaknesses(audit))
    by_operator: dict[str, list[CaseAudit]] = {}
    for audit in audits:
        by_operator.setdefault(audit.op, []).append(audit)
    for op, its_audits in by_operator.items():
        lines += _section(f"To test {op} harder", _advice(its_audits))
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
    gaps, loose = audits[0].gaps, [audit for audit in audits if audit.stricter]
    if loose:
        faults = dict.fromkeys(fault for audit in loose for fault in audit.stricter)
        yield (
            f"if the kernel works in float32, a stricter `precision` (fused or once) would probably catch more in "
            f"{listed([audit.id for audit in loose])}: {'; '.join(faults)}"
        )
    if gaps.shapes:
        yield f"no case has {'; '.join(gaps.shapes)} (see `explore`)"
    if gaps.stress:
        yield f"no case has the stress {', '.join(gaps.stress)} (see `--stress`)"
    if gaps.huge:
        yield "no tensor reaches 2^31 elements, so 32-bit offsets would pass (see `stress: [huge]`)"


def _weaknesses(audit: CaseAudit) -> Iterator[str]:
    if audit.error:
        yield f"not audited: {audit.error}"
    if audit.rejects_golden:
        yield "too strict: even the correctly rounded golden would fail"
    if audit.ignores_scores:
        yield "the result cannot depend on the scores: the first keys pass; use more keys than k, or ask for values"
    if audit.missed:
        yield f"would miss: {'; '.join(audit.missed)}"
