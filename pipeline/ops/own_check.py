"""Run an operator's own `check_outputs` for `compare`, in a process that may crash or hang."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.core.errors import GoldenError
from pipeline.core.hooks import CompareHook, Hooked, HookError
from pipeline.core.records import GoldenCase
from pipeline.core.tensors import Slot, Tensor, load_slot
from pipeline.numerics import calling
from pipeline.ops.registry import Registry
from pipeline.runtime.user_code import entered
from pipeline.runtime.workers import Worker, WorkerFailure

_registry = cache(Registry)


@contextmanager
def compare_hook(plugins: Sequence[Path], timeout: float = 600) -> Iterator[CompareHook]:
    def hook(case: GoldenCase, actual: dict[str, Tensor]) -> Hooked:
        outputs = {name: actual[name].load() for name in case.outputs if name in actual}
        inputs = {name: load_slot(slot) for name, slot in case.inputs.items()}
        try:
            why = worker.call(_objection, tuple(plugins), case.op, dict(case.params), outputs, inputs, timeout=timeout)
        except WorkerFailure as error:
            raise HookError(f"the check_outputs of {case.op} failed: {error}") from None
        return Hooked(case=case, actual=actual, verdicts=dict.fromkeys(outputs, (not why, why)))

    with Worker() as worker:
        yield hook


def _objection(
    plugins: tuple[Path, ...], op: str, params: Mapping[str, Any], outputs: dict[str, Tensor], inputs: dict[str, Slot]
) -> str:
    operator = _registry(plugins).build(op, params)
    if operator.check_outputs is None:
        raise GoldenError("the operator in these plugins has none, though the one that made the golden had")

    def argument(slot: Slot) -> Any:
        """As the reference gets it."""
        if not isinstance(slot, Tensor):
            return slot and [argument(member) for member in slot]
        values = calling.argument(slot, widen=True)
        return import_module("torch").from_numpy(values) if operator.declared("library") == "torch" else values

    try:
        with entered(type(operator)), np.errstate(all="ignore"):
            returned = operator.check_outputs(
                {name: argument(tensor) for name, tensor in outputs.items()},
                **{name: argument(slot) for name, slot in inputs.items()},
            )
    except AssertionError as error:
        said = " ".join(str(error).split()) or traceback.extract_tb(error.__traceback__)[-1].line
        return f"check_outputs rejects it: {said}"[:1000]
    return "" if returned is None or returned else "check_outputs returned False"
