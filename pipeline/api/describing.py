"""What an operator's class says of itself."""

import inspect
import re
from contextlib import suppress
from dataclasses import MISSING, Field, dataclass, fields
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import yaml

from pipeline.core.dtypes import DType
from pipeline.core.records import GoldenCase
from pipeline.ops.operator import Operator
from pipeline.ops.registry import Registry

# A field, with the comment above it or beside it.
_FIELD = re.compile(r"^(?P<above>(?: +#.*\n)*) {4}(?P<name>\w+): .*?(?:  # (?P<beside>.*))?$", re.MULTILINE)
_GUESSES: dict[Any, Any] = {int: 16, float: 1.0, complex: 1.0, bool: False, DType: "float16", dict: {}}


@dataclass(frozen=True, kw_only=True)
class Parameter:
    name: str
    type: str
    default: str | None  # as a suite would write it; None if the parameter is required
    meaning: str


@dataclass(frozen=True, kw_only=True)
class Description:
    name: str
    source: str  # `library`, or the user's file
    about: str  # its docstring
    parameters: tuple[Parameter, ...]
    kernels: dict[str, str]  # by backend
    suite: str  # YAML with one small case
    case: GoldenCase | None = None  # that case; its tensors give dtype and shape, but not values
    problem: str = ""  # why that case could not be generated


def describe(name: str, registry: Registry) -> Description:
    operator, files = registry.get(name), registry.files(name)
    hints, given = get_type_hints(operator), [field for field in fields(operator) if field.init]
    meanings = _comments(operator)
    guesses = {field.name: _guess(hints[field.name]) for field in given if _default(field) is None}
    params = _yaml(guesses | dict(operator.declared("example")))
    about = inspect.cleandoc(vars(operator).get("__doc__") or "")
    return Description(
        name=name,
        source=str(files[0]) if files else "library",
        about="" if about.startswith(f"{operator.__name__}(") else about,  # what `dataclass` puts where there is none
        parameters=tuple(
            Parameter(name=f.name, type=_type(hints[f.name]), default=_default(f), meaning=meanings.get(f.name, ""))
            for f in given
        ),
        kernels=_kernels(operator),
        suite=f"cases:\n  - id: {_yaml(f'{name}_small')}\n    op: {_yaml(name)}\n    params: {params}\n",
    )


def _kernels(operator: type[Operator]) -> dict[str, str]:
    vendor = operator.declared("aclnn").partition("(")[0] or operator.declared("vendor_api")
    found = {}
    for backend in ("ascend", "cpu", "cuda"):
        method = next((name for name in (f"kernel_{backend}", "kernel") if callable(getattr(operator, name, 0))), "")
        found[backend] = (vendor if backend == "ascend" else "") or (method and f"{operator.__name__}.{method}")
    return {backend: kernel for backend, kernel in found.items() if kernel}


def _comments(operator: type[Operator]) -> dict[str, str]:
    found = {}
    for owner in reversed(operator.__mro__):
        with suppress(OSError, TypeError):  # no source, as in a notebook
            for field in _FIELD.finditer(inspect.getsource(owner)):
                found[field["name"]] = field["beside"] or " ".join(field["above"].replace("# ", "").split())
    return found


def _default(field: "Field[Any]") -> str | None:
    if field.default_factory is not MISSING:
        return _yaml(field.default_factory())
    return None if field.default is MISSING else _yaml(field.default)


def _type(hint: Any) -> str:
    origin, arguments = get_origin(hint) or hint, [each for each in get_args(hint) if each is not NoneType]
    if origin is Literal:
        return " | ".join(map(_yaml, arguments))
    if origin in (Union, UnionType):
        return " | ".join(map(_type, arguments))
    if origin in (tuple, list):
        members = ["..." if each is ... else _type(each) for each in arguments] + ["..."] * (origin is list)
        return f"[{', '.join(members) or '...'}]"
    return str(getattr(origin, "__name__", origin)).lower()


def _guess(hint: Any) -> Any:
    """A value for a required parameter that the operator's `example` does not give."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Literal:
        return arguments[0]
    if origin in (Union, UnionType):
        return _guess(arguments[0])
    if origin in (tuple, list):
        return [_guess(arguments[0] if each is ... else each) for each in arguments]
    return _GUESSES.get(origin)


def _yaml(value: Any) -> str:
    flow = yaml.safe_dump([_plain(value)], default_flow_style=True, sort_keys=False, allow_unicode=True, width=1 << 30)
    return flow.strip()[1:-1]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    return value if isinstance(value, int | float | str | NoneType) else str(value).strip("()")
