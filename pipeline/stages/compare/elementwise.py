"""Judge an output value by value."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from msgspec import structs

from pipeline.core.boxes import index_of
from pipeline.core.judges import Output
from pipeline.core.results import Mismatch, OutputResult, as_number
from pipeline.core.tensors import Tensor, flatten
from pipeline.core.tolerance import Tolerance
from pipeline.stages.compare.auto import Auto
from pipeline.stages.compare.block import Policy
from pipeline.stages.compare.constant import Constant, nearest_constant
from pipeline.stages.compare.faults import value_faults
from pipeline.stages.compare.judge import Launch, OutputJudge, blank_result
from pipeline.stages.compare.pairs import InOrder, Pairs
from pipeline.stages.compare.planted import Values
from pipeline.stages.compare.scan import Scan
from pipeline.stages.compare.standards import NoBaseline, ThreeWay
from pipeline.stages.compare.stated import Stated
from pipeline.stages.compare.tables import standard_for
from pipeline.stages.compare.tally import Element, Tally


class ValueJudge(OutputJudge):
    def result(self) -> OutputResult:
        scan = self._scan()
        tally = scan.tally()
        result, self.decisive = _result(scan, tally), tally.decisive
        if result.passed or not self.launch.rules.explain:
            return result
        from pipeline.stages.compare.diagnosis import explain

        derived, showing = isinstance(scan.standard, Auto), scan.standard.for_showing(tally)
        if showing is not scan.standard:
            scan = replace(scan, standard=showing)
            tally = scan.tally()
            result = structs.replace(result, **_places(self.output, tally))
        result = explain(self.name, result, scan, tally, self._before())
        if derived and self.output.vendor:
            vendor = replace(self.launch, rules=replace(self.launch.rules, tolerance=Tolerance("vendor")))
            result = structs.replace(result, vendor_passes=type(self)(vendor, self.name).passes())
        return result

    def passes(self) -> bool:
        return self._scan().passes()

    def faults(self) -> Iterator[tuple[str, Values]]:
        return value_faults(self.output, self._before())

    def constant(self) -> Constant | None:
        found = nearest_constant(self._scan())
        self.decisive = found is None
        return found

    def pairs(self) -> Pairs:
        return InOrder(self.output, self.launch.actual[self.name])

    def _before(self) -> Tensor | None:
        """The input that this output overwrites."""
        return flatten(self.launch.case.inputs).get(self.output.overwrites or "")

    def _scan(self) -> Scan:
        case, rules, baseline = self.launch.case, self.launch.rules, self.launch.baseline
        standard = standard_for(rules.tolerance, self.output, case)
        policy = Policy(
            saturate=(rules.overflow or case.overflow) == "saturate",
            flush=(rules.subnormals or case.subnormals) == "flush",
            round_golden=standard.rounds_golden,
            any_nonfinite=standard.any_nonfinite,
            clamp=standard.clamps_infinities,
        )
        published = standard.published if isinstance(standard, Stated) else standard
        if isinstance(published, ThreeWay):
            other = type(self)(Launch(self.launch.baseline_case or case, baseline), self.name)
            if problem := other.misfit():
                cause = f"its {self.name}: {problem}" if baseline else "there is none for this case"
                raise NoBaseline(f"standard {standard.name} needs a --baseline result, and {cause}")
            published.set_baseline(Scan(other.pairs(), published, policy).tally())
        return Scan(self.pairs(), standard, policy, self.launch.unjudged.get(self.name, 0))


def _result(scan: Scan, tally: Tally) -> OutputResult:
    output, standard, objection = scan.pairs.output, scan.standard, scan.objection(tally)
    floats, measured = output.dtype.inexact, tally.finite > 0

    limits = standard.numbers | {"saturate": 1.0} if scan.policy.saturate else standard.numbers
    limits = limits | {"flush_subnormals": 1.0} if scan.policy.flush else limits
    return blank_result(
        output,
        standard.name,
        passed=not objection,
        reason=objection,
        limits=limits,
        origin=standard.bound.origin if isinstance(standard, Auto) else "",
        fallback=standard.bound.fallback if isinstance(standard, Auto) else "",
        unjudged=tally.unjudged,
        expected_nan=tally.expected_nan,
        nonfinite_mismatches=tally.nonfinite_mismatches,
        max_abs_error=tally.peak.error if measured else None,
        mean_abs_error=tally.abs_sum / tally.finite if measured else None,
        max_rel_error=tally.max_rel if tally.nonzero else None,
        mean_rel_error=tally.rel_sum / tally.nonzero if tally.nonzero else None,
        rmse=tally.rmse if measured else None,
        max_ulp_error=(tally.max_ulp if floats else float(tally.peak.error)) if measured else None,
        cosine=tally.cosine if measured else None,
        tolerance_used=standard.used(tally) if tally.elements else None,
        **_places(output, tally),
    )


def _places(output: Output, tally: Tally) -> dict[str, Any]:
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

    return {
        "mismatches": tally.mismatches,
        "worst_index": index_of(tally.worst_at, output.shape) if tally.elements else None,
        "first_mismatches": shown(tally.first),
        "worst_mismatches": shown(tally.worst),
    }
