"""Find the code that runs a case."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from pipeline.core.chips import CHIPS, not_for
from pipeline.core.errors import GoldenError, unknown
from pipeline.core.files import require_file
from pipeline.core.records import Owner
from pipeline.ops.apis.invocation import kernel_for
from pipeline.ops.registry import Registry
from pipeline.runtime.neighbours import code_beside
from pipeline.runtime.user_code import UserFile, home, load, loading
from pipeline.runtime.workers import describe
from pipeline.stages.execute import cann
from pipeline.stages.execute.aclnn.call import aclnn_kernel
from pipeline.stages.execute.messages import Job, Setup
from pipeline.stages.execute.worker.calling import Kernel, by_keyword


class Kernels:
    """A case runs the function of a --kernels file, else the API that it names, else its operator's own kernel."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._ascend = setup, setup.backend == "ascend"
        self._registry = Registry(setup.plugins)
        self._unloadable: dict[str, str] = {}
        self._file = None
        if setup.kernels:
            require_file(setup.kernels)
            with loading(str(setup.kernels.resolve())):
                self._file = load(setup.kernels)

    def files(self) -> list[Path]:
        """The user's code. Every plugin counts, used or not, so that shards with different operators agree."""
        setup, registry = self._setup, self._registry
        files = [path for op in registry.names() for path in registry.files(op)] if setup.plugins else []
        return [*files, *code_beside(setup.kernels.resolve())] if setup.kernels else files

    def user_files(self) -> set[UserFile]:
        names = self._registry.names() if self._setup.plugins else ()
        operators = [self._registry.get(op) for op in names if self._registry.owner(op) == "user"]
        return set(filter(None, (self._file, *map(home, operators))))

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
            return by_keyword(self._from_file(job.op), job)
        if job.owner == "api":
            return self._named_api(job)
        operator, method = self._registry.build(job.op, job.params), self._method(job.op)
        if method == "aclnn":
            return aclnn_kernel(operator.aclnn, job)
        kernel = by_keyword(getattr(operator, method), job)
        if api := self._vendor_api(job.op):
            self._import_library(api.partition(".")[0])
            return replace(kernel, padded=True, packed=True)
        return kernel

    def _named_api(self, job: Job) -> Kernel:
        if not (api := job.call["api"]).startswith("aclnn"):
            call = kernel_for(job.op, job.params, job.call, job.judged())
            return Kernel(
                bind=lambda _, inputs, __: nullcontext(partial(call, inputs)), padded=self._ascend, packed=self._ascend
            )
        if not self._ascend:
            raise GoldenError(f"{api} runs only on --backend ascend; to run something else, pass --kernels FILE.py")
        return aclnn_kernel(api, job)

    def label(self, op: str, owner: Owner) -> str:
        """Raises if nothing can run the operator, so that a misspelt name never tests another kernel."""
        if self._setup.kernels:
            return f"{self._setup.kernels.name}:{getattr(self._from_file(op), '__name__', op)}"
        if owner == "api":
            return ""  # each case names its own
        if owner == "none":
            raise GoldenError(f"the {op} cases name no API to call: pass --kernels FILE.py, or use `golden export`")
        if op not in self._registry or (owner, self._registry.owner(op)) == ("user", "library"):
            which = "of these cases is not the built-in one" if op in self._registry else "is not built in"
            raise GoldenError(f"operator {op!r} {which}: pass its --plugin, or --kernels FILE.py")
        operator, method = self._registry.get(op), self._method(op)
        if api := operator.aclnn if method == "aclnn" else self._vendor_api(op):
            return api
        return f"plugin {operator.__name__}.{method}" if self._registry.files(op) else f"plain torch {op}"

    def _method(self, op: str) -> str:
        """A subclass's `kernel` comes before its base's kernel for the backend, or the base's would be tested."""
        operator = self._registry.get(op)
        for members in map(vars, operator.__mro__):
            for name in (f"kernel_{self._setup.backend}", "aclnn", "kernel"):
                own = members.get(name)
                if (self._ascend and own and operator.declared(name)) if name == "aclnn" else callable(own):
                    return name
        if operator.declared("aclnn"):
            raise GoldenError(f"operator {op!r} names an aclnn API, which runs only on --backend ascend")
        raise GoldenError(f"operator {op!r} has no `kernel` method: add one, or pass --kernels FILE.py")

    def _vendor_api(self, op: str) -> str:
        return self._registry.get(op).vendor_api if self._method(op) == "kernel_ascend" else ""

    def _from_file(self, op: str) -> Callable[..., Any]:
        """An operator named `torch.add` is the function `torch_add`."""
        assert self._file
        defined = {name: value for name, value in vars(self._file.module).items() if callable(value)}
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
