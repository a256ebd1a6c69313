"""The golden of an operator that has only a `reference`: run it in float64, and in float32 to calibrate the bound."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.core.dtypes import DTYPES, FLOAT32, FLOAT64, Array, DType, dtype_of, get_dtype
from pipeline.core.errors import GoldenError, unknown
from pipeline.core.judges import Output
from pipeline.core.tensors import Slot, Tensor, flatten
from pipeline.numerics.calibration import calibrate, nudge
from pipeline.numerics.outputs import make_output

if TYPE_CHECKING:
    from pipeline.ops.operator import Operator

_COMPLEX_OF = {dtype.part: dtype for dtype in DTYPES.values() if dtype.part}


def golden_from_reference(operator: "Operator", inputs: dict[str, Slot], accumulator: str) -> dict[str, Output]:
    exact = _run(operator, inputs, FLOAT64)
    working, nudged = {}, {}
    with suppress(RuntimeError):  # torch refuses to mix float32 inputs with a reference's own float64 constants
        working = _run(operator, inputs, FLOAT32)
    if moved := nudge(inputs):
        with suppress(Exception):  # it may insist on the very values, as of a mask
            nudged = _run(operator, moved, FLOAT64)
    tensors = flatten(inputs).values()
    values = [tensor.values() for tensor in tensors]
    declared = operator.output_dtypes()
    for name in declared.keys() - {name.partition("/")[0] for name in exact}:
        raise GoldenError(f"output_dtypes: {unknown('output', name, exact)}")
    first_float = next((tensor.dtype.real for tensor in tensors if tensor.dtype.inexact), FLOAT32)
    outputs = {}
    for name, result in exact.items():
        usual = {"f": first_float, "c": _COMPLEX_OF.get(first_float, _COMPLEX_OF[FLOAT32])}.get(result.dtype.kind)
        dtype = get_dtype(declared.get(name.partition("/")[0]) or usual or dtype_of(result.dtype))
        details: dict[str, Any] = {"inputs": values, "accumulator": accumulator, "roundings": operator.roundings}
        bound = calibrate(result, working.get(name), dtype, nudged=nudged.get(name), **details)
        # An output that is named after an input replaces it.
        outputs[name] = make_output(result, dtype, bound, overwrites=name if name in flatten(inputs) else None)
    return outputs


def _run(operator: "Operator", inputs: dict[str, Slot], precision: DType) -> dict[str, Array]:
    wrap: Callable[[Array], Any] = import_module("torch").from_numpy if operator.library == "torch" else np.asarray

    def argument(slot: Slot) -> Any:
        if not isinstance(slot, Tensor):
            return slot and [argument(member) for member in slot]
        values = slot.values()
        wide = {"f": precision.storage, "c": _COMPLEX_OF[precision].storage}.get(values.dtype.kind, values.dtype)
        return wrap(values.astype(wide))  # a copy, which the reference is free to change

    assert operator.reference is not None, "checked when the plugin was loaded"
    with np.errstate(all="ignore"):
        result = operator.reference(**{name: argument(slot) for name, slot in inputs.items()})
    return _named(result, operator.output_names() or tuple(operator.output_dtypes()))


def _named(result: Any, names: tuple[str, ...]) -> dict[str, Array]:
    if not isinstance(result, Mapping):
        results = result if isinstance(result, tuple) else (result,)
        names = names or (("out",) if len(results) == 1 else tuple(f"out{i}" for i in range(len(results))))
        if len(names) != len(results):
            raise GoldenError(f"the reference returned {len(results)} outputs, for the names {', '.join(names)}")
        result = dict(zip(names, results, strict=True))
    arrays = {}
    for name, value in flatten(result).items():
        arrays[name] = _as_array(value)
        if arrays[name].dtype.kind not in "biufc":
            raise GoldenError(f"the reference returned {type(value).__name__} for {name!r}, not an array of numbers")
    if not arrays:
        raise GoldenError("the reference returned nothing")
    return arrays


def _as_array(value: Any) -> Array:
    if not hasattr(value, "detach"):
        return np.asarray(value)
    from pipeline.core.torch_tensors import from_torch

    return from_torch(value).values()
