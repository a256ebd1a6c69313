"""Paths and other text as callers give them. One path is accepted wherever several may go."""

from collections.abc import Iterable
from pathlib import Path

from pipeline.core.errors import GoldenError

Paths = str | Path | Iterable[str | Path]


def as_paths(paths: Paths) -> tuple[Path, ...]:
    stated = [paths] if isinstance(paths, str | Path) else list(paths)
    refuse_empty(path=stated)
    return tuple(map(Path, stated))


def as_folders(paths: Paths) -> tuple[str, ...]:
    """As an environment variable names them."""
    return tuple(str(path.resolve()) for path in as_paths(paths))


def refuse_empty(**stated: object) -> None:
    """An empty text, as from a variable that is not set, must not pass for an option that was left out."""
    for name, value in stated.items():
        if any(isinstance(each, str) and not each.strip() for each in (value if isinstance(value, list) else [value])):
            raise GoldenError(f"{name} is given an empty value; is a variable not set?")
