"""Load users' operators from Python files."""

import ast
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from pipeline.core.errors import GoldenError
from pipeline.ops.operator import Operator
from pipeline.runtime import user_code
from pipeline.runtime.neighbours import code_beside, mentioned

loading, with_siblings = user_code.loading, code_beside


def find(paths: Sequence[Path]) -> list[Path]:
    """The files that import `pipeline`. Others, such as TTK's plugins, must not be executed here."""
    files: list[Path] = []
    for path in paths:
        if not path.exists():
            raise GoldenError(f"plugin {path} does not exist")
        inside = (file for file in path.rglob("*.py") if file.is_file() and not _is_private(file, path))
        files += sorted(inside) if path.is_dir() else [path]
    return [file for file in dict.fromkeys(file.resolve() for file in files) if _imports_pipeline(file)]


def load(file: Path) -> list[type[Operator]]:
    with loading(f"plugin {file}"):
        loaded = user_code.load(file)
        with loaded.entered():
            return operators_in(loaded.module)


def are_copies(one: Path, other: Path) -> bool:
    """As in a `build` folder: two files that are the same, with all that they load."""
    return one != other and user_code.load(one).reads().contents() == user_code.load(other).reads().contents()


def operators_in(module: ModuleType) -> list[type[Operator]]:
    """The operators that a module defines. A class without a `name` is a base for others."""
    classes = [member for member in vars(module).values() if _is_operator(member)]
    own = [member for member in dict.fromkeys(classes) if member.__module__ == module.__name__]
    return [as_operator(member) for member in own if "name" in vars(member)]


def as_operator(kind: Any) -> type[Operator]:
    """Check a class, and make it and its bases dataclasses where their author left that out."""
    if not _is_operator(kind):
        raise GoldenError(f"{kind!r} is not a subclass of pipeline.ops.Operator")
    if inspect.isabstract(kind):
        raise GoldenError(f"{kind.__name__} must define {', '.join(sorted(kind.__abstractmethods__))}")
    if kind.reference is None and kind.golden is Operator.golden:
        raise GoldenError(f"{kind.__name__} must define reference or golden")
    for base in reversed(kind.__mro__):
        if issubclass(base, Operator) and "__dataclass_fields__" not in vars(base):
            dataclass(frozen=True, kw_only=True)(base)
    return cast(type[Operator], kind)


def _is_operator(member: object) -> bool:
    """Asks the member's own type, because on Python 3.10 an alias such as `NDArray[Any]` claims to be a class."""
    return issubclass(type(member), type) and issubclass(cast(type, member), Operator)


def _is_private(file: Path, root: Path) -> bool:
    return any(part.startswith(("_", ".")) or part == "site-packages" for part in file.relative_to(root).parts)


def _imports_pipeline(file: Path) -> bool:
    try:
        source = file.read_bytes()
        return b"pipeline" in source and bool(ast.parse(source)) and "pipeline" in mentioned(file)[0]
    except (SyntaxError, ValueError, OSError):
        return True  # loading it names the problem
