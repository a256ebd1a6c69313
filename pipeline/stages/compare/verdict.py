"""The status of one case on one chip."""

from dataclasses import dataclass, field, replace

from pipeline.core.hooks import CompareHook, HookError
from pipeline.core.records import GoldenCase, Outcome
from pipeline.core.results import OutputResult, Status
from pipeline.core.tolerance import Tolerance
from pipeline.stages.compare.case import all_pass, judge_case
from pipeline.stages.compare.judge import Launch, Outputs, blank_result
from pipeline.stages.compare.rules import Rules
from pipeline.stages.compare.standards import NoBaseline
from pipeline.stages.compare.trivial import idle_pass

_STATISTICS = ("max_abs_error", "mean_abs_error", "max_rel_error", "mean_rel_error", "rmse", "max_ulp_error", "cosine")


@dataclass(frozen=True)
class Verdict:
    status: Status
    reason: str = ""
    outputs: dict[str, OutputResult] = field(default_factory=dict)


@dataclass(frozen=True)
class Judge:
    case: GoldenCase
    rules: Rules
    baseline: Outputs
    hook: CompareHook

    def decide(self, outcome: Outcome | None) -> Verdict:
        if self.case.error is not None:
            return Verdict(Status.ERROR, f"there is no golden: {self.case.error}")
        if outcome is None:
            return Verdict(Status.MISSING, "the outputs lack this case")
        if outcome.inputs_digest != self.case.inputs_digest():
            return Verdict(Status.STALE, "the outputs came from other inputs or params than the golden file's")
        if outcome.status != "ran":
            return Verdict(Status(outcome.status), outcome.reason)
        if not self.case.outputs or not outcome.results:
            return Verdict(Status.ERROR, "there are no outputs to judge")
        try:
            return self._judged(outcome)
        except (NoBaseline, HookError) as error:
            return Verdict(Status.ERROR, str(error))

    def accepts(self, actual: Outputs) -> bool:
        """For made-up outputs, once the golden has been verified."""
        if not self.case.compare_hook:
            return all_pass(Launch(self.case, actual, self.rules, self.baseline))
        return _passed(self._launch({name: tensor.load() for name, tensor in actual.items()}, explain=False))

    def _judged(self, outcome: Outcome) -> Verdict:
        shown, wrong = {}, 0
        for number, actual in enumerate(outcome.results):
            results = self._launch(actual, explain=not wrong)
            if number == 0 or (not wrong and not _passed(results)):
                shown = results
            wrong += not _passed(results)

        reasons = [*outcome.violations, *(f"{name}: {out.reason}" for name, out in shown.items() if not out.passed)]
        if wrong and len(outcome.results) > 1:
            reasons.append(f"{outcome.launches} launches gave {len(outcome.results)} different results, {wrong} wrong")
        if reasons:
            return Verdict(Status.FAIL, "; ".join(reasons), shown)
        if idle := idle_pass(self.case, self.accepts):
            reason = f"the outputs match, but so would {idle}; use other inputs or tolerances, or `allow_trivial: true`"
            return Verdict(Status.INCONCLUSIVE, reason, shown)
        return Verdict(Status.PASS, outputs=shown)

    def _launch(self, actual: Outputs, *, explain: bool) -> dict[str, OutputResult]:
        case, rules = self.case, self.rules if explain else replace(self.rules, explain=False)
        # A hook never gets to excuse a wrong shape or dtype.
        if not case.compare_hook or any(map(Launch(case, actual).misfit, case.outputs)):
            return judge_case(case, actual, rules, self.baseline)
        hooked = self.hook(case, dict(actual))
        if not hooked.verdicts:
            return judge_case(hooked.case, hooked.actual, rules, self.baseline)
        measured = judge_case(hooked.case, hooked.actual, Rules(tolerance=Tolerance(), explain=False))
        return {
            name: blank_result(
                hooked.case.outputs[name],
                "plugin",
                passed=passed,
                reason="" if passed else why or "the plugin's compare hook rejects it",
                **{statistic: getattr(measured[name], statistic) for statistic in _STATISTICS},
            )
            for name, (passed, why) in hooked.verdicts.items()
        }


def _passed(results: dict[str, OutputResult]) -> bool:
    return all(result.passed for result in results.values())
