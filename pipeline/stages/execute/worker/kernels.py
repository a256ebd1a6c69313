"""Find the code that runs a case, and call it by keyword."""

import inspect
import pickle
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from pipeline.core.chips import CHIPS, not_for
from pipeline.core.errors import GoldenError, unknown
from pipeline.core.records import Owner
from pipeline.ops.apis.invocation import kernel_for
from pipeline.ops.registry import Registry
from pipeline.runtime.workers import describe
from pipeline.stages.execute import cann
from pipeline.stages.execute.messages import Job, Setup
from pipeline.stages.execute.worker.user_code import load_file, named_siblings

Tensors = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """The code for one case. `bind` takes the device inputs and output buffers, and gives the call to time."""

    bind: Callable[[Tensors, Tensors], Callable[[], Any]]
    names: Collection[str] = ()  # the arguments that it names
    alignment: int = 1  # it may write on past a buffer to the next multiple of so many bytes


class Kernels:
    """A case runs the function of a --kernels file, else the API that it names, else its operator's own kernel."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._registry = Registry(setup.plugins)
        self._file = load_file(setup.kernels) if setup.kernels else None
        self._unloadable: dict[str, str] = {}
        self.labels = {(op, owner): self._label(op, owner) for op, owner in setup.operators}

    def files(self) -> list[Path]:
        """The user's code. Every plugin counts, used or not, so that shards with different operators agree."""
        setup, registry = self._setup, self._registry
        operators = registry.names() if setup.plugins else [op for op, _ in setup.operators if op in registry]
        files = [path for op in operators for path in registry.files(op)]
        return [*files, setup.kernels, *named_siblings(setup.kernels)] if setup.kernels else files

    def unsupported(self, job: Job, chip: str) -> str | None:
        """Why the case must not be launched on this Ascend chip."""
        if reason := not_for(chip, job.products):
            return reason
        if self._file or job.owner == "api":
            return None
        operator = self._registry.build(job.op, job.params)
        if self._vendor_api(job.op) and chip not in CHIPS:
            return f"the vendor's kernel is known only on {', '.join(CHIPS)}, not {chip}"
        return operator.unsupported(chip)

    def find(self, job: Job) -> Kernel:
        """Raises `GoldenError`, before the device is touched, if the case cannot be called."""
        if self._file:
            return _by_keyword(self._from_file(job.op), job)
        on_ascend = self._setup.backend == "ascend"
        if job.owner == "api":
            call = kernel_for(job.op, job.params, job.call, tuple(job.outputs))
            return Kernel(bind=lambda inputs, _: partial(call, inputs), alignment=cann.ALIGNMENT if on_ascend else 1)
        operator = self._registry.build(job.op, job.params)
        kernel = _by_keyword(getattr(operator, self._method(job.op)), job)
        if api := self._vendor_api(job.op):
            self._import_library(api.partition(".")[0])
            return replace(kernel, alignment=cann.ALIGNMENT)
        return kernel

    def _label(self, op: str, owner: Owner) -> str:
        """Raises if nothing can run the operator, so that a misspelt name never tests another kernel."""
        if self._setup.kernels:
            return f"{self._setup.kernels.name}:{getattr(self._from_file(op), '__name__', op)}"
        if owner == "api":
            return op
        if owner == "none":
            raise GoldenError(f"the {op} cases name no API to call: pass --kernels FILE.py, or use `golden export`")
        if op not in self._registry or (owner, self._registry.owner(op)) == ("user", "library"):
            which = "of these cases is not the built-in one" if op in self._registry else "is not built in"
            raise GoldenError(f"operator {op!r} {which}: pass its --plugin, or --kernels FILE.py")
        operator, method = self._registry.get(op), self._method(op)
        if api := self._vendor_api(op):
            return api
        return f"plugin {operator.__name__}.{method}" if self._registry.files(op) else f"plain torch {op}"

    def _method(self, op: str) -> str:
        """A subclass's `kernel` comes before its base's kernel for the backend, or the base's would be tested."""
        names = (f"kernel_{self._setup.backend}", "kernel")
        defined = (name for kind in self._registry.get(op).__mro__ for name in names if callable(vars(kind).get(name)))
        if method := next(defined, None):
            return method
        raise GoldenError(f"operator {op!r} has no `kernel` method: add one, or pass --kernels FILE.py")

    def _vendor_api(self, op: str) -> str:
        return self._registry.get(op).vendor_api if self._method(op) == "kernel_ascend" else ""

    def _from_file(self, op: str) -> Callable[..., Any]:
        """An operator named `torch.add` is the function `torch_add`."""
        assert self._file
        defined = {name: value for name, value in vars(self._file).items() if callable(value)}
        if function := defined.get(name := op.replace(".", "_")):
            return function  # type: ignore[no-any-return]
        public = [name for name in defined if not name.startswith("_")]
        raise GoldenError(f"{self._setup.kernels} has no function for operator {op}: {unknown('name', name, public)}")

    def _import_library(self, library: str) -> None:
        """Tried once only: a half-loaded extension gives another error, or worse, the second time."""
        if library not in self._unloadable:
            try:
                import_module(library)
                return
            except Exception as error:
                self._unloadable[library] = describe(error)
        cause = self._unloadable[library]
        raise GoldenError(f"{library} does not load ({cause}): {cann.remedy(cause)}")


def _by_keyword(function: Callable[..., Any], job: Job) -> Kernel:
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

    return Kernel(bind=bind, names=names)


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
