"""The status of one case on one chip."""

import math
import re
from dataclasses import dataclass, field, replace

from msgspec import structs

from pipeline.core.hooks import CompareHook, HookError, no_hook
from pipeline.core.records import GoldenCase, Outcome
from pipeline.core.results import OutputResult, Status
from pipeline.core.stress import KINDS
from pipeline.core.tolerance import Tolerance
from pipeline.stages.compare.case import Examined, all_pass, examine, judge_case, judges
from pipeline.stages.compare.judge import Launch, Outputs, blank_result
from pipeline.stages.compare.rules import AS_STATED, Rules
from pipeline.stages.compare.standards import NoBaseline
from pipeline.stages.compare.trivial import weakness
from pipeline.stages.compare.unwritten import held_to_writing

_STATISTICS = ("max_abs_error", "mean_abs_error", "max_rel_error", "mean_rel_error", "rmse", "max_ulp_error", "cosine")


@dataclass(frozen=True)
class Verdict:
    status: Status
    reason: str = ""
    outputs: dict[str, OutputResult] = field(default_factory=dict)


@dataclass(frozen=True)
class Judge:
    case: GoldenCase
    rules: Rules = AS_STATED
    baseline: Outputs = field(default_factory=dict)
    hook: CompareHook = no_hook

    def decide(self, outcome: Outcome | None) -> Verdict:
        verdict = self._with_dtypes_of(outcome)._decide(outcome)
        if not (kind := KINDS.get(self.case.stress)) or self.case.error is not None or not outcome:
            return verdict
        refused = verdict.status is Status.ERROR and outcome.cause == "refused" and not outcome.violations
        if refused and kind.group == "layout":
            return Verdict(Status.SKIPPED, f"the kernel refuses this layout: {outcome.reason}")
        if verdict.status is Status.INCONCLUSIVE:  # the user did not write this case, and cannot mend it
            return replace(verdict, status=Status.SKIPPED)
        if verdict.status is Status.FAIL or (verdict.status is Status.ERROR and outcome.cause in ("refused", "fault")):
            return replace(verdict, reason=f"{verdict.reason} (stress={self.case.stress}, usually {kind.cause})")
        return verdict

    def _with_dtypes_of(self, outcome: Outcome | None) -> "Judge":
        """Where two dtypes are right, the first launch chooses."""
        first, outputs = outcome.results[0] if outcome and outcome.results else {}, self.case.outputs
        chosen = {
            name: structs.replace(output, dtype=output.or_dtype)
            for name, output in outputs.items()
            if name in first and first[name].dtype is output.or_dtype
        }
        return replace(self, case=structs.replace(self.case, outputs=outputs | chosen)) if chosen else self

    def _decide(self, outcome: Outcome | None) -> Verdict:
        case = self.case
        if stale := case.stale or (outcome and outcome.stale):
            return Verdict(Status.STALE, stale)
        if case.error is not None:
            return Verdict(Status.ERROR, f"there is no golden: {case.error}")
        if outcome is None:
            return Verdict(Status.MISSING, "the outputs lack this case")
        if outcome.inputs_digest != case.inputs_digest():
            return Verdict(Status.STALE, "the outputs came from other inputs or params than the golden file's")
        if case.expect_error is not None and outcome.status != "skipped":
            return _refusal(case.expect_error, outcome)
        if outcome.status != "ran":
            return Verdict(Status(outcome.status), outcome.reason)
        if not case.outputs or not outcome.results:
            return Verdict(Status.ERROR, "there are no outputs to judge")
        try:
            return self._judged(outcome)
        except (NoBaseline, HookError) as error:
            return Verdict(Status.ERROR, str(error))

    def launch(self, actual: Outputs) -> Launch:
        return Launch(self.case, actual, self.rules, self.baseline)

    def accepts(self, actual: Outputs) -> bool:
        """For made-up outputs, once the golden has been verified."""
        if not self.case.compare_hook:
            return all_pass(self.launch(actual))
        return _passed(self._examine({name: tensor.load() for name, tensor in actual.items()}, explain=False).results)

    def accepts_fault(self, actual: Outputs) -> bool:
        """A hook that works on right outputs may well raise on wrong ones, which is no pass."""
        try:
            return self.accepts(actual)
        except HookError:
            return False

    def _judged(self, outcome: Outcome) -> Verdict:
        case, shown, wrong = self.case, Examined({}), 0
        for number, actual in enumerate(outcome.results):
            examined = self._examine(actual, explain=not wrong)
            if number == 0 or (not wrong and not _passed(examined.results)):
                shown = examined
            wrong += not _passed(examined.results)
        results = shown.results
        for name in outcome.unwritten.keys() & results.keys():
            mask = outcome.unwritten[name]
            results[name] = held_to_writing(results[name], case.outputs[name], mask, hooked=case.compare_hook)

        wrong_outputs: dict[str, list[str]] = {}  # by reason, since a hook may give one for all
        for name in (name for name, result in results.items() if not result.passed):
            wrong_outputs.setdefault(results[name].reason, []).append(name)
        reasons = [*outcome.violations, *(f"{', '.join(names)}: {why}" for why, names in wrong_outputs.items())]
        # The reason of a run says that one launch left two results: in its buffers, and in what it returned.
        varied = len(outcome.results) > (2 if outcome.reason else 1)
        reasons += [outcome.reason] if wrong and outcome.reason else []
        if varied and (wrong or case.deterministic):
            which = f"{wrong} wrong" if wrong else "though the case is declared deterministic"
            reasons.append(f"{outcome.launches} launches gave {len(outcome.results)} different results, {which}")
        if reasons:
            return Verdict(Status.FAIL, "; ".join(reasons), results)
        if case.deterministic and outcome.launches < 2:
            return Verdict(Status.INCONCLUSIVE, "one launch cannot show that the kernel is deterministic", results)
        if case.same_bits_as:  # it is there for its bits, however weak one row's values may be
            return Verdict(Status.PASS, outputs=results)
        if weak := weakness(self.launch(outcome.results[0]), results, self.accepts_fault, decisive=shown.decisive):
            return Verdict(Status.INCONCLUSIVE, weak, results)
        return Verdict(Status.PASS, outputs=results)

    def _examine(self, actual: Outputs, *, explain: bool) -> Examined:
        launch = Launch(self.case, actual, self.rules if explain else replace(self.rules, explain=False), self.baseline)
        # A hook never gets to excuse a wrong shape or dtype.
        if not self.case.compare_hook or any(judge.misfit() for judge in judges(launch)):
            return examine(launch)
        hooked = self.hook(self.case, dict(actual))
        if not hooked.verdicts:
            return Examined(judge_case(hooked.case, hooked.actual, launch.rules, self.baseline))
        results = judge_case(hooked.case, hooked.actual, Rules(tolerance=Tolerance(), explain=False))
        for name, (passed, why) in hooked.verdicts.items():
            results[name] = blank_result(
                hooked.case.outputs[name],
                "plugin",
                passed=passed,
                reason="" if passed else why or "the plugin's compare hook rejects it",
                tolerance_used=None if passed else math.inf,
                **{statistic: getattr(results[name], statistic) for statistic in _STATISTICS},
            )
        return Examined(results)


def _refusal(pattern: str, outcome: Outcome) -> Verdict:
    if outcome.status == "ran":
        return Verdict(Status.FAIL, "the kernel must refuse these inputs, but it ran")
    if outcome.cause != "refused":
        return Verdict(Status.ERROR, f"the kernel must refuse these inputs, and this is no refusal: {outcome.reason}")
    try:
        matches = re.search(pattern, outcome.reason)
    except re.error as error:
        return Verdict(Status.ERROR, f"expect_error is not a regular expression: {error}")
    if not matches:
        return Verdict(Status.FAIL, f"the kernel refused, but not with {pattern!r}: {outcome.reason}")
    if outcome.violations:
        return Verdict(Status.FAIL, "; ".join(outcome.violations))
    return Verdict(Status.PASS, f"refused, as expected: {outcome.reason}")


def _passed(results: dict[str, OutputResult]) -> bool:
    return all(result.passed for result in results.values())
