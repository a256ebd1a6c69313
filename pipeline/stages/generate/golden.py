"""Compute one case, in memory."""

import traceback
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from pipeline.core.errors import GoldenError, unknown
from pipeline.core.judges import Output
from pipeline.core.params import Params
from pipeline.core.records import GoldenCase
from pipeline.core.stress import KINDS
from pipeline.core.tensors import Slot
from pipeline.runtime.reads import USERS
from pipeline.runtime.workers import describe
from pipeline.sources.alone import row_inputs
from pipeline.sources.case import Case, DoesNotApply, Made
from pipeline.sources.stress import make_stressed
from pipeline.stages.generate.inputs import draw


def compute(case: Case) -> GoldenCase:
    """The inputs and the golden, or else a record of why there are none."""
    if case.error:
        return failure(case, case.error)
    if case.left_out:
        return leave_out(case, case.left_out)
    try:
        with np.errstate(all="ignore"):  # infinities and NaN are results like any other
            return as_record(case, *(make_stressed(case, draw) if case.stress else _made(case)))
    except DoesNotApply as reason:
        return leave_out(case, str(reason))
    except Exception as error:
        cause = describe(error) + _place(error)
        return leave_out(case, f"the reference refuses it: {cause}") if case.explored else failure(case, cause)


def as_record(
    case: Case, inputs: dict[str, Slot], outputs: dict[str, Output], earlier_inputs: Mapping[str, Slot] = {}
) -> GoldenCase:
    """Join tensors, fresh or stored, to what the suite says about them today."""
    return replace(
        _bare(case),
        inputs=inputs,
        earlier_inputs=dict(earlier_inputs),
        outputs=_with_tolerances(case, outputs),
        may_change=case.operator.may_change(),
        allow_trivial=case.allow_trivial or case.operator.is_no_op(),
    )


def failure(case: Case, cause: str) -> GoldenCase:
    """A reference owes nothing on inputs that we made up, unless the user asked for that very kind."""
    if case.stress and not KINDS[case.stress].opt_in:
        return leave_out(case, f"the reference fails on it: {cause}")
    return replace(_bare(case), error=cause)


def leave_out(case: Case, reason: str) -> GoldenCase:
    return GoldenCase(id=case.id, op=case.op, params=Params(), stress=case.stress, left_out=reason)


def _made(case: Case) -> Made:
    inputs = row_inputs(case, draw) if case.same_bits_as else case.arranged(case.drawn(draw), draw)
    if case.expect_error is None:
        return Made(inputs, case.golden(inputs))
    with suppress(Exception):  # the golden only tells what buffers the kernel gets, and may refuse the inputs too
        return Made(inputs, case.golden(inputs))
    return Made(inputs, {})


def _place(error: Exception) -> str:
    """The last line of the user's own code on the way to the error."""
    own = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if USERS in frame.f_globals]
    return next((f" ({Path(frame.f_code.co_filename).name}:{line})" for frame, line in reversed(own)), "")


def _with_tolerances(case: Case, outputs: dict[str, Output]) -> dict[str, Output]:
    """A tolerance for a list `y` holds for `y/0`, `y/1`, ..."""
    stated, lists = case.output_tolerances, {name: name.partition("/")[0] for name in outputs}
    for name in stated if outputs else ():
        if name not in outputs and name not in lists.values():
            raise GoldenError(f"tolerance: {unknown('output', name, outputs)}")
    return {
        name: replace(
            output,
            tolerance=stated.get(name) or stated.get(lists[name]) or case.tolerance or output.tolerance,
            vendor=case.operator.vendor_tolerance() or output.vendor,
        )
        for name, output in outputs.items()
    }


def _bare(case: Case) -> GoldenCase:
    return GoldenCase(
        id=case.id,
        op=case.op,
        owner=case.owner,
        params=case.operator.params(),
        call=case.call,
        cells=dict(case.cells),
        description=case.description,
        tags=case.tags,
        products=case.products,
        seed=case.seed,
        overflow=case.overflow,
        subnormals=case.subnormals,
        accumulator=case.accumulator,
        precision=case.arithmetic.precision,
        deterministic=case.deterministic,
        expect_error=case.expect_error,
        stress=case.stress,
        same_bits_as=case.same_bits_as,
        compare_hook=case.compare_hook or bool(case.operator.declared("check_outputs")),
        cost=float(case.cost),
    )
