"""An audit, for the terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from pipeline.core.notation import printable
from pipeline.stages.compare.audit import CaseAudit


def render_audit(audits: Sequence[CaseAudit]) -> str:
    lines = []
    for audit in audits:
        if not audit.sound:
            lines.append(printable(f"{audit.id} ({audit.op})"))
            for weakness in _weaknesses(audit):
                lines += textwrap.wrap(printable(weakness), 80, initial_indent="  ", subsequent_indent="    ")
    caught, missed = sum(len(audit.caught) for audit in audits), sum(len(audit.missed) for audit in audits)
    sound = sum(audit.sound for audit in audits)
    summary = (
        f"{sound:,} of {len(audits):,} cases are sound; {caught:,} of {caught + missed:,} planted faults are caught"
    )
    return "\n".join([*lines, "", summary] if lines else [summary])


def _weaknesses(audit: CaseAudit) -> Iterator[str]:
    if audit.error:
        yield f"not audited: {audit.error}"
    if audit.rejects_golden:
        yield "too strict: even the correctly rounded golden would fail"
    if audit.ignores_scores:
        yield "the result cannot depend on the scores: the first keys pass; use more keys than k, or ask for values"
    if audit.missed:
        yield f"would miss: {'; '.join(audit.missed)}"
