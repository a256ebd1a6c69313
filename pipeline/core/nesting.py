"""Arguments that are a tensor, absent, or a list of those: flat and nested."""

from collections.abc import Iterator, Sequence
from typing import Any


def flat(nested: Sequence[Any]) -> list[Any]:
    """Absent entries keep their place."""
    return [member for entry in nested for member in (entry if isinstance(entry, list) else [entry])]


def nest(members: Sequence[Any], like: Sequence[Any]) -> list[Any]:
    """Undo `flat`."""
    rest: Iterator[Any] = iter(members)
    return [[next(rest) for _ in entry] if isinstance(entry, list) else next(rest) for entry in like]


def flat_names(names: Sequence[str], like: Sequence[Any]) -> list[str]:
    return flat(
        [
            [f"{name}/{i}" for i in range(len(entry))] if isinstance(entry, list) else name
            for name, entry in zip(names, like, strict=True)
        ]
    )


def present_names(names: Sequence[str], like: Sequence[Any]) -> list[str]:
    return [name for name, member in zip(flat_names(names, like), flat(like), strict=True) if member is not None]


def deep_flat(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in deep_flat(item)] if isinstance(value, tuple | list) else [value]
