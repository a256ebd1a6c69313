"""Find the code that runs a case, and call it by keyword."""

import inspect
import pickle
import pkgutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from pipeline.core.chips import CHIPS, not_for
from pipeline.core.errors import GoldenError, unknown
from pipeline.ops.registry import Registry
from pipeline.runtime.workers import describe
from pipeline.stages.execute import cann
from pipeline.stages.execute.messages import Job, Setup
from pipeline.stages.execute.worker.user_code import load_file, named_siblings

Origin = Literal["plain", "vendor", "api", "plugin", "file"]
Tensors = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """The code for one case. `bind` takes the device inputs and output buffers, and gives the call to time."""

    origin: Origin
    bind: Callable[[Tensors, Tensors], Callable[[], Any]]
    names: Collection[str] = ()  # the arguments that it names
    scratch: Collection[str] = ()  # inputs that the contract lets it overwrite


class Kernels:
    """A built-in operator's `kernels.py` defines `plain`, `ascend`, `ASCEND_API` and, if it has any, `scratch`."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._registry = Registry(setup.plugins)
        self._file = load_file(setup.kernels) if setup.kernels else None
        self._unloadable: dict[str, str] = {}
        self.labels = {op: self._label(op) for op in (*setup.operators, *setup.foreign, *setup.named_apis)}

    def files(self) -> list[Path]:
        """The user's code. Every plugin counts, used or not, so that shards with different operators agree."""
        setup, registry = self._setup, self._registry
        operators = registry.names() if setup.plugins else [op for op in setup.operators if op in registry]
        files = [path for op in operators for path in registry.files(op)]
        return [*files, setup.kernels, *named_siblings(setup.kernels)] if setup.kernels else files

    def unsupported(self, job: Job, chip: str) -> str | None:
        """Why the case must not be launched on this Ascend chip."""
        if reason := not_for(chip, job.products):
            return reason
        origin = self._origin(job.op)
        if origin == "vendor" and chip not in CHIPS:
            return f"the vendor's kernel is known only on {', '.join(CHIPS)}, not {chip}"
        return self._registry.build(job.op, job.params).unsupported(chip) if origin in ("vendor", "plugin") else None

    def find(self, job: Job) -> Kernel:
        """Raises `GoldenError`, before the device is touched, if the case cannot be called."""
        origin = self._origin(job.op)
        if origin == "api":
            call = pkgutil.resolve_name(self._setup.api_resolver)(job.op, job.params, job.call, tuple(job.outputs))
            return Kernel(origin=origin, bind=lambda inputs, outputs: partial(call, inputs))
        if origin == "plugin":
            return _by_keyword(self._registry.build(job.op, job.params).kernel, job, origin)  # type: ignore[attr-defined]
        built_in = self._torch_half(job.op)
        if origin == "vendor":
            self._import_library(built_in)
        name = "ascend" if origin == "vendor" else "plain"
        kernel = _by_keyword(self._from_file(job.op) if self._file else getattr(built_in, name), job, origin)
        scratch = getattr(built_in, "scratch", None)
        return replace(kernel, scratch=scratch(job.params)) if scratch and not job.call else kernel

    def _origin(self, op: str) -> Origin:
        if self._file:
            return "file"
        if op in self._setup.named_apis:
            return "api"
        if not self._registry.is_builtin(op):
            return "plugin"
        return "vendor" if self._setup.backend == "ascend" else "plain"

    def _label(self, op: str) -> str:
        """Raises if nothing can run the operator, so that a misspelt name never tests another kernel."""
        if self._setup.kernels:
            return f"{self._setup.kernels.name}:{getattr(self._from_file(op), '__name__', op)}"
        if op in self._setup.named_apis:
            return op
        if op in self._setup.foreign:
            raise GoldenError(f"the {op} cases name no API to call: pass --kernels FILE.py, or use `golden export`")
        if op not in self._registry:
            raise GoldenError(f"operator {op!r} is not built in: pass its --plugin, or --kernels FILE.py")
        if built_in := self._torch_half(op):
            return str(built_in.ASCEND_API) if self._origin(op) == "vendor" else f"plain torch {op}"
        operator = self._registry.get(op)
        if not callable(getattr(operator, "kernel", None)):
            raise GoldenError(f"operator {op!r} has no `kernel` method: add one, or pass --kernels FILE.py")
        return f"plugin {operator.__name__}.kernel"

    def _from_file(self, op: str) -> Callable[..., Any]:
        """An operator named `torch.add` is the function `torch_add`."""
        assert self._file
        defined = {name: value for name, value in vars(self._file).items() if callable(value)}
        if function := defined.get(name := op.replace(".", "_")):
            return function  # type: ignore[no-any-return]
        public = [name for name in defined if not name.startswith("_")]
        raise GoldenError(f"{self._setup.kernels} has no function for operator {op}: {unknown('name', name, public)}")

    def _torch_half(self, op: str) -> Any:
        return import_module(f"pipeline.ops.library.{op}.kernels") if self._registry.is_builtin(op) else None

    def _import_library(self, built_in: ModuleType) -> None:
        """Tried once only: a half-loaded extension gives another error, or worse, the second time."""
        library = built_in.ASCEND_API.partition(".")[0]
        if library not in self._unloadable:
            try:
                import_module(library)
                return
            except Exception as error:
                self._unloadable[library] = describe(error)
        cause = self._unloadable[library]
        raise GoldenError(f"{library} does not load ({cause}): {cann.remedy(cause)}")


def _by_keyword(function: Callable[..., Any], job: Job, origin: Origin) -> Kernel:
    names, required, takes_all = _signature(function)
    offered = [*job.inputs, *job.params, *(name.partition("/")[0] for name in job.outputs)]
    if absent := [name for name in required if name not in offered]:
        raise GoldenError(f"the kernel needs an argument that this case lacks: {unknown('name', absent[0], offered)}")

    params = pickle.dumps(dict(job.params))  # each launch gets its own, since a kernel may change a list

    def bind(inputs: Tensors, outputs: Tensors) -> Callable[[], Any]:
        values = pickle.loads(params) | inputs
        arguments = {name: value for name, value in values.items() if takes_all or name in names}
        buffers = {name: buffer for name, buffer in outputs.items() if name in names and name not in inputs}
        return partial(function, **(arguments | buffers))

    return Kernel(origin=origin, bind=bind, names=names)


@lru_cache(maxsize=64)
def _signature(function: Callable[..., Any]) -> tuple[frozenset[str], list[str], bool]:
    """The names that a function takes, those without a default, and whether it takes any other."""
    parameters = inspect.signature(function).parameters.values()
    named = [item for item in parameters if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)]
    return (
        frozenset(item.name for item in named),
        [item.name for item in named if item.default is item.empty],
        any(item.kind is item.VAR_KEYWORD for item in parameters),
    )
