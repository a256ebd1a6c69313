"""Find operators by name: those in --plugin files, else installed entry points, else the library's."""

import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

from pipeline.core.errors import GoldenError, unknown
from pipeline.core.records import Owner
from pipeline.ops import library
from pipeline.ops import plugins as plugin_files
from pipeline.ops.checking import construct
from pipeline.ops.operator import Operator
from pipeline.runtime.user_code import entered, load

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

BUILT_IN = tuple(module.name for module in iter_modules(library.__path__) if module.ispkg)
ENTRY_POINT_GROUP = "npu_golden.operators"


class Registry:
    """Nothing is imported until a name is asked for."""

    def __init__(self, plugins: Sequence[Path] = ()) -> None:
        self._paths = [Path(path) for path in plugins]
        self._loaded: dict[str, type[Operator]] = {}
        self._broken: dict[Path, str] = {}
        self._files: dict[str, tuple[Path, ...]] = {}

    def names(self) -> list[str]:
        names = [*BUILT_IN, *self._plugins, *self._installed]
        if self._broken:  # such a file costs only the names that no other defines, since any of those may be its own
            raise GoldenError("; ".join(self._broken.values()))
        return list(dict.fromkeys(names))

    def __contains__(self, name: object) -> bool:
        return name in BUILT_IN or name in self._plugins or name in self.names()

    def owner(self, name: str) -> Owner:
        return "user" if name in self._plugins or name in self._installed or name not in BUILT_IN else "library"

    def get(self, name: str) -> type[Operator]:
        if name not in self._loaded:
            self._loaded[name] = self._load(name)
        return self._loaded[name]

    def build(self, name: str, params: Mapping[str, Any]) -> Operator:
        """One case's operator. Raises `FieldError` with the name of the parameter that is wrong."""
        with entered(operator := self.get(name)):
            return construct(operator, params)

    def files(self, name: str) -> tuple[Path, ...]:
        """The user's code behind an operator: its own file first, then the Python files beside it."""
        if self.owner(name) == "library":
            return ()
        if name not in self._files:
            module = sys.modules[self.get(name).__module__]
            home = self._plugins[name][1] if name in self._plugins else Path(module.__file__ or "")
            self._files[name] = plugin_files.with_siblings(home)
        return self._files[name]

    def _load(self, name: str) -> type[Operator]:
        if name in self._plugins:
            return self._plugins[name][0]
        if self.owner(name) == "library":
            self._require_no_broken_rival(name)
            [operator] = plugin_files.operators_in(import_module(f"pipeline.ops.library.{name}.operator"))
            return operator
        if name not in self.names():
            raise GoldenError(unknown("operator", name, self.names()))
        entry = self._installed[name]
        with plugin_files.loading(f"entry point {name} = {entry.value}"):
            load(entry.module)
            return plugin_files.as_operator(entry.load())

    def _require_no_broken_rival(self, name: str) -> None:
        """A file that does not load may be meant to replace this operator, whose kernel must not run in its place."""
        for file, problem in self._broken.items():
            if name.encode() in file.read_bytes():
                raise GoldenError(problem)

    @cached_property
    def _plugins(self) -> dict[str, tuple[type[Operator], Path]]:
        found: dict[str, tuple[type[Operator], Path]] = {}
        for file in plugin_files.find(self._paths):
            try:
                operators = plugin_files.load(file)
            except GoldenError as problem:
                self._broken[file] = str(problem)
                continue
            for operator in operators:
                first, home = found.setdefault(operator.name, (operator, file))
                if first is not operator and not plugin_files.are_copies(home, file):
                    raise GoldenError(f"{file}: operator {operator.name!r} is already defined in {home}")
        return found

    @cached_property
    def _installed(self) -> dict[str, "EntryPoint"]:
        from importlib.metadata import entry_points

        return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}
