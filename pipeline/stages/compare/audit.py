"""Check the checks: plant faults in a golden, and see which its tolerance would let through."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pipeline.core.hooks import HookError
from pipeline.core.judges import Output
from pipeline.core.parallel import ranges
from pipeline.core.tensors import Tensor
from pipeline.stages.compare.case import judges
from pipeline.stages.compare.faults import right_values
from pipeline.stages.compare.judge import Outputs
from pipeline.stages.compare.pairs import PIECE_ELEMENTS
from pipeline.stages.compare.planted import Values, planted, zeros
from pipeline.stages.compare.standards import NoBaseline
from pipeline.stages.compare.trivial import idle_results
from pipeline.stages.compare.verdict import Judge


class CaseAudit(Struct, frozen=True, kw_only=True):
    id: str
    op: str
    caught: list[str] = []  # faults, as "output: fault"; only those that change the output are planted
    missed: list[str] = []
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
    for tensor in case.tensors().values():
        tensor.data.verify()
    saturate = (judge.rules.overflow or case.overflow) == "saturate"

    def stored(output: Output, values: Values) -> Tensor:
        return planted(output, values, saturate=saturate and output.dtype.inexact)

    right = {name: stored(out, right_values(out.expected)) for name, out in case.outputs.items() if out.expected}
    filled = [each for each in judges(judge.launch(right)) if each.name in right and right[each.name].size]

    def wrong_results() -> Iterator[tuple[str, Outputs]]:
        yield from idle_results(judge.launch(right))
        for each in filled:
            name, output = each.name, each.output
            tensors = {fault: stored(output, values) for fault, values in each.faults()}
            # With several outputs, a kernel can forget just one.
            for fault, tensor in (tensors | ({"all zeros": zeros(output)} if len(right) > 1 else {})).items():
                if _differ(tensor, right[name]):
                    yield f"{name}: {fault}", right | {name: tensor}

    try:
        with np.errstate(all="ignore"):
            if not judge.accepts(right):
                return CaseAudit(id=case.id, op=case.op, rejects_golden=True)
            passing = {fault: judge.accepts(result) for fault, result in wrong_results()}
            blind = {each.name: stored(each.output, values) for each in filled if (values := each.blind())}
            ignores_scores = bool(blind) and judge.accepts(right | blind)
    except (NoBaseline, HookError) as error:
        return CaseAudit(id=case.id, op=case.op, error=str(error))
    return CaseAudit(
        id=case.id,
        op=case.op,
        caught=[fault for fault, passes in passing.items() if not passes],
        missed=[fault for fault, passes in passing.items() if passes],
        ignores_scores=ignores_scores,
    )


def _differ(first: Tensor, second: Tensor) -> bool:
    """In value: a flipped sign of 0 or NaN is no fault."""
    ours, theirs = right_values(first), right_values(second)
    pieces = ranges(first.size, PIECE_ELEMENTS)
    return not all(np.array_equal(ours(*piece), theirs(*piece), equal_nan=first.dtype.inexact) for piece in pieces)
