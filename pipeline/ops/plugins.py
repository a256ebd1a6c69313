"""Load users' operators from Python files."""

import ast
import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import xxhash

from pipeline.core.errors import GoldenError
from pipeline.ops.operator import Operator

_MODULE_PREFIX = "npu_golden_plugin_"
_on_path: set[Path] = set()  # the plugin folders that we added to `sys.path`


def find(paths: Sequence[Path]) -> list[Path]:
    """The files that import `pipeline`. Others, such as TTK's plugins, must not be executed here."""
    files: list[Path] = []
    for path in paths:
        if not path.exists():
            raise GoldenError(f"plugin {path} does not exist")
        inside = (file for file in path.rglob("*.py") if not _is_private(file.relative_to(path)))
        files += sorted(inside) if path.is_dir() else [path]
    return [file for file in dict.fromkeys(file.resolve() for file in files) if _imports_pipeline(file)]


def forget_others(files: Sequence[Path]) -> None:
    """Undo the loading of plugins from other folders, whose modules would shadow these files' own in a notebook."""
    for folder in _on_path - {file.parent for file in files}:
        _on_path.remove(folder)
        sys.path[:] = [entry for entry in sys.path if entry != str(folder)]
        for name, module in list(sys.modules.items()):
            if (file := getattr(module, "__dict__", {}).get("__file__")) and Path(file).is_relative_to(folder):
                top = Path(file).relative_to(folder).parts[0].removesuffix(".py")
                if name.partition(".")[0] == top != "pipeline" or name.startswith(_MODULE_PREFIX):
                    del sys.modules[name]


def load(file: Path) -> list[type[Operator]]:
    with loading(f"plugin {file}"):
        source = file.read_bytes()
        # Named by content, so that an operator pickled in one process is found in another, whatever the path there.
        name = f"{_MODULE_PREFIX}{xxhash.xxh3_64_hexdigest(source)}"
        if name not in sys.modules:
            if str(file.parent) not in sys.path:
                sys.path.append(str(file.parent))
                _on_path.add(file.parent)
            _require_own_siblings(file)
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = str(file)
            # Without bytecode files, for it or its siblings: they can hide an edit made within the same second.
            before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
            try:
                exec(compile(source, file, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
            finally:
                sys.dont_write_bytecode = before
        return operators_in(sys.modules[name])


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


def with_siblings(file: Path) -> tuple[Path, ...]:
    """A file, the Python files beside it, and those in the folders beside it that any of these import."""
    files = [file, *sorted(sibling for sibling in file.parent.glob("*.py") if sibling != file)]
    folders = {folder.name: folder for folder in file.parent.iterdir() if folder.is_dir()}
    for member in files:  # grows on the way
        if folders:
            with suppress(SyntaxError, ValueError, OSError):  # then it cannot have been imported either
                for name in sorted(_imports(member) & folders.keys()):
                    files += sorted(folders.pop(name).rglob("*.py"))
    return tuple(files)


@contextmanager
def loading(what: str) -> Iterator[None]:
    """Turn whatever a user's code raises into one line that names it."""
    try:
        yield
    except GoldenError as problem:
        raise GoldenError(f"{what}: {problem}") from None
    except (Exception, SystemExit) as problem:
        raise GoldenError(f"{what} cannot be loaded: {type(problem).__name__}: {problem}") from None


def _is_operator(member: object) -> bool:
    """Asks the member's own type, because on Python 3.10 an alias such as `NDArray[Any]` claims to be a class."""
    return issubclass(type(member), type) and issubclass(cast(type, member), Operator)


def _is_private(relative: Path) -> bool:
    return any(part.startswith(("_", ".")) or part == "site-packages" for part in relative.parts)


def _imports_pipeline(file: Path) -> bool:
    try:
        return b"pipeline" in file.read_bytes() and "pipeline" in _imports(file)
    except (SyntaxError, ValueError, OSError):
        return True  # loading it names the problem


def _require_own_siblings(file: Path) -> None:
    """Python has one module of a name, so of two plugins with a `utils.py` each, one would silently get the other's."""
    files = [file]
    for member in files:  # grows on the way
        for name in sorted(_imports(member)):
            places = (file.parent / name / "__init__.py", file.parent / f"{name}.py")
            if (own := next(filter(Path.is_file, places), None)) and own not in files:
                found = getattr(sys.modules.get(name) or find_spec(name), "__dict__", {})
                used = Path(found.get("__file__") or found.get("origin") or own)
                if not used.is_file() or any(map(used.is_relative_to, (sys.prefix, sys.base_prefix))):
                    continue  # a library, which is meant: plugins have names such as `select.py`
                if used.resolve() != own.resolve() and (used.stem != name or used.read_bytes() != own.read_bytes()):
                    raise GoldenError(f"`import {name}` would give {used}, not {own}: rename one of them")
                files.append(own)


def _imports(file: Path) -> set[str]:
    """The top-level names that a file imports."""
    nodes = list(ast.walk(ast.parse(file.read_bytes(), file.name)))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return {module.partition(".")[0] for module in modules}
