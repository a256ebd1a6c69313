"""Judge one launch of one case."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from msgspec import structs

from pipeline.core.boxes import index_of
from pipeline.core.judges import Elementwise, Output, TopK
from pipeline.core.records import GoldenCase
from pipeline.core.results import Finding, Mismatch, OutputResult, as_number
from pipeline.core.tensors import Tensor
from pipeline.core.tolerance import Tolerance
from pipeline.stages.compare.blank import blank_result
from pipeline.stages.compare.block import Policy
from pipeline.stages.compare.pairs import InOrder, Pairs
from pipeline.stages.compare.rules import AS_STATED, Rules
from pipeline.stages.compare.scan import Scan
from pipeline.stages.compare.standards import Cosine, ThreeWay
from pipeline.stages.compare.tables import standard_for
from pipeline.stages.compare.tally import Element, Tally
from pipeline.stages.compare.topk.indices import indices_pass, judge_indices
from pipeline.stages.compare.topk.picks import ByKey, Ranking

Outputs = Mapping[str, Tensor]


class NoBaseline(Exception):
    """A three-way standard has nothing to compare with."""


def judge_case(
    case: GoldenCase, actual: Outputs, rules: Rules = AS_STATED, baseline: Outputs | None = None
) -> dict[str, OutputResult]:
    launch = Launch(case, actual, rules, baseline or {})
    return {name: launch.judge(name) for name in case.outputs}


@dataclass(frozen=True)
class Launch:
    case: GoldenCase
    actual: Outputs
    rules: Rules = AS_STATED
    baseline: Outputs = field(default_factory=dict)

    def judge(self, name: str) -> OutputResult:
        output = self.case.outputs[name]
        if problem := self.misfit(name):
            return self._misfit_result(name, problem)
        if isinstance(output.judge, TopK):
            return judge_indices(Ranking(output, self.actual[name]), explain=self.rules.explain)
        scan = self._scan(name)
        tally = scan.tally()
        result = _result(scan, tally)
        if result.passed or not self.rules.explain:
            return result
        from pipeline.stages.compare.diagnosis import explain

        before = self.case.tensors().get(f"inputs/{output.overwrites}")
        result = explain(name, result, scan, tally, before)
        if scan.standard.name == "auto" and output.vendor:
            vendor = replace(self, rules=replace(self.rules, tolerance=Tolerance("vendor")))
            result = structs.replace(result, vendor_passes=vendor.passes(name))
        return result

    def passes(self, name: str) -> bool:
        """Only the verdict, as cheaply as can be. For data that has been verified."""
        if self.misfit(name):
            return False
        if isinstance(self.case.outputs[name].judge, TopK):
            return indices_pass(Ranking(self.case.outputs[name], self.actual[name]))
        return self._scan(name).passes()

    def all_pass(self) -> bool:
        return all(map(self.passes, self.case.outputs))

    def misfit(self, name: str) -> str:
        """What keeps an output's values from being compared at all."""
        output, tensor = self.case.outputs[name], self.actual.get(name)
        if tensor is None:
            return "the kernel gave no such output"
        differences = [
            f"{what} is {given}, expected {wanted}"
            for what, given, wanted in (
                ("shape", list(tensor.shape), list(output.shape)),
                ("dtype", tensor.dtype, output.dtype),
            )
            if given != wanted
        ]
        if not differences and (indices := _indices_of(output)) and self.misfit(indices):
            return f"cannot be matched to its keys, since {indices} is misshapen"
        return "; ".join(differences)

    def _misfit_result(self, name: str, problem: str) -> OutputResult:
        output, tensor = self.case.outputs[name], self.actual.get(name)
        findings = []
        if tensor and tensor.shape != output.shape and sorted(tensor.shape) == sorted(output.shape):
            findings = [Finding(kind="transposed", message=f"{name} has the right axes in another order")]
        standard = (self.rules.tolerance or output.tolerance).standard
        return blank_result(output, standard, passed=False, reason=problem, diagnosis=findings)

    def _pairs(self, name: str) -> Pairs:
        output = self.case.outputs[name]
        if indices := _indices_of(output):
            return ByKey(output, self.actual[name], Ranking(self.case.outputs[indices], self.actual[indices]))
        return InOrder(output, self.actual[name])

    def _scan(self, name: str) -> Scan:
        case, rules, output = self.case, self.rules, self.case.outputs[name]
        standard = standard_for(rules.tolerance or output.tolerance, output, case.accumulator)
        policy = Policy(
            saturate=(rules.overflow or case.overflow) == "saturate",
            flush=(rules.subnormals or case.subnormals) == "flush",
            round_golden=standard.rounds_golden,
            any_nonfinite=standard.any_nonfinite,
        )
        if isinstance(standard, ThreeWay):
            other = Launch(case, self.baseline)
            if problem := other.misfit(name):
                cause = f"its {name}: {problem}" if self.baseline else "there is none for this case"
                raise NoBaseline(f"standard {standard.name} needs a --baseline result, and {cause}")
            standard.baseline = standard.metrics(Scan(other._pairs(name), standard, policy).tally())
        return Scan(self._pairs(name), standard, policy)


def _indices_of(output: Output) -> str | None:
    return output.judge.follows if isinstance(output.judge, Elementwise) else None


def _result(scan: Scan, tally: Tally) -> OutputResult:
    output, standard, objection = scan.pairs.output, scan.standard, scan.objection(tally)
    floats, measured = output.dtype.inexact, tally.finite > 0

    def shown(elements: list[Element]) -> list[Mismatch]:
        return [
            Mismatch(
                index=index_of(element.position, output.shape),
                expected=as_number(element.expected),
                actual=as_number(element.actual),
                error=as_number(element.error),
                limit=as_number(element.limit) if math.isfinite(element.error) else "-",
            )
            for element in elements
            if element.ratio > 1
        ]

    limits = standard.numbers | {"saturate": 1.0} if scan.policy.saturate else standard.numbers
    limits = limits | {"flush_subnormals": 1.0} if scan.policy.flush else limits
    return blank_result(
        output,
        standard.name,
        passed=not objection,
        reason=objection,
        limits=limits,
        mismatches=tally.mismatches,
        nonfinite_mismatches=tally.nonfinite_mismatches,
        max_abs_error=tally.peak.error if measured else None,
        mean_abs_error=tally.abs_sum / tally.finite if measured else None,
        max_rel_error=tally.max_rel if tally.nonzero else None,
        mean_rel_error=tally.rel_sum / tally.nonzero if tally.nonzero else None,
        rmse=tally.rmse if measured else None,
        max_ulp_error=(tally.max_ulp if floats else float(tally.peak.error)) if measured else None,
        cosine=tally.cosine if measured else None,
        worst_index=index_of(tally.worst[0].position, output.shape) if tally.worst else None,
        tolerance_used=None if isinstance(standard, Cosine) or not tally.worst else tally.worst_ratio,
        first_mismatches=shown(tally.first),
        worst_mismatches=shown(tally.worst),
    )
