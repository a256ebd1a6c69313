"""Execute plugin files, in a worker process. Each sees its own siblings, though many are called `utils.py`."""

import inspect
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from pipeline.core.errors import GoldenError
from pipeline.sources.ttk.plugins import Reference


@dataclass
class _Loaded:
    """One plugin file, with the search path and the modules that are its own."""

    path: list[str]
    modules: dict[str, ModuleType] = field(default_factory=dict)
    module: ModuleType | None = None


_loaded: dict[tuple[Path, bytes], _Loaded] = {}


@contextmanager
def running(reference: Reference, seed: int = 0) -> Iterator[Any]:
    """Yields what `reference` names, with the global random generators seeded. Call it within the block."""
    file, text = reference.file, reference.file.read_bytes()
    loaded = _loaded.setdefault((file, text), _Loaded([str(file.parent), *sys.path]))
    with _own_imports(loaded, file.parent):
        if loaded.module is None:
            module = ModuleType(f"ttk_plugin_{list(_loaded).index((file, text))}")
            module.__file__ = str(file)
            sys.modules[module.__name__] = module
            seed_globals(0)
            exec(compile(text, file, "exec", dont_inherit=True), vars(module))
            if any(b"torch" in each.read_bytes() for each in (file, *_imported_from(file.parent))) and find_spec(
                "torch"
            ):
                import_module("torch")  # a plugin that imports it inside a function would find it unseeded
            loaded.module = module
        if not hasattr(loaded.module, reference.name):
            raise GoldenError(f"{file} declares {reference.name}, but does not define it")
        target = getattr(loaded.module, reference.name)
        seed_globals(seed)
        yield getattr(target, reference.member) if reference.member else target


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def accepted(
    function: Callable[..., Any], keywords: Mapping[str, Any], positional: Sequence[Any] = ()
) -> dict[str, Any]:
    """All the keywords if it takes `**kwargs`, else those that it names; never one that `positional` fills."""
    parameters = list(inspect.signature(function).parameters.values())
    filled = [each.name for each in parameters[: len(positional)] if each.kind is each.POSITIONAL_OR_KEYWORD]
    named = {each.name for each in parameters}
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
    return {key: value for key, value in keywords.items() if key not in filled and (takes_all or key in named)}


def call_class(golden: Any, named: Mapping[str, Any]) -> Any:
    """`__init__` and `__call__` each get the inputs and attributes that they name."""
    instance = golden(**accepted(golden, named))
    return instance(**accepted(instance, named))


def library_of(function: object) -> str:
    return (getattr(function, "__module__", None) or "").partition(".")[0]


@contextmanager
def _own_imports(loaded: _Loaded, folder: Path) -> Iterator[None]:
    path, bytecode = sys.path, sys.dont_write_bytecode
    shadowed = {*loaded.modules, *(each.stem for each in _imported_from(folder) if _is_users(each.stem))}
    hidden = {name: sys.modules.pop(name) for name in shadowed if name in sys.modules}
    before = set(sys.modules)
    sys.modules.update(loaded.modules)
    # Bytecode would litter the user's folder, and outlive an edit made within the same second.
    sys.path, sys.dont_write_bytecode = list(loaded.path), True
    try:
        yield
    finally:
        loaded.path, sys.path, sys.dont_write_bytecode = sys.path, path, bytecode
        new = set(sys.modules) - before
        own = {name for name in new if "." not in name and (name in loaded.modules or _is_sibling(name, folder))}
        loaded.modules = {name: sys.modules.pop(name) for name in new if name.partition(".")[0] in own}
        sys.modules.update(hidden)


def _imported_from(folder: Path) -> list[Path]:
    """The files in `folder` that have the name of a loaded module."""
    return [file for file in folder.glob("*.py") if file.stem in sys.modules]


def _is_users(name: str) -> bool:
    """Such as a sibling of another kind of plugin, which stays imported."""
    file = getattr(sys.modules[name], "__file__", None)
    return bool(file) and name != "pipeline" and not str(file).startswith((sys.prefix, sys.base_prefix))


def _is_sibling(name: str, folder: Path) -> bool:
    """Whether the module lies beside the plugin, or was found only through a path that the plugin added."""
    members = getattr(sys.modules[name], "__dict__", {})  # not `__spec__`, which a plugin may have assigned
    if not (file := members.get("__file__")) and "__path__" not in members:
        return False
    module = sys.modules.pop(name)
    try:
        usual = find_spec(name)
    finally:
        sys.modules[name] = module
    return usual is None or (usual.origin != file and usual.origin != "frozen") or file == str(folder / f"{name}.py")
