"""Judge the same outputs by each tolerance, and count."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch

from pipeline.core.dtypes import Array, rounded
from pipeline.core.records import GoldenCase
from pipeline.core.results import OutputResult
from pipeline.core.tolerance import Tolerance
from pipeline.stages.compare.case import judge_case
from pipeline.stages.compare.rules import Rules
from scripts.tolerance_study.cases import Trial, make_trial
from scripts.tolerance_study.judging import passed, ratio
from scripts.tolerance_study.kernels import scores
from scripts.tolerance_study.runs import Fault, Outputs, faulty_runs, legal_runs

JUDGES = ("auto", "vendor", "assert_close", "mixed-a")
LEGAL, DECLARED = "legal", "faults under a declared accumulator"
_ASSERT_CLOSE = {"float16": (1e-3, 1e-5), "bfloat16": (1.6e-2, 1e-5), "float32": (1.3e-6, 1e-5), "int32": (0, 0)}


@dataclass
class Findings:
    """Counts by row of the table: `LEGAL`, `DECLARED` or a fault's name."""

    cases: int = 0
    runs: Counter[str] = field(default_factory=Counter)
    failed: Counter[tuple[str, str]] = field(default_factory=Counter)  # by row and judge
    diagnosable: Counter[str] = field(default_factory=Counter)
    diagnosed: Counter[str] = field(default_factory=Counter)
    worst_legal: float = 0.0  # error over limit, where rounding the output is not most of the limit
    hidden: int = 0  # missed faults that err no more than a right kernel does
    false_failures: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    missed_though_clear: list[str] = field(default_factory=list)  # at 8 times the worst legal ratio, or more
    misdiagnosed: list[str] = field(default_factory=list)


def run_study(seed: int, legal: int, *, longest: int = 32768, device: str = "cpu") -> Findings:
    """Go on until `legal` runs of right kernels have been judged."""
    findings = Findings()
    with np.errstate(all="ignore"):
        while findings.runs[LEGAL] < legal:
            _run_trial(make_trial(seed, findings.cases, longest), device, findings)
            findings.cases += 1
    return findings


def _run_trial(trial: Trial, device: str, findings: Findings) -> None:
    case, worst_legal = trial.case, 0.0
    answer_of = _answers(case)
    right_answers = [answer_of({name: output.expected for name, output in case.outputs.items()})]
    for name, outputs in legal_runs(case, device):
        results = _judge(case, outputs, LEGAL, findings)
        right_answers.append(answer_of(outputs))
        worst_legal = max(worst_legal, ratio(results))
        if not passed(results):
            findings.false_failures.append(f"{name}, ratio {ratio(results):.3g}: {trial}")
    if all(output.dtype.real.bits == 32 for output in case.outputs.values()):
        findings.worst_legal = max(findings.worst_legal, worst_legal)

    declared = case.accumulator != "float32"
    for fault, outputs in faulty_runs(case, np.random.default_rng([case.seed, findings.cases])):
        answer = answer_of(outputs)
        if any(all(map(np.array_equal, answer, right)) for right in right_answers) or (declared and not fault.counted):
            continue
        results = _judge(case, outputs, DECLARED if declared else fault.name, findings)
        if declared:
            continue
        if not passed(results):
            _check_diagnosis(trial, fault, outputs, findings)
        elif fault.counted:
            miss = f"{fault.name}, ratio {ratio(results):.3g}, legal {worst_legal:.3g}: {trial}"
            findings.missed.append(miss)
            findings.hidden += ratio(results) <= worst_legal
            if ratio(results) >= 8 * worst_legal and ratio(results) > 0:
                findings.missed_though_clear.append(miss)


def _judge(case: GoldenCase, outputs: Outputs, row: str, findings: Findings) -> dict[str, OutputResult]:
    results = {
        judge: judge_case(case, outputs, Rules(tolerance=Tolerance(judge), explain=False))
        for judge in JUDGES
        if judge != "assert_close"
    }
    findings.runs[row] += 1
    findings.failed.update((row, judge) for judge, result in results.items() if not passed(result))
    findings.failed[row, "assert_close"] += not _assert_close_passes(case, outputs)
    return results["auto"]


def _assert_close_passes(case: GoldenCase, outputs: Outputs) -> bool:
    expected = _comparable(case, {name: output.expected for name, output in case.outputs.items()})
    for output, actual, wanted in zip(case.outputs.values(), _comparable(case, outputs), expected, strict=True):
        # Its defaults for the output's dtype are spelt out, since the values arrive widened to float32.
        rtol, atol = _ASSERT_CLOSE[output.dtype.real.name]
        if not torch.isclose(torch.tensor(actual), torch.tensor(wanted), rtol=rtol, atol=atol).all():
            return False
    return True


def _comparable(case: GoldenCase, outputs: Outputs) -> list[Array]:
    """The values in the outputs' dtypes, with top-k rows in key order."""
    arrays = [rounded(outputs[name].values(), output.dtype) for name, output in case.outputs.items()]
    if "indices" not in outputs:
        return arrays
    order = np.argsort(arrays[0], axis=-1)
    return [np.take_along_axis(array, order, axis=-1) for array in arrays]


def _answers(case: GoldenCase) -> Callable[[Outputs], list[Array]]:
    """A function that gives equal arrays for the same answer. Keys whose scores tie exactly are the same answer."""
    if "indices" not in case.outputs:
        return partial(_comparable, case)
    exact = scores(case, lambda a, b: a.astype(np.float64) @ b)
    table = np.full((len(exact), max(case.params["k_lens"]) + 1), np.inf)  # for hidden keys
    table[:, -1] = -np.inf  # for padding
    for row, seen in zip(table, exact, strict=True):
        row[: len(seen)] = seen

    def answer(outputs: Outputs) -> list[Array]:
        indices, *values = (array.reshape(len(table), -1) for array in _comparable(case, outputs))
        repeats = (np.diff(indices) == 0).sum(axis=1)
        return [repeats, *map(np.sort, (np.take_along_axis(table, indices, axis=1), *values))]

    return answer


def _check_diagnosis(trial: Trial, fault: Fault, outputs: Outputs, findings: Findings) -> None:
    if not fault.kinds:
        return
    results = judge_case(trial.case, outputs)
    wanted = set(fault.kinds.split())
    if "indices" in results and not results["indices"].passed:
        wanted = {"topk"}
    elif fault.kinds == "topk" or (fault.kinds == "precision" and not any(map(_is_float, results.values()))):
        return  # only top-k values changed, or an integer result: no kind describes that
    if any(result.nonfinite_mismatches for result in results.values()):
        wanted.add("nonfinite")  # a float16 accumulator overflowed
    kinds = [finding.kind for result in results.values() for finding in result.diagnosis]
    findings.diagnosable[fault.name] += 1
    if wanted & set(kinds):
        findings.diagnosed[fault.name] += 1
    else:
        findings.misdiagnosed.append(f"{fault.name}, called {', '.join(kinds) or 'nothing'}: {trial}")


def _is_float(result: OutputResult) -> bool:
    return not result.dtype.startswith("int")
