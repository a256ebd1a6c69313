"""`golden audit`."""

from contextlib import ExitStack
from pathlib import Path

from pipeline.api.compare import plugin_hook
from pipeline.api.paths import Paths, as_paths
from pipeline.core.records import Overflow, Subnormals
from pipeline.core.selection import EVERYTHING, Selection
from pipeline.runtime.progress import progress
from pipeline.stages.compare.audit import CaseAudit, audit_case
from pipeline.stages.compare.rules import stated_rules
from pipeline.stages.compare.stage import baseline_of, require_goldens
from pipeline.stages.compare.verdict import Judge
from pipeline.store import GOLDEN, OUTPUTS, Reader


def audit(
    golden: str | Path,
    *,
    standard: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    share: float | None = None,
    overflow: Overflow | None = None,
    subnormals: Subnormals | None = None,
    baseline: str | Path | None = None,
    select: Selection = EVERYTHING,
    plugins: Paths = (),
) -> list[CaseAudit]:
    """Plant faults in each golden and find those that `compare`, with the same options, would pass."""
    rules = stated_rules(
        standard, rtol=rtol, atol=atol, share=share, overflow=overflow, subnormals=subnormals, baseline=baseline
    )
    with ExitStack() as opened:
        goldens = opened.enter_context(Reader(golden, GOLDEN))
        cases = select.apply(list(goldens.cases.values()))
        require_goldens(goldens, cases)
        baselines = opened.enter_context(Reader(baseline, OUTPUTS)) if baseline else None
        hook, advance = plugin_hook(as_paths(plugins), opened), opened.enter_context(progress("audit", len(cases)))
        audits = []
        for case in cases:
            audits.append(audit_case(Judge(case, rules, baseline_of(case, baselines), hook)))
            advance()
        return audits
