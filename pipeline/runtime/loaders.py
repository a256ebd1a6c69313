"""How a user's module is executed."""

import re
from collections.abc import Callable
from functools import cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from pipeline.runtime import outline
from pipeline.runtime.reads import Reads


def execute(module: ModuleType, path: str, reads: Reads, *, by_function: bool) -> None:
    """Without bytecode, which would litter the user's folder and outlive an edit made within the same second."""
    reads.note("code", f"{path}::") if by_function else reads.note("file", path)
    source = SourceFileLoader(module.__name__, path).get_data(path)
    if re.search(rb"\.from_file\(", source):  # the one way in which torch reads a file in native code alone
        reads.note("unseen", "torch.from_file")
    if parts := outline.digests(source) if by_function else {}:
        vars(module)[outline.RAN] = lambda function: reads.setdefault(("code", f"{path}::{function}"), parts[function])
    exec(compile(outline.marked(source, path) if parts else source, path, "exec", dont_inherit=True), vars(module))


@cache
def intercept_sources(takes_over: Callable[[ModuleType, str], bool]) -> None:
    """Offer it every source file that is about to run, be it by `import` or by `spec_from_file_location`."""
    usual = SourceFileLoader.exec_module

    def exec_module(loader: Any, module: ModuleType) -> None:
        if not takes_over(module, str(loader.path)):
            usual(loader, module)

    SourceFileLoader.exec_module = exec_module  # type: ignore[assignment, method-assign]


class Loaded(SourceFileLoader):
    """Hands out a module that has run already."""

    def __init__(self, name: str, path: str, module: ModuleType) -> None:
        super().__init__(name, path)
        self._module = module

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._module

    def exec_module(self, module: ModuleType) -> None:
        pass
