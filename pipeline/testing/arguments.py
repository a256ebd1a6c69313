"""A caller's arguments: which are tensors, what each is called, and which of them the reference takes."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields as fields_of
from dataclasses import is_dataclass
from enum import Enum
from typing import Any

import numpy as np
from msgspec import structs

from pipeline.core.dtypes import DType
from pipeline.core.errors import GoldenError
from pipeline.core.params import Params
from pipeline.core.tensors import Slot, Tensor, View
from pipeline.numerics.choices.observer import Undefined

__tracebackhide__ = True

Inputs = Sequence[Any] | Mapping[str, Any]
_NPU_FORMATS = {29: "FRACTAL_NZ"}


class Arguments:
    """`shared` go to both functions. `extra` are those that only the kernel takes, such as a buffer to fill."""

    def __init__(self, inputs: Inputs, reference: Callable[..., Any]) -> None:
        if not isinstance(inputs, Mapping | list | tuple):
            raise TypeError(f"inputs must be a list or a dict, not {type(inputs).__name__}")
        if not callable(reference):
            raise TypeError(f"the reference must be a function of the inputs, not {type(reference).__name__}")
        self.by_keyword = isinstance(inputs, Mapping)
        parameters = parameters_of(reference)
        kinds = {each.kind for each in parameters or ()}
        if isinstance(inputs, Mapping):
            self.given = dict(inputs)
            takes_all = parameters is None or inspect.Parameter.VAR_KEYWORD in kinds
            taken = [each.name for each in parameters or ()]
        else:
            takes_all = parameters is None or inspect.Parameter.VAR_POSITIONAL in kinds
            taken = [each.name for each in parameters or () if each.kind < each.VAR_POSITIONAL]
            self.given = {taken[i] if i < len(taken) else f"input{i}": value for i, value in enumerate(inputs)}
        self.shared = {name: value for name, value in self.given.items() if takes_all or name in taken}
        self.extra = {name: value for name, value in self.given.items() if name not in self.shared}
        # A tensor, or a list of all those in a list, a tuple or a dict.
        found = {name: value if is_tensor(value) else tensors_in(value) for name, value in self.shared.items()}
        self.tensors = {name: value for name, value in found.items() if is_tensor(value) or value}

    def filled(self, tensors: Mapping[str, Any], *, extra: bool = False) -> dict[str, Any]:
        """The arguments around other tensors. Containers are new too, since a function may change them."""
        return {
            name: _refilled(value, iter(tensors_in(tensors.get(name, value))))
            for name, value in (self.given if extra else self.shared).items()
        }

    def call(self, function: Callable[..., Any], values: Mapping[str, Any], **keywords: Any) -> Any:
        return function(**values, **keywords) if self.by_keyword else function(*values.values(), **keywords)

    def slots(self) -> dict[str, Slot]:
        """Copies of the tensors, with their strides."""
        return {name: each_member(stored, value) for name, value in self.tensors.items()}

    def params(self) -> Params:
        """The plain values, for reports."""
        return Params({name: plain for name, value in self.shared.items() if (plain := _plain(value)) is not ...})

    def leaves(self) -> list[Any]:
        return tensors_in(self.given)


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter] | None:
    """None for a function that does not tell, as torch's own do not. A module's are those of its `forward`."""
    with suppress(TypeError, ValueError):
        return list(inspect.signature(getattr(function, "forward", function)).parameters.values())
    return None


def is_torch(value: Any) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor)


def is_tensor(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_torch(value)


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | dict):
        return [
            each for member in (value.values() if isinstance(value, dict) else value) for each in tensors_in(member)
        ]
    return [value] if is_tensor(value) else []


def _refilled(value: Any, tensors: Iterator[Any]) -> Any:
    if isinstance(value, dict):
        return {key: _refilled(member, tensors) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([_refilled(member, tensors) for member in value])
    return next(tensors) if is_tensor(value) else value


def each_member(change: Callable[..., Any], value: Any, *alongside: Any) -> Any:
    """Of a tensor or a list of them."""
    if isinstance(value, list):
        return [change(*each) for each in zip(value, *alongside, strict=True)]
    return change(value, *alongside)


def dense(value: Any) -> Tensor:
    if is_torch(value):
        from pipeline.core.torch_tensors import from_torch

        return from_torch(value)
    array = np.array(value, order="C")
    if array.dtype.kind in "OSU":
        raise GoldenError(f"expected a tensor, an array or a number, got {type(value).__name__}")
    return Tensor.from_array(array)


def result_as(value: Any, dtype: DType) -> Tensor:
    """A Python number has no dtype of its own, so it takes the output's if that is of its kind."""
    if (type(value), dtype.kind) in ((float, "float"), (complex, "complex")) or (
        type(value) is int and dtype.kind == "int"
    ):
        tensor = Tensor.from_values(np.array(value), dtype)
        return tensor if dtype.inexact or tensor.values() == value else dense(value)
    return dense(value)


