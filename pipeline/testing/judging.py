"""A verdict on one case in memory, and the error that tells of a bad one."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from tempfile import mkdtemp

from msgspec import structs

from pipeline.core.errors import GoldenError
from pipeline.core.provenance import provenance
from pipeline.core.records import GoldenCase, Outcome
from pipeline.core.results import CaseResult
from pipeline.report.detail import describe
from pipeline.stages.compare.stage import case_result
from pipeline.stages.compare.verdict import Judge
from pipeline.testing.origin import Origin, provenance_of


def judged(case: GoldenCase, outcome: Outcome, origin: Origin) -> CaseResult:
    return case_result(case, outcome, Judge(case).decide(outcome), origin.backend, origin.chip)


def failure(result: CaseResult, case: GoldenCase, outcome: Outcome, origin: Origin) -> AssertionError:
    """It names files that hold the case, since a test's random inputs may never come again."""
    lines = [f"{result.status.name}  {result.id} on {result.chip}", *describe(structs.replace(result, rerun=""))]
    lines += [f"  {'hint':11}{hint}" for hint in _hints(case, outcome)]
    try:
        lines += ["  report", f"    {_saved(case, outcome, origin)}"]
    except (OSError, GoldenError) as error:
        lines.append(f"  the case could not be saved: {error}")
    return AssertionError("\n".join(lines))


def _hints(case: GoldenCase, outcome: Outcome) -> Iterator[str]:
    """A plain function declares no contract, so say what was taken for it."""
    for name, output in case.outputs.items():
        if output.overwrites:
            yield f"the reference writes {name} in place, so the kernel must too"
        if any(name in result and result[name].dtype is not output.dtype for result in outcome.results):
            yield f"the reference decides the dtype of {name}: end it with a cast if it should be another"
    if outcome.violations and not any(output.overwrites for output in case.outputs.values()):
        yield "a kernel that is meant to overwrite an input needs in_place=NAME"
    if case.stress:
        yield f"if such inputs are outside the contract, pass no_stress={case.stress!r}"


def _saved(case: GoldenCase, outcome: Outcome, origin: Origin) -> str:
    from pipeline.store import GOLDEN, OUTPUTS, Writer
    from pipeline.store.cases import copy

    folder = Path(mkdtemp(prefix="golden-", dir=os.environ.get("GOLDEN_FAILURES")))
    golden, outputs = folder / "golden.h5", folder / "outputs.h5"
    with Writer(golden, GOLDEN) as goldens, Writer(outputs, OUTPUTS) as outcomes:
        copy(goldens, provenance(), [case])
        copy(outcomes, provenance_of([origin], {}), [outcome])
        goldens.commit()
        outcomes.commit()
    allow = ["--allow-backend", origin.backend] * (origin.backend != "ascend")
    return shlex.join(["golden", "compare", str(golden), str(outputs), *allow, "--html", str(folder / "report.html")])
