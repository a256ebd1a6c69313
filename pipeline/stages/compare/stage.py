"""From a golden file and outputs files to one result."""

import shlex
import statistics
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.core.errors import GoldenError
from pipeline.core.hooks import CompareHook
from pipeline.core.judges import Unjudged
from pipeline.core.records import GoldenCase, Outcome
from pipeline.core.results import CaseResult, Comparison, FileInfo, Status
from pipeline.runtime.progress import progress
from pipeline.stages.compare.caveats import caveats, without_npu
from pipeline.stages.compare.groups import Group, Held
from pipeline.stages.compare.invariance import held_to_batch
from pipeline.stages.compare.judge import Outputs
from pipeline.stages.compare.rerun import rerun_of
from pipeline.stages.compare.rules import Rules
from pipeline.stages.compare.verdict import Judge, Verdict
from pipeline.store import Reader

# Where several files of one chip hold a case, the first of these stands: no run may hide another's failure.
_PRECEDENCE = (
    Status.FAIL,
    Status.ERROR,
    Status.STALE,
    Status.MISSING,
    Status.INCONCLUSIVE,
    Status.PASS,
    Status.SKIPPED,
)


@dataclass(frozen=True, kw_only=True)
class Stage:
    golden: Reader[GoldenCase]
    groups: Sequence[Group]
    rules: Rules
    baseline: Reader[Outcome] | None
    hook: CompareHook
    allow_skipped: bool

    def compare(self, cases: Collection[GoldenCase]) -> Comparison:
        """Each record is taken once and let go, so that a reader need not hold them all."""
        results: list[CaseResult] = []
        skipped: dict[str, bool] = {}  # on every chip; and whether it is a stress case
        with progress("compare", len(cases)) as advance:
            for case in cases:
                require_goldens(self.golden, [case])
                on_chips = [self._on_chip(case, group) for group in self.groups]
                results += on_chips
                if all(result.status is Status.SKIPPED for result in on_chips):
                    skipped[case.id] = bool(case.stress)
                advance()
        # A kind of stress that does not apply is no gap, if anything else ran.
        untested = [name for name, stress in skipped.items() if not stress or len(skipped) == len(cases)]
        return Comparison(
            cases=results,
            golden=_info(self.golden),
            files=[_info(file) for group in self.groups for file in group.files],
            skipped_everywhere=untested,
            problems=self._problems(results, untested, len(cases)),
            notes=[*self._notes(), *caveats(results), *self._replay_note(results)],
        )

    def _on_chip(self, case: GoldenCase, group: Group) -> CaseResult:
        judge = Judge(case, self.rules, baseline_of(case, self.baseline), self.hook)
        candidates: Sequence[Held | None] = group.outcomes(case.id) or [None]
        verdicts = [(self._verdict(judge, held and held[1], group), held) for held in candidates]
        verdict, held = min(verdicts, key=lambda pair: _PRECEDENCE.index(pair[0].status))
        file, outcome = held[0] if held else next(iter(group.files), None), held[1] if held else None
        details = {"file": str(file.path)} if file and outcome else {}
        if file and verdict.status is not Status.SKIPPED:
            baseline_path = self.baseline.path if self.baseline else None
            details["rerun"] = rerun_of(case, outcome, self.golden.path, file, self.rules, baseline_path)
        return case_result(case, outcome, verdict, group.backend, group.chip, **details)

    def _verdict(self, judge: Judge, outcome: Outcome | None, group: Group) -> Verdict:
        verdict, same = judge.decide(outcome), judge.case.same_bits_as
        if not same or not outcome or verdict.status is not Status.PASS:
            return verdict
        whole = self.golden.cases.get(same.case)
        batch = next((each for _, each in group.outcomes(same.case) if whole and _is_of(each, whole)), None)
        return held_to_batch(verdict, judge.case, outcome, batch)

    def _problems(self, results: Sequence[CaseResult], skipped: Sequence[str], selected: int) -> list[str]:
        problems = []
        lacking = {(result.backend, result.chip) for result in results if result.status is Status.MISSING}
        for group in self.groups:
            if not group.files:
                problems.append(f"no outputs file is from the expected chip {group.chip}")
            elif (group.backend, group.chip) in lacking and (shards := group.missing_shards()):
                problems.append(f"the outputs from {group.chip} lack shard {', '.join(shards[:20])}")
        problems += [f"{outcome.id}: {outcome.stale}" for outcome in self._strays() if outcome.stale][:20]
        if skipped and not self.allow_skipped:
            problems.append(
                f"{len(skipped):,} of {selected:,} cases were skipped on every chip; --allow-skipped accepts that"
            )
        return problems

    def _replay_note(self, results: Sequence[CaseResult]) -> list[str]:
        files = {str(file.path): file for group in self.groups for file in group.files}
        for result in results:
            file = files.get(result.file) if result.status in (Status.FAIL, Status.ERROR) else None
            if not file or file.header.provenance.imported or self.golden.cases[result.id].test:
                continue
            if file.cases[result.id].after:
                return [
                    f"If a failure passes when it is rerun alone, add --replay {shlex.quote(result.file)} to its "
                    "`golden exec`: that launches the cases that ran before it too."
                ]
        return []

    def _strays(self) -> Iterator[Outcome]:
        """The outcomes of cases that the golden file lacks."""
        for file in (file for group in self.groups for file in group.files):
            yield from (file.cases[name] for name in file.cases if name not in self.golden.cases)

    def _notes(self) -> list[str]:
        notes = without_npu(group.backend for group in self.groups)
        if tolerance := self.rules.tolerance:
            stated = " ".join([tolerance.standard, *(f"{key}={value:g}" for key, value in tolerance.options.items())])
            notes.append(f"The command line's standard ({stated}) overrides the cases' own.")
        policies = {"overflow": self.rules.overflow, "subnormals": self.rules.subnormals}
        notes += [
            f"The command line sets {name} to {value} for all cases." for name, value in policies.items() if value
        ]
        if self.baseline:
            notes.append(f"The baseline is {self.baseline.path}, from {self.baseline.header.provenance.chip}.")
        if shard := self.golden.header.plan.shard:
            notes.append(f"The golden file is only shard {shard[0]}/{shard[1]} of its suite.")
        if extra := {outcome.id for outcome in self._strays()}:
            notes.append(f"{len(extra):,} case(s) in the outputs, such as {min(extra)!r}, are not in the golden file.")
        return notes