def stored(value: Any) -> Tensor:
    if is_torch(value):
        if value.layout is not sys.modules["torch"].strided:
            raise GoldenError(f"an input must be dense, not {value.layout}: pass its parts")
        if value.device.type == "npu" and (format := _NPU_FORMATS.get(sys.modules["torch_npu"].get_npu_format(value))):
            return structs.replace(dense(value), format=format)
        view = View(tuple(value.shape), tuple(value.stride()), int(value.storage_offset()))
        if value.numel() and (view.offset or not value.is_contiguous()):
            return structs.replace(dense(value.detach().as_strided((_reach(view),), (1,), 0)), view=view)
    elif not value.flags.c_contiguous and all(step >= 0 and step % value.itemsize == 0 for step in value.strides):
        view = View(value.shape, tuple(step // value.itemsize for step in value.strides))
        span = np.lib.stride_tricks.as_strided(value, (_reach(view),), (value.itemsize,))
        return structs.replace(dense(span), view=view)
    return dense(value)


def _reach(view: View) -> int:
    return view.offset + 1 + sum((length - 1) * step for length, step in zip(view.shape, view.strides, strict=True))


def _plain(value: Any) -> Any:
    """An object is known by its type alone, since its text may hold an address or a device. A tensor is `...`."""
    if is_tensor(value):
        return ...
    if isinstance(value, list | tuple | dict):
        members = value.items() if isinstance(value, dict) else value
        return [plain for plain in map(_plain, members) if plain is not ...] or (... if value else [])
    if isinstance(value, np.generic | Enum):
        return _plain(value.name if isinstance(value, Enum) else value.item())
    if value is None or type(value) in (bool, int, float, complex, str):
        return value
    if isinstance(value, type):
        return value.__name__
    is_told = isinstance(value, slice | range) or type(value).__name__.lower().endswith("dtype")
    return str(value) if is_told else type(value).__name__


def results_of(returned: Any, names: Sequence[str] = ()) -> list[Any]:
    """Of a tensor, a tuple, a dict or a plain object. A dict whose keys are among `names` is put in their order."""
    if isinstance(returned, Mapping):
        places = {name.partition("/")[0]: i for i, name in enumerate(names)}
        keys = {key: places.get(str(key), -1) for key in returned}
        returned = [returned[key] for key in (keys if -1 in keys.values() else sorted(keys, key=keys.__getitem__))]
    elif not is_tensor(returned) and not isinstance(returned, Undefined):
        fields = [getattr(returned, each.name) for each in fields_of(returned)] if is_dataclass(returned) else None
        if tensors_in(fields := fields or list(getattr(returned, "__dict__", {}).values())):
            returned = fields
    if isinstance(returned, list | tuple):
        return [leaf for member in returned for leaf in results_of(member) or [None] * (member is None)]
    return [] if returned is None else [returned]
