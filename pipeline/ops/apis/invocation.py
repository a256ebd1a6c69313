"""Call the torch API that a case names, on any device."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch

from pipeline.core.dtypes import get_dtype
from pipeline.core.errors import GoldenError
from pipeline.core.nesting import deep_flat, present_names
from pipeline.core.params import Params
from pipeline.core.torch_tensors import TORCH_TYPES
from pipeline.ops.apis.names import Api, resolve
from pipeline.ops.apis.signature import Binding, Given, Parameter, bind

_REDUCTIONS = {"none": 0, "mean": 1, "sum": 2}
_ANY_TENSORS = (Parameter("tensors", kind="many"),)


def kernel_for(
    op: str, params: Params, call: Params, outputs: Sequence[str] | None = None
) -> Callable[[Mapping[str, Any]], list[Any]]:
    """A function from the case's inputs to its outputs. The name is checked again here: it comes from a data file."""
    api = resolve(call["api"])
    if api.function is None:
        raise GoldenError(f"{op} needs a library that cannot be imported here")

    def kernel(inputs: Mapping[str, Any]) -> list[Any]:
        written = [inputs[name] for name in call["written"]]
        arguments = [tensor for name, tensor in inputs.items() if name not in call["out"]]
        invocation = Invocation.plan(op, api, list(map(given, arguments)), params)
        results = results_of(invocation.run(arguments, [inputs[name] for name in call["out"]]), written)
        names = output_names(len(results), present_names(call["written"], written))
        device = next((each.device for each in deep_flat(arguments) if each is not None), None)
        return [
            result if isinstance(result, torch.Tensor) else torch.tensor(result, device=device)
            for name, result in zip(names, results, strict=True)
            if result is not None and (outputs is None or name in outputs)
        ]

    return kernel


@dataclass(frozen=True)
class Invocation:
    api: Api
    binding: Binding
    attributes: Mapping[str, Any]

    @classmethod
    def plan(cls, name: str, api: Api, tensors: Sequence[Given], attributes: Mapping[str, Any]) -> "Invocation":
        unknown = (*_ANY_TENSORS, *(Parameter(key, keyword_only=True, kind="value") for key in attributes))
        if binding := bind(api.overloads or [unknown], tensors, attributes):
            return cls(api, binding, attributes)
        usual = ", ".join(each.name for each in api.overloads[0])
        raise GoldenError(
            f"{name}({usual}) does not take {len(tensors)} tensor(s) with the attributes {list(attributes)}"
        )

    def run(self, tensors: Sequence[Any], out: Sequence[Any] = ()) -> Any:
        assert self.api.function
        args, keywords = self.binding.arguments(tensors, self.attributes, convert)
        if out and self.api.names_outputs:
            places = ([each.name for each in overload if each.kind == "out"] for overload in self.api.overloads)
            keywords |= zip(next((names for names in places if len(names) == len(out)), ["out"]), out, strict=True)
        elif out:
            keywords["out"] = out[0] if len(out) == 1 else tuple(out)
        return self.api.function(*args, **keywords)


def given(tensor: Any) -> Given:
    return tensor if tensor is None or isinstance(tensor, list) else int(tensor.numel())


def results_of(returned: Any, written: Sequence[Any]) -> list[Any]:
    """The tensors that the row lists as written, and then whatever else was returned."""
    listed = [each for each in deep_flat(written) if each is not None]
    results = [] if returned is None else deep_flat(returned)
    return listed + results[len(listed) :]


def output_names(count: int, written: Sequence[str]) -> list[str]:
    return [*written, *(f"output{i}" for i in range(len(written), count))][:count]


def convert(value: Any, parameter: Parameter) -> Any:
    """A cell can spell a dtype or a layout only as text. One number stands for a list of it."""
    if not isinstance(value, str):
        return [value] if "List" in parameter.type and isinstance(value, int | float) else value
    if value == "None" and "str" not in parameter.type:
        return None
    if "ScalarType" in parameter.type or "dtype" in parameter.name:
        with suppress(GoldenError):
            return TORCH_TYPES.get(get_dtype(value)) or value
    if isinstance(constant := vars(torch).get(value.removeprefix("torch.")), torch.memory_format | torch.layout):
        return value if "str" in parameter.type else constant
    if parameter.type == "int" and parameter.name == "reduction":
        return _REDUCTIONS.get(value, value)
    return value
