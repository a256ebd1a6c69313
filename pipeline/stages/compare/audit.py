"""Check the checks: plant faults in a golden, and see which its tolerance would let through."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import Struct, structs

from pipeline.core.dtypes import FLOAT32
from pipeline.core.errors import GoldenError
from pipeline.core.hooks import HookError
from pipeline.core.judges import Elementwise, Output
from pipeline.core.parallel import ranges
from pipeline.core.results import Comparison, Status
from pipeline.core.tensors import Tensor
from pipeline.stages.compare.case import judges
from pipeline.stages.compare.coverage import Gaps
from pipeline.stages.compare.faults import ROUNDING_FAULTS, right_values
from pipeline.stages.compare.judge import Outputs
from pipeline.stages.compare.pairs import PIECE_ELEMENTS
from pipeline.stages.compare.planted import Values, planted, undefined, zeros
from pipeline.stages.compare.standards import NoBaseline
from pipeline.stages.compare.trivial import idle_results, is_mostly_blind
from pipeline.stages.compare.verdict import Judge

_FLOAT32_WORK = 64 * FLOAT32.roundoff


class CaseAudit(Struct, frozen=True, kw_only=True):
    id: str
    op: str
    caught: list[str] = []  # faults, as "output: fault"; only those that change the output are planted
    missed: list[str] = []
    stricter: list[str] = []  # those that pass now, and that a stricter `precision` would probably catch
    gaps: Gaps = Gaps()  # of all audited cases of this operator together
    rejects_golden: bool = False  # even the correctly rounded golden would fail
    ignores_scores: bool = False  # a top-k whose verdict cannot depend on the scores
    error: str | None = None  # why the case could not be audited

    @property
    def sound(self) -> bool:
        return not (self.missed or self.rejects_golden or self.ignores_scores or self.error)


def audit_case(judge: Judge) -> CaseAudit:
    case = judge.case
    if case.error is not None:
        return CaseAudit(id=case.id, op=case.op, error=f"there is no golden: {case.error}")
    if case.expect_error is not None:
        return CaseAudit(id=case.id, op=case.op, caught=["no refusal"])
    if not any(output.expected for output in case.outputs.values()):
        return CaseAudit(id=case.id, op=case.op, error="no output has a golden")
    for tensor in case.tensors().values():
        tensor.data.verify()
    if is_mostly_blind(case):
        return CaseAudit(id=case.id, op=case.op, error="nearly all of the golden is NaN or cannot be judged")
    saturate = (judge.rules.overflow or case.overflow) == "saturate"

    def stored(output: Output, values: Values) -> Tensor:
        return planted(output, values, saturate=saturate and output.dtype.inexact)

    right = {name: stored(out, right_values(out.expected)) for name, out in case.outputs.items() if out.expected}
    filled = [each for each in judges(judge.launch(right)) if each.name in right and right[each.name].size]
    rounding = {f"{name}: {fault}" for name in right for fault in ROUNDING_FAULTS}

    def wrong_results() -> Iterator[tuple[str, Outputs]]:
        yield from idle_results(judge.launch(right))
        for each in filled:
            name, output = each.name, each.output
            tensors = {fault: stored(output, values) for fault, values in each.faults()}
            # With several outputs, a kernel can forget just one.
            for fault, tensor in (tensors | ({"all zeros": zeros(output)} if len(right) > 1 else {})).items():
                if _differ(tensor, right[name], undefined(output)):
                    yield f"{name}: {fault}", right | {name: tensor}

    try:
        with np.errstate(all="ignore"):
            if not judge.accepts(right):
                return CaseAudit(id=case.id, op=case.op, rejects_golden=True)
            passing, stricter, strict = {}, [], _stricter(judge)
            for fault, result in wrong_results():
                passing[fault] = judge.accepts_fault(result)
                stricter += [fault] if passing[fault] and strict and not strict.accepts_fault(result) else []
            blind = {each.name: stored(each.output, values) for each in filled if (values := each.blind())}
            ignores_scores = bool(blind) and judge.accepts(right | blind)
    except (NoBaseline, HookError) as error:
        return CaseAudit(id=case.id, op=case.op, error=str(error))
    caught = [fault for fault, passes in passing.items() if not passes]
    if case.stress or case.same_bits_as:  # it is there for one kind of bug, and its own case answers for the rest
        return CaseAudit(id=case.id, op=case.op, caught=caught)
    return CaseAudit(
        id=case.id,
        op=case.op,
        caught=caught,
        # Coarser rounding is no fault where the case's precision allows it.
        missed=[fault for fault, passes in passing.items() if passes and not (fault in stricter and fault in rounding)],
        stricter=stricter,
        ignores_scores=ignores_scores,
    )


def _stricter(judge: Judge) -> Judge | None:
    """The case as if it were traced for work in float32, with room for long sums. An estimate: only `gen` can trace."""

    def narrowed(output: Output) -> Output:
        if not isinstance(output.judge, Elementwise) or not output.judge.bound.traced:
            return output
        bound = output.judge.bound
        if bound.roundoff <= _FLOAT32_WORK or not (bound.relative or bound.factors):
            return output
        scale = _FLOAT32_WORK / bound.roundoff
        factor = Tensor.from_values(np.full((1,) * len(output.shape), scale), "float32")
        factors = (*bound.factors, factor) if bound.factors else ()
        bound = structs.replace(bound, relative=bound.relative * scale, factors=factors, roundoff=0.0)
        return structs.replace(output, judge=structs.replace(output.judge, bound=bound))

    outputs = {name: narrowed(output) for name, output in judge.case.outputs.items()}
    if judge.case.precision == "once" or all(outputs[name] is output for name, output in judge.case.outputs.items()):
        return None
    return replace(judge, case=structs.replace(judge.case, outputs=outputs))


def with_faulty(audits: Sequence[CaseAudit], name: str, comparison: Comparison) -> list[CaseAudit]:
    """Add the results of a kernel that is known to be wrong. It is missed only if no case at all catches it."""
    caught, passed = ({case.id for case in comparison.cases if case.status is s} for s in (Status.FAIL, Status.PASS))
    if not caught and not passed:
        raise GoldenError(f"{name} gave no result to judge: {comparison.cases[0].reason}")
    fault = f"the faulty {name}"
    return [
        structs.replace(
            audit,
            caught=audit.caught + [fault] * (audit.id in caught),
            missed=audit.missed + [fault] * (audit.id in passed and not caught),
        )
        for audit in audits
    ]


def _differ(first: Tensor, second: Tensor, free: Values | None) -> bool:
    """In value, where that matters: a flipped sign of 0 or NaN is no fault."""
    ours, theirs = right_values(first), right_values(second)
    for piece in ranges(first.size, PIECE_ELEMENTS):
        due = ~free(*piece) if free else slice(None)
        if not np.array_equal(ours(*piece)[due], theirs(*piece)[due], equal_nan=first.dtype.inexact):
            return True
    return False
