"""Judge one launch of one case."""

import math
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from pipeline.core.judges import Elementwise, Output, TopK, Unjudged
from pipeline.core.records import GoldenCase
from pipeline.core.results import Finding, OutputResult
from pipeline.core.tolerance import CANN_BENCH
from pipeline.stages.compare.answers import settle
from pipeline.stages.compare.cann_bench import GatherJudge, as_scored
from pipeline.stages.compare.elementwise import ValueJudge
from pipeline.stages.compare.judge import Launch, NoJudge, OutputJudge, Outputs, blank_result
from pipeline.stages.compare.rules import AS_STATED, Rules
from pipeline.stages.compare.topk.judges import IndexJudge, KeyedValueJudge


class Examined(NamedTuple):
    results: dict[str, OutputResult]
    decisive: bool = False  # it is already plain that no constant would pass, 0 included


def judges(launch: Launch) -> list[OutputJudge]:
    """One for each output, as the golden file says."""

    def judge(name: str, output: Output) -> OutputJudge:
        match output.judge:
            case Unjudged(why=why):
                return NoJudge(launch, name, why)
            case TopK():
                return IndexJudge(launch, name)
            case Elementwise(follows=str()):
                return KeyedValueJudge(launch, name)
        if output.scoring and _scored(launch, output):
            if output.scoring.gather:
                return GatherJudge(launch, name)
            if not output.scoring.compared:
                return NoJudge(launch, name, "the task does not compare it")
        return ValueJudge(launch, name)

    return [judge(name, output) for name, output in launch.case.outputs.items()]


def judge_case(
    case: GoldenCase, actual: Outputs, rules: Rules = AS_STATED, baseline: Outputs | None = None
) -> dict[str, OutputResult]:
    return examine(Launch(case, actual, rules, baseline or {})).results


def examine(launch: Launch) -> Examined:
    settled, objections = _settled(launch)
    panel = judges(settled)
    results = {judge.name: _result(judge, objections.get(judge.name)) for judge in panel}
    return Examined(results, any(judge.decisive and not launch.case.outputs[judge.name].answers for judge in panel))


def all_pass(launch: Launch) -> bool:
    """Only the verdict, as cheaply as can be. For data that has been verified."""
    return all(not judge.misfit() and judge.passes() for judge in judges(_settled(launch)[0]))


def _scored(launch: Launch, output: Output) -> bool:
    return (launch.rules.tolerance or output.tolerance).standard == CANN_BENCH


def _settled(launch: Launch) -> tuple[Launch, dict[str, str]]:
    """With the right answer that is nearest to the kernel's as the golden."""
    outputs = launch.case.outputs
    if scored := {name: as_scored(output) for name, output in outputs.items() if _scored(launch, output)}:
        launch = replace(launch, case=structs.replace(launch.case, outputs=outputs | scored))
    if not any(output.answers for output in launch.case.outputs.values()):
        return launch, {}
    ours, theirs = settle(launch.case, launch.actual), settle(launch.case, launch.baseline)
    return Launch(ours.case, ours.actual, launch.rules, theirs.actual, theirs.case, ours.unjudged), ours.objections


def _result(judge: OutputJudge, objection: str | None) -> OutputResult:
    result = _misfit(judge) or judge.result()
    if result.passed:
        return result
    # Whatever the cause, a failure never reads as within the tolerance.
    used = result.tolerance_used if (result.tolerance_used or 0) > 1 else math.inf
    return structs.replace(result, tolerance_used=used, reason="; ".join(filter(None, (result.reason, objection))))


def _misfit(judge: OutputJudge) -> OutputResult | None:
    if not (problem := judge.misfit()):
        return None
    output, tensor, findings = judge.output, judge.launch.actual.get(judge.name), []
    if tensor and tensor.shape != output.shape and sorted(tensor.shape) == sorted(output.shape):
        findings = [Finding(kind="transposed", message=f"{judge.name} has the right axes in another order")]
    standard = (judge.launch.rules.tolerance or output.tolerance).standard
    return blank_result(output, standard, passed=False, reason=problem, diagnosis=findings)
