"""Fit a row's tensors, which come in order, and its attributes, which come by name, to a function's parameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal

from pipeline.core.nesting import deep_flat

# What is known of a tensor argument: its number of elements, a list for a tensor list, or None if it is absent.
Given = int | list[Any] | None


@dataclass(frozen=True)
class Parameter:
    name: str
    keyword_only: bool = False
    kind: Literal["tensor", "list", "many", "value", "out", "unknown"] = "unknown"
    type: str = ""  # as torch spells it
    required: bool = False
    default: Any = None
    written: bool = False


@dataclass(frozen=True)
class Binding:
    parameters: tuple[Parameter, ...]
    tensors: tuple[Parameter, ...]  # the one that takes each tensor

    def arguments(
        self, tensors: Sequence[Any], attributes: Mapping[str, Any], convert: Callable[[Any, Parameter], Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """By position as far as the last argument that is given, with defaults in the gaps where they are known."""
        given: dict[str, list[Any]] = {}
        for parameter, tensor in zip(self.tensors, tensors, strict=True):
            given.setdefault(parameter.name, []).append(tensor)
        for each in self.parameters:
            if each.name in attributes and each.name not in given:
                given[each.name] = [convert(attributes[each.name], each)]
        in_order = (each for each in self.parameters if not each.keyword_only)
        positional = list(takewhile(lambda each: each.name in given or each.kind != "unknown", in_order))
        while positional and positional[-1].name not in given:
            positional.pop()
        args = [value for each in positional for value in given.pop(each.name, None) or [convert(each.default, each)]]
        return args, {name: value for name, [value] in given.items()}


def bind(
    overloads: Sequence[Sequence[Parameter]], tensors: Sequence[Given], attributes: Mapping[str, Any]
) -> Binding | None:
    """The overload that takes these tensors and suits the most attributes; the first of equals."""

    def suited(binding: Binding) -> tuple[int, int]:
        named = [each for each in binding.parameters if each.name in attributes]
        return len(named), sum(_suits(attributes[each.name], each) for each in named)

    fitting = filter(None, (_bind(tuple(overload), tensors, attributes) for overload in overloads))
    return max(fitting, key=suited, default=None)


def _bind(parameters: tuple[Parameter, ...], tensors: Sequence[Given], attributes: Mapping[str, Any]) -> Binding | None:
    takers: list[Parameter] = []
    for each in parameters:
        waiting = tensors[len(takers) :]
        if each.kind == "many":
            takers += [each] * len(waiting)
        elif waiting and _takes(each, waiting[0], attributes):
            takers.append(each)
        elif each.required and each.kind != "out" and each.name not in attributes:
            return None
    return Binding(parameters, tuple(takers)) if len(takers) == len(tensors) else None


def _takes(parameter: Parameter, tensor: Given, attributes: Mapping[str, Any]) -> bool:
    if parameter.kind == "unknown":
        # An attribute of this name is either the argument itself, or the values of the tensor that goes here.
        value = attributes.get(parameter.name)
        holds_values = isinstance(value, list | tuple) and len(deep_flat(value)) == tensor
        return parameter.name != "out" and (parameter.name not in attributes or holds_values)
    if tensor is None:
        return parameter.kind in ("tensor", "list")
    return parameter.kind == ("list" if isinstance(tensor, list) else "tensor")


def _suits(value: Any, parameter: Parameter) -> bool:
    if parameter.kind == "tensor":
        return isinstance(value, list | tuple)
    if isinstance(value, str):
        return "str" in parameter.type or "ScalarType" in parameter.type
    return isinstance(value, list | tuple) == ("List" in parameter.type)
