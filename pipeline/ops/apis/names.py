"""Resolve a name from a file to a tensor operator, and to nothing else that torch can do."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from importlib import import_module
from typing import Any

import torch

from pipeline.core.errors import GoldenError
from pipeline.ops.apis.signature import Parameter

_NAME = r"(?P<name>_?[A-Za-z]\w*)"
# By module: the prefix that its functions have among ATen's operators
_TORCH_MODULES = {
    "torch": "",
    "torch.Tensor": "",
    "torch.nn.functional": "",
    "torch.linalg": "linalg_",
    "torch.fft": "fft_",
    "torch.special": "special_",
}
# By namespace in `torch.ops`: the package that registers it, and the names of that package's own tensor functions
_LIBRARIES = {
    "aten": ("torch", ""),
    "npu": ("torch_npu", r"npu_\w+"),
    "torch_sip": ("torch_sip", r"(asd|rs)_\w+|conj|swap_last2_axes"),
}
# They take and return tensors, but change what a tensor refers to or where it lies.
_NOT_COMPUTING = re.compile(r"set_.*|cpu|cuda|_?pin_memory|record_stream|_?backward")

# A plugin gets the API's defaults, and on a machine without torch_npu only this table can tell them.
_KNOWN_SCHEMAS = {
    "npu_grouped_matmul_add_": "(Tensor(a!) self, Tensor x, Tensor weight, Tensor group_list, *, bool transpose_x=True,"
    " bool transpose_weight=False, int group_type=2, int? group_list_type=0) -> Tensor(a!)",
}


@dataclass(frozen=True)
class Api:
    function: Callable[..., Any] | None  # None if its library is not installed
    overloads: tuple[tuple[Parameter, ...], ...]  # none if they are not known
    names_outputs: bool = False  # takes each `out` tensor under a name of its own


@cache
def resolve(path: str) -> Api:
    if match := re.fullmatch(rf"torch\.ops\.(?P<space>\w+)\.{_NAME}(\.(?P<overload>[A-Za-z]\w*))?", path, re.ASCII):
        api = _registered(match["space"], match["name"], match["overload"])
    elif match := re.fullmatch(rf"(?P<module>[\w.]+)\.{_NAME}", path, re.ASCII):
        api = (_of_torch if match["module"] in _TORCH_MODULES else _of_vendor)(match["module"], match["name"])
    if not match or api is None or _NOT_COMPUTING.fullmatch(match["name"]):
        raise GoldenError(f"{path} is not a tensor operator of torch, torch_npu or torch_sip")
    return api


def _registered(space: str, name: str, overload: str | None) -> Api | None:
    if space not in _LIBRARIES:
        return None
    if not _load(_LIBRARIES[space][0]):
        return Api(None, _known(name))
    schemas = [each for each in _schemas(space, name) if overload in (None, each.overload_name or "default")]
    if not schemas:
        return None
    packet = getattr(getattr(torch.ops, space), name)
    return Api(getattr(packet, overload) if overload else packet, tuple(map(_parameters, schemas)), names_outputs=True)


def _of_torch(module: str, name: str) -> Api | None:
    function = inspect.getattr_static(reduce(getattr, module.split(".")[1:], torch), name, None)
    if not inspect.isroutine(function):
        return None
    own_name = getattr(function, "__name__", name).removeprefix(_TORCH_MODULES[module])
    schemas = _schemas("aten", _TORCH_MODULES[module] + name) or _schemas("aten", _TORCH_MODULES[module] + own_name)
    if not inspect.isfunction(function):
        return Api(function, tuple(map(_parameters, schemas))) if schemas else None
    # Written in Python: torch lists which of these work on tensors.
    listed = torch.overrides.get_overridable_functions()
    if function in listed[torch.nn.functional] + listed[torch.functional] or (
        schemas and function in listed[torch.Tensor]
    ):
        return Api(function, _own_signature(function) or tuple(map(_parameters, schemas)))
    return None


def _of_vendor(package: str, name: str) -> Api | None:
    space = next((space for space, (known, _) in _LIBRARIES.items() if known == package), None)
    if space is None:
        return None
    plain = re.fullmatch(_LIBRARIES[space][1], name)
    if not _load(package):
        return Api(None, _known(name))
    function, schemas = getattr(import_module(package), name, None), _schemas(space, name)
    if not callable(function) or not (schemas or plain):
        return None
    return Api(function, tuple(map(_parameters, schemas)) or _known(name) or _own_signature(function))


def _load(package: str) -> bool:
    try:
        return bool(import_module(package))
    except (ImportError, OSError, RuntimeError):  # absent, or installed without CANN
        return False


def _known(name: str) -> tuple[tuple[Parameter, ...], ...]:
    return (_parameters(torch._C.parse_schema(name + _KNOWN_SCHEMAS[name])),) if name in _KNOWN_SCHEMAS else ()


def _schemas(space: str, name: str) -> list[Any]:
    """The overloads that take a tensor and give or write one. `from_file` and `save` have none."""

    def computes(schema: Any) -> bool:
        inputs = [each for each in _parameters(schema) if each.kind in ("tensor", "list")]
        gives = any("Tensor" in str(each.type) for each in schema.returns)
        return bool(inputs) and (gives or any(each.written for each in inputs))

    return list(filter(computes, torch._C._jit_get_schemas_for_operator(f"{space}::{name}")))


def _parameters(schema: Any) -> tuple[Parameter, ...]:
    def parameter(argument: Any) -> Parameter:
        spelling = str(argument.real_type)
        kind: Any = "value" if "Tensor" not in spelling else "list" if "List" in spelling else "tensor"
        written = bool(argument.alias_info and argument.alias_info.is_write)
        return Parameter(
            argument.name,
            keyword_only=argument.kwarg_only,
            kind="out" if written and argument.kwarg_only else kind,
            type=spelling,
            required=not argument.has_default_value() and not spelling.startswith("Optional"),
            default=argument.default_value,
            written=written,
        )

    return tuple(map(parameter, schema.arguments))


def _own_signature(function: Callable[..., Any]) -> tuple[tuple[Parameter, ...], ...]:
    """Of a function written in Python, unless it only passes `*args` on."""

    def parameter(each: inspect.Parameter) -> Parameter:
        hint = "" if each.annotation is each.empty else str(each.annotation)
        kind: Any = "tensor" if "Tensor" in hint else "value" if hint else "unknown"
        kind = "unknown" if re.search(r"(?i)(list|sequence|tuple)\[.*Tensor", hint) else kind
        kind = "out" if each.name == "out" else kind
        required = each.default is each.empty
        default = None if required else each.default
        return Parameter(each.name, each.kind is each.KEYWORD_ONLY, kind, required=required, default=default)

    parameters = inspect.signature(function).parameters.values() if inspect.isfunction(function) else []
    if not parameters or any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return ()
    return (tuple(parameter(each) for each in parameters if each.kind is not each.VAR_KEYWORD),)
