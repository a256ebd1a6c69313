"""Compute one case, in memory."""

import traceback
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from pipeline.core.errors import GoldenError, unknown
from pipeline.core.judges import Output
from pipeline.core.records import GoldenCase
from pipeline.core.tensors import InMemory, Slot, Tensor, flatten
from pipeline.ops.inputs import Input
from pipeline.runtime.workers import describe
from pipeline.sources.case import Case
from pipeline.stages.generate.inputs import draw


def compute(case: Case) -> GoldenCase:
    """The inputs and the golden, or else a record of why there are none."""
    if case.error:
        return failure(case, case.error)
    try:
        with np.errstate(all="ignore"):  # infinities and NaN are results like any other
            inputs = case.operator.arrange(_filled(case), partial(draw, case.seed, case.id))
            digests = {name: tensor.data.digest for name, tensor in flatten(inputs).items()}
            outputs = case.operator.golden(dict(inputs), case.accumulator)
        if case.plugin_files:
            _require_unchanged(flatten(inputs), digests)
        if not outputs:
            raise GoldenError("the golden has no outputs, so there is nothing to judge")
        return as_record(case, inputs, outputs)
    except Exception as error:
        return failure(case, describe(error) + _place(error, case))


def as_record(case: Case, inputs: dict[str, Slot], outputs: dict[str, Output]) -> GoldenCase:
    """Join tensors, fresh or stored, to what the suite says about them today."""
    return replace(
        _bare(case),
        inputs=inputs,
        outputs=_with_tolerances(case, outputs),
        may_change=case.operator.may_change(),
        allow_trivial=case.allow_trivial or case.operator.is_no_op(),
    )


def failure(case: Case, cause: str) -> GoldenCase:
    return replace(_bare(case), error=cause)


def _place(error: Exception, case: Case) -> str:
    """The last line of the user's own code on the way to the error."""
    own = {path.resolve() for path in case.plugin_files}
    lines = [(Path(frame.f_code.co_filename), line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return next((f" ({path.name}:{line})" for path, line in reversed(lines) if path.resolve() in own), "")


def _filled(case: Case) -> dict[str, Slot]:
    def fill(name: str, wanted: Input | Tensor | None) -> Tensor | None:
        return draw(case.seed, case.id, name, case.filled(name, wanted)) if isinstance(wanted, Input) else wanted

    return {
        name: [fill(f"{name}/{i}", member) for i, member in enumerate(slot)]
        if isinstance(slot, list)
        else fill(name, slot)
        for name, slot in case.operator.inputs().items()
    }


def _require_unchanged(inputs: dict[str, Tensor], digests: dict[str, str]) -> None:
    for name, tensor in inputs.items():
        if InMemory(tensor.data.whole()).digest != digests[name]:
            raise GoldenError(f"the golden changed its input {name!r}; it must work on a copy")


def _with_tolerances(case: Case, outputs: dict[str, Output]) -> dict[str, Output]:
    """A tolerance for a list `y` holds for `y/0`, `y/1`, ..."""
    stated, lists = case.output_tolerances, {name: name.partition("/")[0] for name in outputs}
    for name in stated:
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
        compare_hook=case.compare_hook,
        cost=float(case.cost),
    )