def baseline_of(case: GoldenCase, baseline: Reader[Outcome] | None) -> Outputs:
    """Its result for these very inputs, or nothing."""
    outcome = baseline.cases.get(case.id) if baseline else None
    return outcome.results[0] if outcome and outcome.results and _is_of(outcome, case) else {}


def _is_of(outcome: Outcome, case: GoldenCase) -> bool:
    return not outcome.stale and outcome.inputs_digest == case.inputs_digest()


def require_goldens(golden: Reader[GoldenCase], cases: Collection[GoldenCase]) -> None:
    outputs = (output for case in cases for output in case.outputs.values())
    if any(output.expected is None and not isinstance(output.judge, Unjudged) for output in outputs):
        raise GoldenError(f"{golden.path} holds inputs only; use the golden file that it was extracted from")


def _info(file: Reader[Any]) -> FileInfo:
    return FileInfo(path=str(file.path), provenance=file.header.provenance, shard=file.header.plan.shard)


def case_result(
    case: GoldenCase, outcome: Outcome | None, verdict: Verdict, backend: str, chip: str, **details: Any
) -> CaseResult:
    if outcome:
        details |= {
            "kernel": outcome.kernel,
            "device": outcome.device,
            "kernel_ms": statistics.median(outcome.times_ms) if outcome.times_ms else None,
            "launches": outcome.launches,
            "repeats_identical": len(outcome.results) == 1 if outcome.launches > 1 and outcome.results else None,
            "log": outcome.log,
            "device_log": outcome.device_log,
        }
    return CaseResult(
        id=case.id,
        op=case.op,
        status=verdict.status,
        reason=verdict.reason,
        backend=backend,
        chip=chip,
        outputs=verdict.outputs,
        description=case.description,
        tags=case.tags,
        stress=case.stress,
        params=case.params,
        **details,
    )
