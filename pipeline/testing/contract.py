"""A plain reference as an operator. One run on the caller's data shows what it gives, and what it writes in place."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from msgspec import structs

from pipeline.core.dtypes import DTYPES, FLOAT32, FLOAT64, DType
from pipeline.core.errors import GoldenError, unknown
from pipeline.core.judges import Output
from pipeline.core.params import Params
from pipeline.core.tensors import Slot, Tensor, flatten
from pipeline.numerics.arithmetic import Arithmetic
from pipeline.numerics.choices.observer import Undefined
from pipeline.numerics.reference import Reference, run_reference
from pipeline.ops.inputs import Given, Input, InputSlot
from pipeline.ops.operator import Operator
from pipeline.testing.arguments import Arguments, dense, each_member, results_of, tensors_in
from pipeline.testing.manners import Manner, manners, numpy_on_torch

__tracebackhide__ = True

GRADIENT = ".grad"  # ends the name of an input's gradient, whose dtype is the input's whatever the reference does


@dataclass(frozen=True, kw_only=True)
class Contract(Operator):
    function: Callable[..., Any]
    arguments: Arguments
    slots: dict[str, Slot]
    manner: Manner = Manner(torch=False)  # noqa: RUF009 - immutable
    returned: tuple[str | None, ...] = ()  # the name of each thing that it returns; None for None
    written: tuple[str, ...] = ()  # the inputs (flat names) that it changes, and does not return
    changed: tuple[str, ...] = ()  # all inputs that the kernel must change
    dtypes: Mapping[str, DType] = field(default_factory=dict)
    or_dtypes: Mapping[str, DType] = field(default_factory=dict)

    def observed(self, in_place: Sequence[str], *, launched: bool) -> "Contract":
        """The first results replace the inputs named `in_place`. Only a launch shows what else a kernel writes."""
        before = flatten(self.slots)
        for name in in_place:
            if name not in self.slots and name not in before:
                raise GoldenError(f"in_place: {unknown('tensor', name, self.slots)}")
        in_place = [flat for name in in_place for flat in before if name in (flat, flat.partition("/")[0])]
        manner, result, after = self._first_run()
        changed = [name for name, tensor in before.items() if _differs(dense(after[name]), tensor)]
        values, names = (
            results_of(result),
            _names(result, {id(after[name]): name for name in changed}, in_place, before),
        )
        written = tuple(name for name in changed if name not in names and (launched or not values))
        results = {name: value for name, value in zip(names, values, strict=True) if name}
        if not results and not written:
            raise GoldenError("the reference returned nothing, and changed no input")
        dtypes, or_dtypes = _dtypes(results, before)
        dtypes |= {name: before[name].dtype for name in (*results, *written) if name in before}
        return replace(
            self,
            manner=manner,
            returned=tuple(names),
            written=written,
            changed=tuple(dict.fromkeys([*in_place, *changed])),
            dtypes=dtypes,
            or_dtypes={name: dtype for name, dtype in or_dtypes.items() if name not in before},
        )

    def _first_run(self) -> tuple[Manner, Any, dict[str, Any]]:
        """In the first manner that works. If none does, the error is that of the one in which it came furthest."""
        errors = []
        for manner in manners(tensors_in(self.arguments.tensors)):
            try:
                with numpy_on_torch() as mixed:
                    run = self._plain_run(manner)
            except Exception as error:
                errors.append(error)
                continue
            if mixed:  # written for NumPy, whose `var` and `std` are not torch's
                with suppress(Exception):
                    return self._plain_run(Manner(torch=False))
            return run
        raise max(errors, key=_progress)

    def _plain_run(self, manner: Manner) -> tuple[Manner, Any, dict[str, Any]]:
        copies = {name: each_member(manner.copy, slot) for name, slot in self.slots.items()}
        with np.errstate(all="ignore"):
            return manner, *self._call(manner, copies)

    def _call(self, manner: Manner, tensors: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        handed = {name: each_member(manner.hand, slot, self.arguments.tensors[name]) for name, slot in tensors.items()}
        return self.arguments.call(self.function, self.arguments.filled(handed)), flatten(handed)

    def inputs(self) -> Mapping[str, InputSlot]:
        def wanted(tensor: Tensor) -> Input:
            format: Any = tensor.format or "ND"
            return Input(tensor.shape, tensor.dtype, Given(tensor), tensor.view, format)

        return {name: each_member(wanted, slot) for name, slot in self.slots.items()}

    def params(self) -> Params:
        return self.arguments.params()

    def expected(self, inputs: dict[str, Slot], arithmetic: Arithmetic) -> dict[str, Output]:
        library: Any = "numpy" if self.manner.torch is False else "torch"
        reference = Reference(self._named_results, library=library, widen=False, dtypes=self.dtypes)
        outputs = run_reference(reference, inputs, arithmetic)
        return outputs | {
            name: structs.replace(outputs[name], or_dtype=other) for name, other in self.or_dtypes.items()
        }

    def _named_results(self, /, **tensors: Any) -> dict[str, Any]:
        result, after = self._call(self.manner, tensors)
        results = {name: value for name, value in zip(self.returned, results_of(result), strict=True) if name}
        return results | {name: after[name] for name in self.written}


def _progress(error: Exception) -> int:
    """How far into its own code the reference came."""
    trace = error.__traceback__
    while trace and "__tracebackhide__" in trace.tb_frame.f_globals:
        trace = trace.tb_next
    return trace.tb_lasti if trace else 0


def _differs(now: Tensor, before: Tensor) -> bool:
    if now.dtype is not before.dtype:
        return not np.array_equal(now.values(), before.values(), equal_nan=True)
    return now.bits().tobytes() != before.bits().tobytes()


def _names(result: Any, changed: Mapping[int, str], in_place: Sequence[str], inputs: Mapping[str, Tensor]) -> list[Any]:
    """An output that is named after an input replaces it."""
    values = results_of(result)
    if isinstance(result, Mapping):
        names = [
            f"{key}/{i}" if isinstance(each, list | tuple | Mapping) else str(key)
            for key, each in result.items()
            for i, _ in enumerate(results_of([each]))
        ]
    else:
        stem = "result" if any(name.startswith("out") for name in inputs) else "out"
        names = [changed.get(id(value), f"{stem}{i}" if len(values) > 1 else stem) for i, value in enumerate(values)]
    waiting = [name for name in in_place if name not in names and name not in changed.values()]
    for i, value in enumerate(values):
        shape = np.shape(value.values if isinstance(value, Undefined) else value)
        if waiting and names[i] not in inputs and value is not None and shape == inputs[waiting[0]].bits().shape:
            names[i] = waiting.pop(0)
    if waiting:
        raise GoldenError(f"in_place: the reference gives no result with the shape of {waiting[0]}")
    return [None if value is None else name for name, value in zip(names, values, strict=True)]


def _dtypes(results: Mapping[str, Any], inputs: Mapping[str, Tensor]) -> tuple[dict[str, DType], dict[str, DType]]:
    """Each result's dtype, and for some another that is as right.

    Double precision that no input has is the reference's own affair. So may float32 be, unless it narrows some result.
    """
    given = {
        name: dense(value.values if isinstance(value, Undefined) else value).dtype for name, value in results.items()
    }
    floats = [tensor.dtype.real for tensor in inputs.values() if tensor.dtype.inexact and tensor.dtype.bits >= 16]
    first, dtypes = next(iter(floats), FLOAT32), dict(given)
    others: dict[str, DType] = {}
    narrows = any(
        dtype.bits < 32 and dtype.kind != "bool" and not name.endswith(GRADIENT) for name, dtype in given.items()
    )
    for name, dtype in given.items():
        if dtype.real is FLOAT64 and FLOAT64 not in floats:
            complexes = (each for each in DTYPES.values() if each.part is first)
            dtypes[name] = next(complexes, DTYPES["complex64"]) if dtype.part else first
            others |= {name: FLOAT32} if first.bits < 32 and not dtype.part else {}
        elif dtype is FLOAT32 and first.bits < 32 and not narrows:
            others[name] = first
    return dtypes, others
