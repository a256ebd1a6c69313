"""Call what plugin files declare, in a worker process."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from pipeline.core.errors import GoldenError
from pipeline.numerics.calling import seed_globals
from pipeline.runtime.user_code import UserFile, load
from pipeline.sources.ttk.plugins import Reference


@contextmanager
def running(reference: Reference, seed: int = 0) -> Iterator[Any]:
    """Yields what `reference` names, with the global random generators seeded. Call it within the block."""
    seed_globals(0)
    file = load(reference.file)
    _import_torch_for(file)
    if not hasattr(file.module, reference.name):
        raise GoldenError(f"{reference.file} declares {reference.name}, but does not define it")
    target = getattr(file.module, reference.name)
    seed_globals(seed)
    with file.entered():
        yield getattr(target, reference.member) if reference.member else target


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


@cache
def _import_torch_for(file: UserFile) -> None:
    """A plugin that imports it inside a function would find it unseeded."""
    code = (path for path in file.reads().files() if path.suffix == ".py" and path.is_file())
    if any(b"torch" in path.read_bytes() for path in code) and find_spec("torch"):
        import_module("torch")
