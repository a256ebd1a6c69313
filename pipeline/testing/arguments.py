"""A caller's arguments: which are tensors, what each is called, and which of them the reference takes."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec import structs

from pipeline.core.errors import GoldenError
from pipeline.core.nesting import deep_flat
from pipeline.core.params import Params
from pipeline.core.tensors import Slot, Tensor, View

Inputs = Sequence[Any] | Mapping[str, Any]
_NPU_FORMATS = {29: "FRACTAL_NZ"}


class Arguments:
    """`shared` go to both functions. `extra` are those that only the kernel takes, such as a buffer to fill."""

    def __init__(self, inputs: Inputs, reference: Callable[..., Any]) -> None:
        if not isinstance(inputs, Mapping | list | tuple):
            raise TypeError(f"inputs must be a list or a dict, not {type(inputs).__name__}")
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
        self.tensors = {name: value for name, value in self.shared.items() if any(map(is_tensor, members(value)))}

    def call(self, function: Callable[..., Any], values: Mapping[str, Any], **keywords: Any) -> Any:
        return function(**values, **keywords) if self.by_keyword else function(*values.values(), **keywords)

    def slots(self) -> dict[str, Slot]:
        """Copies of the tensors, with their strides."""
        return {name: each_member(stored, value) for name, value in self.tensors.items()}

    def params(self) -> Params:
        """The plain values, for reports."""
        return Params({name: _plain(value) for name, value in self.shared.items() if name not in self.tensors})

    def leaves(self) -> list[Any]:
        return [member for value in self.given.values() for member in members(value) if is_tensor(member)]


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter] | None:
    """None for a function that does not tell, as torch's own do not. A module's are those of its `forward`."""
    with suppress(TypeError, ValueError):
        return list(inspect.signature(getattr(function, "forward", function)).parameters.values())
    return None


def is_torch(value: Any) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor)


def is_tensor(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_torch(value)


def members(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def each_member(change: Callable[..., Any], value: Any, *alongside: Any) -> Any:
    """Of a tensor or a list of them. Absent ones stay absent."""
    if isinstance(value, list | tuple):
        return [each_member(change, *each) for each in zip(value, *alongside, strict=True)]
    return None if value is None else change(value, *alongside)


def dense(value: Any) -> Tensor:
    if is_torch(value):
        from pipeline.core.torch_tensors import from_torch

        return from_torch(value)
    array = np.array(value, order="C")
    if array.dtype.kind in "OSU":
        raise GoldenError(f"expected a tensor, an array or a number, got {type(value).__name__}")
    return Tensor.from_array(array)


def stored(value: Any) -> Tensor:
    if not is_tensor(value):
        return dense(value)
    if is_torch(value):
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
    """An object is known by its type alone, since its text may hold an address or a device."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, np.generic):
        return _plain(value.item())
    if value is None or type(value) in (bool, int, float, complex, str):
        return value
    return str(value) if type(value).__name__.lower().endswith("dtype") else type(value).__name__


def results_of(returned: Any) -> list[Any]:
    return [] if returned is None else deep_flat(list(returned.values()) if isinstance(returned, Mapping) else returned)
