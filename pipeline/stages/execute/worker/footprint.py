"""The code and settings behind a kernel, as this process takes them in."""

import ctypes
import os
import re
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from pipeline.runtime.reads import is_installed
from pipeline.runtime.user_code import UserFile
from pipeline.stages.execute.digests import VARIABLE, digest_of
from pipeline.stages.execute.messages import Environment

_BY_VERSION = ("numpy", "torch", "torchgen", "torch_npu", "pipeline")
_SEARCH_PATHS = {VARIABLE + name for name in ("LD_LIBRARY_PATH", "PYTHONPATH")}  # may lead to another build next time
# Facts about the host, and compilers' caches, which follow from the source and grow with every shape.
_NO_CODE = re.compile(r"^/(proc|sys|dev|etc)/|/\.triton/|/torchinductor_")
_SYSTEM = re.compile(r"/(usr/)?lib(64)?/(?!.*-packages/)|/usr/local/Ascend/driver/|.*/lib-dynload/|.*/numpy\.libs/")


class Footprint:
    """`loaded` has the digests of all that came in since this was made, but for what a version stands for.

    That is the files and variables that users' code read, installed packages, and libraries however they were loaded.
    """

    def __init__(self, environment: Environment) -> None:
        self._variables = {name: value for name, value in environment.items() if value is not None}
        self._seen = {VARIABLE, *(VARIABLE + name for name in environment.keys() - self._variables.keys())}
        self._seen |= _packages() | _libraries()
        folders = [sys.modules[name].__path__[0] for name in _BY_VERSION if name in sys.modules]
        self._covered = [Path(each).resolve() for each in (*folders, os.environ.get("ASCEND_HOME_PATH")) if each]
        self._counts = len(sys.modules), _loads()
        self.loaded: dict[str, str] = {}

    def update(self, code: Iterable[UserFile], libraries: Collection[Path] = ()) -> None:
        names = set()
        for kind, name in (read for file in code for read in file.reads()):
            if kind in ("file", "code") and not _NO_CODE.search(name):
                names.add(name.partition("::")[0] if name.startswith("/") else str(Path(name).absolute()))
            elif kind == "variable":
                names.add(VARIABLE + name)
        if self._counts != (counts := (len(sys.modules), _loads())):
            self._counts, new = counts, (_packages() | _libraries()) - self._seen
            self._seen |= {name for name in new if any(map(Path(name).resolve().is_relative_to, self._covered))}
            names |= new
        if any(name.startswith("/") and (".so" in name or name.endswith(".py")) for name in names - self._seen):
            names |= _SEARCH_PATHS
        if fresh := (names - self._seen) | (set(map(str, libraries)) - self.loaded.keys()):
            digests = {name: digest_of(name, self._variables) for name in sorted(fresh)}
            # What is gone was a temporary file, or a library's bare name, which the maps then give in full.
            self.loaded = self.loaded | {name: digest for name, digest in digests.items() if digest != "missing"}
            self._seen |= fresh

    def take_files(self) -> list[str]:
        """Remove the files so far, which every worker loads, and return their digests."""
        files = [digest for name, digest in self.loaded.items() if not name.startswith(VARIABLE)]
        variables = {name for name in self.loaded if name.startswith(VARIABLE)} - _SEARCH_PATHS
        self._seen -= _SEARCH_PATHS & self.loaded.keys()  # the next worker finds these files for itself
        self.loaded = {name: self.loaded[name] for name in sorted(variables)}
        return files


def _packages() -> set[str]:
    """Installed ones, which may be built anew under the same version."""
    tops = (
        module for name, module in list(sys.modules.items()) if "." not in name and name not in sys.stdlib_module_names
    )
    files = (getattr(module, "__dict__", {}).get("__file__") for module in tops)
    return {file.removesuffix("/__init__.py") for file in files if isinstance(file, str) and is_installed(file)}


def _libraries() -> set[str]:
    with suppress(OSError):
        maps = Path("/proc/self/maps").read_text(errors="surrogateescape")
        return {
            name
            for name in set(re.findall(r" (/.*\.so[.\d]*)$", maps, re.M))
            if not (_SYSTEM.match(name) or _NO_CODE.search(name))
        }
    return set()


# Gives `dlpi_adds` of the first library, which ends the walk.
_first_count = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_uint64))(lambda info: info[4])
_walk = getattr(ctypes.PyDLL(None), "dl_iterate_phdr", None)


def _loads() -> int:
    """How many libraries Linux has loaded so far. Reading the maps after each case would take longer than the case."""
    return int(_walk(_first_count, None)) if _walk else 0
