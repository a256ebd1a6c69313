"""A case's parameters, and their strict JSON form."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from pipeline.core.errors import GoldenError


class Params(Mapping[str, Any]):
    """Names to plain values: None, bool, int, float (nan and inf too), complex, str, and lists, tuples and dicts."""

    __slots__ = ("_values",)

    def __init__(self, values: Mapping[str, Any] | None = None) -> None:
        self._values = dict(values or {})

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Params({self._values!r})"

    def to_json(self) -> dict[str, Any]:
        return {name: _to_json(value) for name, value in self._values.items()}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Params":
        return cls({name: _from_json(value) for name, value in values.items()})


def _to_json(value: Any) -> Any:
    """What JSON lacks becomes an object with one key that names the type."""
    match value:
        case float():
            return float(value) if math.isfinite(value) else {"float": str(value)}
        case None | int() | str():
            return value
        case list():
            return [_to_json(item) for item in value]
        case tuple():
            return {"tuple": _to_json(list(value))}
        case complex():
            return {"complex": _to_json([value.real, value.imag])}
        case dict():
            return {"dict": [_to_json(list(item)) for item in value.items()]}
    raise GoldenError(f"a parameter cannot be of type {type(value).__name__}")


def _from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_from_json(item) for item in value]
    if isinstance(value, dict):
        [(kind, content)] = value.items()
        return _BUILDERS[kind](_from_json(content))
    return value


_BUILDERS: dict[str, Any] = {"float": float, "tuple": tuple, "dict": dict, "complex": lambda parts: complex(*parts)}
