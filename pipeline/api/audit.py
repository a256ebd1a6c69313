"""`golden audit`."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import structs

from pipeline.api.compare import compare
from pipeline.api.hooks import plugin_hook
from pipeline.api.paths import Paths, as_paths
from pipeline.core.chips import BACKENDS
from pipeline.core.records import Overflow, Subnormals
from pipeline.core.selection import EVERYTHING, Selection
from pipeline.runtime.progress import progress
from pipeline.stages.compare.audit import CaseAudit, audit_case, with_faulty
from pipeline.stages.compare.coverage import gaps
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
    faulty: Paths = (),
    backend: str = "cpu",
    select: Selection = EVERYTHING,
    plugins: Paths = (),
) -> list[CaseAudit]:
    """Plant faults in each golden and find those that `compare`, with the same options, would pass.

    `faulty` are the user's own: kernels files (.py), which are run on `backend`, or the outputs files of such kernels.
    """
    judging: dict[str, Any] = {"standard": standard, "rtol": rtol, "atol": atol, "share": share}
    judging |= {"overflow": overflow, "subnormals": subnormals, "baseline": baseline}
    rules = stated_rules(**judging)
    with ExitStack() as opened:
        goldens = opened.enter_context(Reader(golden, GOLDEN))
        cases = select.apply(list(goldens.cases.values()))
        require_goldens(goldens, cases)
        baselines = opened.enter_context(Reader(baseline, OUTPUTS)) if baseline else None
        hook, advance = plugin_hook(as_paths(plugins), opened), opened.enter_context(progress("audit", len(cases)))
        audits, lacking = [], gaps(cases, goldens.header.plan.left_out)
        for case in cases:
            audited = audit_case(Judge(case, rules, baseline_of(case, baselines), hook))
            audits.append(structs.replace(audited, gaps=lacking[case.op]))
            advance()
    for path in as_paths(faulty):
        with TemporaryDirectory() as folder:
            outputs = Path(folder, "outputs.h5") if path.suffix == ".py" else path
            if outputs is not path:
                from pipeline.api.exec import exec

                exec(golden, outputs, backend=backend, kernels=path, select=select, plugins=plugins)
            comparison = compare(golden, outputs, allow_backends=BACKENDS, select=select, plugins=plugins, **judging)
        audits = with_faulty(audits, str(path), comparison)
    return audits
