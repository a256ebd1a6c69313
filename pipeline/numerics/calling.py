"""Call a reference: its arguments, its random numbers, and the names of its outputs."""

import random
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Literal, NamedTuple

import numpy as np

from pipeline.core.dtypes import Array, DType
from pipeline.core.errors import GoldenError
from pipeline.core.tensors import Slot, Tensor, flatten
from pipeline.numerics.choices import Undefined
from pipeline.numerics.trace.widths import WIDE, is_numeric


@dataclass(frozen=True)
class Reference:
    """`function(**inputs)` returns an array, a tuple, or a dict by output name. It may be called more than once."""

    function: Callable[..., Any]
    library: Literal["numpy", "torch"] = "numpy"
    # It is given floats as float64, and a float output takes the first float input's dtype. Otherwise it is given the
    # inputs' own dtypes, and an output has the dtype that it is returned in.
    widen: bool = True
    names: tuple[str, ...] = ()  # of a tuple's members; by default those of `dtypes`
    dtypes: Mapping[str, DType | str] = field(default_factory=dict)  # of the outputs, where they are declared
    seed: int = 0
    any_tie_order: bool = False


class Returned(NamedTuple):
    array: Array  # on the memory that the reference returned
    undefined: Array | None


def argument(tensor: Tensor, *, widen: bool) -> Array:
    """A copy, which the reference is free to change."""
    if widen or tensor.dtype.paired:
        values = tensor.values()
        return values.astype(WIDE[values.dtype.kind == "c"] if widen and tensor.dtype.inexact else values.dtype, "C")
    return tensor.typed().copy()


def call(reference: Reference, inputs: Mapping[str, Slot], arguments: dict[str, Any]) -> Any:
    """`arguments` stand for the tensors, by flat name."""

    def nested(name: str, slot: Slot) -> Any:
        return (
            [arguments.get(f"{name}/{i}") for i in range(len(slot))] if isinstance(slot, list) else arguments.get(name)
        )

    return reference.function(**{name: nested(name, slot) for name, slot in inputs.items()})


def in_library(reference: Reference, array: Array) -> Any:
    if reference.library == "numpy":
        return array
    return import_module("pipeline.numerics.trace.tensors").tensor_of(array)


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def call_untraced(reference: Reference, inputs: Mapping[str, Slot], arrays: Mapping[str, Array]) -> dict[str, Returned]:
    arguments = {name: in_library(reference, array) for name, array in arrays.items()}
    seed_globals(reference.seed)
    with np.errstate(all="ignore"):
        outputs = named(reference, call(reference, inputs, arguments))
    # The reference may fill the same array again when it is next called.
    return {name: each._replace(array=each.array.copy("K")) for name, each in outputs.items()}


def named(reference: Reference, result: Any) -> dict[str, Returned]:
    """By flat name. An output that is None is left out."""
    if not isinstance(result, Mapping):
        results = result if isinstance(result, tuple) else (result,)
        names = reference.names or tuple(reference.dtypes)
        names = names or (("out",) if len(results) == 1 else tuple(f"out{i}" for i in range(len(results))))
        if len(names) != len(results):
            raise GoldenError(f"the reference returned {len(results)} outputs, for the names {', '.join(names)}")
        result = dict(zip(names, results, strict=True))
    if not (outputs := {name: _returned(name, value) for name, value in flatten(result).items()}):
        raise GoldenError("the reference returned nothing")
    return outputs


def _returned(name: str, value: Any) -> Returned:
    undefined = None
    if isinstance(value, Undefined):
        value, undefined = value.values, _as_array(value.where)
    elif isinstance(value, np.ma.MaskedArray):
        value, undefined = value.data, np.ma.getmaskarray(value)
    array = _as_array(value)
    if not is_numeric(array.dtype):
        raise GoldenError(f"the reference returned {type(value).__name__} for {name!r}, not an array of numbers")
    if undefined is not None:
        undefined = np.broadcast_to(np.asarray(undefined, bool), array.shape) if undefined.any() else None
    return Returned(array, undefined)


def _as_array(value: Any) -> Array:
    if isinstance(value, Tensor):
        return value.typed()
    if not hasattr(value, "detach"):
        return np.asarray(value)
    if value.is_complex() and value.element_size() < 8:  # NumPy has no such type
        value = value.cfloat()
    array: Array = import_module("pipeline.numerics.trace.tensors").array_of(value)
    return array
