"""Check plain values, as a suite gives them, against the annotations of an operator's fields."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import MISSING, fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from pipeline.core.dtypes import DType, get_dtype
from pipeline.core.errors import FieldError, GoldenError, unknown

Checked = TypeVar("Checked")
Converter = Callable[[Any], Any]


def construct(kind: type[Checked], params: Mapping[str, Any]) -> Checked:
    """Make the dataclass from plain values, or raise `FieldError`."""
    converters, required = _signature(cast(Any, kind))
    values = {}
    for name, value in params.items():
        if name not in converters:
            raise FieldError(str(name), unknown("parameter", name, converters))
        try:
            values[name] = converters[name](value)
        except GoldenError as problem:
            raise FieldError(name, str(problem)) from None
    if missing := [name for name in required if name not in values]:
        others = f" (and so are {', '.join(missing[1:])})" if missing[1:] else ""
        raise FieldError(missing[0], f"this required parameter is missing{others}")
    return kind(**values)


def takes_fractions(kind: Any, name: str) -> bool:
    """Whether a parameter, or a member of it, is annotated as a float or a complex number."""
    hints = [get_type_hints(kind)[name]]
    for hint in hints:  # grows on the way
        hints += get_args(hint)
    return float in hints or complex in hints


def at_least(operator: object, least: int, *names: str) -> None:
    """Refuse a parameter below `least`. A tuple is checked member by member, and None passes."""
    for name in names:
        value = getattr(operator, name)
        members = value if isinstance(value, tuple) else (value,)
        if value is not None and members and min(members) < least:
            raise FieldError(name, f"must be at least {least}, got {min(members)}")


def one_of(operator: object, name: str, *dtypes: DType | str) -> None:
    choices = list(map(get_dtype, dtypes))
    if (dtype := getattr(operator, name)) not in choices:
        raise FieldError(name, f"expected {' or '.join(choice.name for choice in choices)}, got {dtype.name}")


def default(operator: object, name: str, value: object) -> None:
    """In `__post_init__`: give a parameter that was left out (None) a default that depends on others."""
    if getattr(operator, name) is None:
        object.__setattr__(operator, name, value)


@cache
def _signature(kind: Any) -> tuple[dict[str, Converter], list[str]]:
    try:
        hints = get_type_hints(kind)
    except NameError as problem:
        raise GoldenError(f"the annotations of {kind.__name__} cannot be read: {problem}") from None
    given = [field for field in fields(kind) if field.init]
    required = [field.name for field in given if field.default is MISSING and field.default_factory is MISSING]
    return {field.name: _converter(hints[field.name]) for field in given}, required


def _converter(hint: Any) -> Converter:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Literal:
        return _choice(arguments)
    if origin in (Union, UnionType):
        return _union([_converter(member) for member in arguments if member is not NoneType], NoneType in arguments)
    if origin in (tuple, list):
        members = [_converter(member) for member in arguments or (Any,) if member is not ...]
        return _sequence(origin, members, fixed=origin is tuple and bool(arguments) and ... not in arguments)
    if origin not in _SCALARS:
        raise GoldenError(f"a parameter cannot be annotated {hint!r}")
    return _SCALARS[origin]


def _expected(what: str, value: object) -> GoldenError:
    return GoldenError(f"expected {what}, got {value!r:.80}")


def _integer(value: Any) -> int:
    if type(value) is int:
        return value
    with suppress(GoldenError):
        if (number := _real(value)).is_integer() and abs(number) <= 2**53:
            return int(number)
    raise _expected("a whole number", value)


def _real(value: Any) -> float:
    if not isinstance(value, bool):
        with suppress(TypeError, ValueError, OverflowError):
            return float(value)
    raise _expected("a number", value)


def _complex(value: Any) -> complex:
    with suppress(GoldenError, ValueError):
        if isinstance(value, list | tuple) and len(value) == 2:
            return complex(_real(value[0]), _real(value[1]))
        if isinstance(value, str):
            text = value.replace(" ", "").lower().strip("()")
            return complex(f"{text[:-1]}j" if text.endswith("i") else text)
        return value if isinstance(value, complex) else complex(_real(value))
    raise _expected("a number such as 2, 1+2j or [1, 2]", value)


def _boolean(value: Any) -> bool:
    if (text := str(value).strip().lower()) not in ("true", "false"):
        raise _expected("true or false", value)
    return text == "true"


def _instance(kind: Any, what: str, convert: Converter) -> Converter:
    def checked(value: Any) -> Any:
        if not isinstance(value, kind):
            raise _expected(what, value)
        return convert(value)

    return checked


def _choice(choices: tuple[Any, ...]) -> Converter:
    by_text = {str(choice).lower(): choice for choice in choices}

    def checked(value: Any) -> Any:
        if value in choices and type(value) in map(type, choices):
            return value
        if (text := str(value).strip().lower()) not in by_text:
            raise GoldenError(unknown("value", value, map(str, choices)))
        return by_text[text]

    return checked


def _union(members: list[Converter], optional: bool) -> Converter:
    def checked(value: Any) -> Any:
        if value is None and optional:
            return None
        for member in members[:-1]:
            with suppress(GoldenError):
                return member(value)
        return members[-1](value)

    return checked


def _sequence(kind: Any, members: list[Converter], *, fixed: bool) -> Converter:
    def checked(value: Any) -> Any:
        if not isinstance(value, list | tuple) or (fixed and len(value) != len(members)):
            raise _expected(f"a list of {len(members)}" if fixed else "a list", value)
        return kind([members[i if fixed else 0](item) for i, item in enumerate(value)])

    return checked


_SCALARS: dict[Any, Converter] = {
    int: _integer,
    float: _real,
    complex: _complex,
    bool: _boolean,
    str: _instance(str, "text", str),
    dict: _instance(Mapping, "a mapping", dict),
    DType: _instance(str | DType, "the name of a dtype", get_dtype),
    Any: lambda value: value,
}
