"""A verdict on one case in memory, and the error that tells of a bad one."""

import os
import shlex
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import gettempdir, mkdtemp

from msgspec import structs

from pipeline.core.errors import GoldenError
from pipeline.core.provenance import provenance
from pipeline.core.records import GoldenCase, Outcome
from pipeline.core.results import CaseResult
from pipeline.core.tensors import flatten
from pipeline.report.columns import wrap
from pipeline.report.detail import describe
from pipeline.report.frames import own_frames
from pipeline.stages.compare.stage import case_result
from pipeline.stages.compare.verdict import Judge
from pipeline.testing.origin import Origin, provenance_of


def judged(case: GoldenCase, outcome: Outcome, origin: Origin) -> CaseResult:
    return case_result(case, outcome, Judge(case).decide(outcome), origin.backend, origin.chip)


def failure(result: CaseResult, case: GoldenCase, outcome: Outcome, origin: Origin) -> AssertionError:
    """It names files that hold the case, since a test's random inputs may never come again."""
    # The reason names every wrong output, and what the kind of stress looks for.
    first = dict(islice(((name, each) for name, each in result.outputs.items() if not each.passed), 1))
    shown = structs.replace(result, outputs=first, stress="", kernel="", kernel_ms=None, repeats_identical=None, log="")
    lines = [f"{result.status.name}  {result.id} on {result.chip}", *describe(shown)]
    facts = [
        *(("your code", frame) for frame in own_frames(result.log)[:3]),
        *(("hint", hint) for hint in _hints(case, outcome)),
    ]
    lines += [line for label, text in facts for line in wrap(text, f"  {label:11}", " " * 13)]
    try:
        lines += ["  report", f"    {_saved(case, outcome, origin)}"]
    except (OSError, GoldenError) as error:
        lines.append(f"  the case could not be saved: {error}")
    return AssertionError("\n".join(lines))


def _hints(case: GoldenCase, outcome: Outcome) -> Iterator[str]:
    """A plain function declares no contract, so say what was taken for it."""
    if written := ", ".join(name for name in case.call["in_place"] if _is_as_given(name, case, outcome)):
        yield f"the kernel left {written} as it was; if it need not write there, let the reference work on a clone"
    retyped = [
        name
        for name, output in case.outputs.items()
        if any(name in each and each[name].dtype not in (output.dtype, output.or_dtype) for each in outcome.results)
    ]
    if retyped:
        yield f"the reference decides the dtype of {', '.join(retyped)}: end it with a cast if it should be another"
    if outcome.violations and not any(output.overwrites for output in case.outputs.values()):
        yield "a kernel that is meant to overwrite an input needs in_place=NAME"
    if case.stress:
        yield f"if such inputs are outside the contract, pass no_stress={case.stress!r}"


def _is_as_given(name: str, case: GoldenCase, outcome: Outcome) -> bool:
    given = flatten(case.inputs)[name].bits().tobytes()
    return any(name in each and each[name].bits().tobytes() == given for each in outcome.results)


def _saved(case: GoldenCase, outcome: Outcome, origin: Origin) -> str:
    from pipeline.store import GOLDEN, OUTPUTS, Writer
    from pipeline.store.cases import copy

    (parent := Path(os.environ.get("GOLDEN_FAILURES") or gettempdir())).mkdir(parents=True, exist_ok=True)
    folder = Path(mkdtemp(prefix="golden-", dir=parent))
    golden, outputs = folder / "golden.h5", folder / "outputs.h5"
    with Writer(golden, GOLDEN) as goldens, Writer(outputs, OUTPUTS) as outcomes:
        copy(goldens, provenance(), [case])
        copy(outcomes, provenance_of([origin], {}), [outcome])
        goldens.commit()
        outcomes.commit()
    allow = ["--allow-backend", origin.backend] * (origin.backend != "ascend")
    return shlex.join(["golden", "compare", str(golden), str(outputs), *allow, "--html", str(folder / "report.html")])
