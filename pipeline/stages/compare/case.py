"""Judge one launch of one case."""

from pipeline.core.judges import Elementwise, TopK
from pipeline.core.records import GoldenCase
from pipeline.core.results import Finding, OutputResult
from pipeline.stages.compare.elementwise import ValueJudge
from pipeline.stages.compare.judge import Launch, OutputJudge, Outputs, blank_result
from pipeline.stages.compare.rules import AS_STATED, Rules
from pipeline.stages.compare.topk.judges import IndexJudge, KeyedValueJudge


def judges(launch: Launch) -> list[OutputJudge]:
    """One for each output, as the golden file says."""

    def judge(name: str) -> OutputJudge:
        match launch.case.outputs[name].judge:
            case TopK():
                return IndexJudge(launch, name)
            case Elementwise(follows=str()):
                return KeyedValueJudge(launch, name)
        return ValueJudge(launch, name)

    return list(map(judge, launch.case.outputs))


def judge_case(
    case: GoldenCase, actual: Outputs, rules: Rules = AS_STATED, baseline: Outputs | None = None
) -> dict[str, OutputResult]:
    launch = Launch(case, actual, rules, baseline or {})
    return {judge.name: _misfit(judge) or judge.result() for judge in judges(launch)}


def all_pass(launch: Launch) -> bool:
    """Only the verdict, as cheaply as can be. For data that has been verified."""
    return all(not judge.misfit() and judge.passes() for judge in judges(launch))


def _misfit(judge: OutputJudge) -> OutputResult | None:
    if not (problem := judge.misfit()):
        return None
    output, tensor, findings = judge.output, judge.launch.actual.get(judge.name), []
    if tensor and tensor.shape != output.shape and sorted(tensor.shape) == sorted(output.shape):
        findings = [Finding(kind="transposed", message=f"{judge.name} has the right axes in another order")]
    standard = (judge.launch.rules.tolerance or output.tolerance).standard
    return blank_result(output, standard, passed=False, reason=problem, diagnosis=findings)
