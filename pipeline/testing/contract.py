"""A plain reference as an operator. One run on the caller's data shows what it gives, and what it writes in place."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.core.dtypes import DTYPES, FLOAT32, FLOAT64, DType
from pipeline.core.errors import GoldenError, unknown
from pipeline.core.judges import Output
from pipeline.core.nesting import deep_flat
from pipeline.core.params import Params
from pipeline.core.tensors import Slot, Tensor, flatten
from pipeline.numerics.arithmetic import Arithmetic
from pipeline.numerics.choices.observer import Undefined
from pipeline.numerics.reference import Reference, run_reference
from pipeline.ops.inputs import Given, Input, InputSlot
from pipeline.ops.operator import Operator
from pipeline.testing.arguments import Arguments, dense, each_member, is_torch, results_of


@dataclass(frozen=True, kw_only=True)
class Contract(Operator):
    function: Callable[..., Any]
    arguments: Arguments
    slots: dict[str, Slot]
    returned: tuple[str | None, ...] = ()  # the name of each thing that it returns; None for None
    written: tuple[str, ...] = ()  # the inputs (flat names) that it changes, and does not return
    dtypes: Mapping[str, DType] | None = None

    def observed(self, in_place: Sequence[str], *, launched: bool) -> "Contract":
        """The first results replace the inputs named `in_place`. Only a launch shows what else a kernel writes."""
        arguments = self.arguments
        before = flatten(self.slots)
        for name in set(in_place) - before.keys():
            raise GoldenError(f"in_place: {unknown('tensor', name, before)}")
        copies = {name: each_member(_copy, slot, arguments.tensors[name]) for name, slot in self.slots.items()}
        with np.errstate(all="ignore"):
            result = arguments.call(self.function, arguments.shared | copies)
        after = flatten(copies)
        changed = [
            name for name, tensor in before.items() if dense(after[name]).storage().tobytes() != tensor.bits().tobytes()
        ]
        values, names = (
            results_of(result),
            _names(result, {id(after[name]): name for name in changed}, in_place, before),
        )
        written = tuple(name for name in changed if name not in names and (launched or not values))
        results = {name: value for name, value in zip(names, values, strict=True) if name}
        if not results and not written:
            raise GoldenError("the reference returned nothing, and changed no input")
        dtypes = {name: _dtype(value, before) for name, value in results.items()}
        dtypes |= {name: before[name].dtype for name in (*results, *written) if name in before}
        return replace(self, returned=tuple(names), written=written, dtypes=dtypes)

    def inputs(self) -> Mapping[str, InputSlot]:
        def wanted(tensor: Tensor) -> Input:
            format: Any = tensor.format or "ND"
            return Input(tensor.shape, tensor.dtype, Given(tensor), tensor.view, format)

        return {name: each_member(wanted, slot) for name, slot in self.slots.items()}

    def params(self) -> Params:
        return self.arguments.params()

    def expected(self, inputs: dict[str, Slot], arithmetic: Arithmetic) -> dict[str, Output]:
        library: Any = "torch" if any(map(is_torch, deep_flat(list(self.arguments.tensors.values())))) else "numpy"
        reference = Reference(self._named_results, library=library, widen=False, dtypes=self.dtypes or {})
        return run_reference(reference, inputs, arithmetic)

    def _named_results(self, /, **tensors: Any) -> dict[str, Any]:
        tensors = {name: each_member(_like, slot, self.arguments.tensors[name]) for name, slot in tensors.items()}
        values = results_of(self.arguments.call(self.function, self.arguments.shared | tensors))
        results = {name: value for name, value in zip(self.returned, values, strict=True) if name}
        return results | {name: flatten(tensors)[name] for name in self.written}


def _names(result: Any, changed: Mapping[int, str], in_place: Sequence[str], inputs: Mapping[str, Tensor]) -> list[Any]:
    """An output that is named after an input replaces it."""
    values = results_of(result)
    if isinstance(result, Mapping):
        names = [
            f"{key}{i}" if len(deep_flat(each)) > 1 else str(key)
            for key, each in result.items()
            for i, _ in enumerate(deep_flat(each))
        ]
    else:
        stem = "result" if any(name.startswith("out") for name in inputs) else "out"
        names = [changed.get(id(value), f"{stem}{i}" if len(values) > 1 else stem) for i, value in enumerate(values)]
    names[: len(in_place)] = in_place[: len(names)]
    return [None if value is None else name for name, value in zip(names, values, strict=True)]


def _dtype(value: Any, inputs: Mapping[str, Tensor]) -> DType:
    """Double precision that no input has is the reference's own affair: the first float input decides instead."""
    dtype = dense(value.values if isinstance(value, Undefined) else value).dtype
    floats = [tensor.dtype.real for tensor in inputs.values() if tensor.dtype.inexact and tensor.dtype.bits >= 16]
    if dtype.real is not FLOAT64 or FLOAT64 in floats:
        return dtype
    first = next(iter(floats), FLOAT32)
    return next(each for each in DTYPES.values() if each.part is first) if dtype.part else first


def _copy(tensor: Tensor, original: Any) -> Any:
    if not is_torch(original):
        return tensor.typed().copy()
    from pipeline.core.torch_tensors import to_torch

    return to_torch(tensor)


def _like(value: Any, original: Any) -> Any:
    return value.numpy() if is_torch(value) and not is_torch(original) else value
