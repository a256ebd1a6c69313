"""Load a --kernels file, and tell whether the code behind the kernels has changed."""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import xxhash

from pipeline.core.files import require_file
from pipeline.runtime.neighbours import code_beside
from pipeline.runtime.user_code import load, loading

_HASHED_BYTES = 64 << 20  # a larger library counts by its size and its first part


def load_file(path: Path) -> ModuleType:
    require_file(path)
    with loading(str(path.resolve())):
        return load(path).module


def loaded_files() -> set[Path]:
    """Modules other than Python's own, and on Linux also libraries from ctypes or torch.ops.load_library."""
    files = {
        vars(module).get("__file__")
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType) and name.partition(".")[0] not in sys.stdlib_module_names
    }
    with suppress(OSError):
        maps = Path("/proc/self/maps").read_text(errors="surrogateescape")
        files.update(re.findall(r" (/.*\.so[.\d]*)$", maps, re.MULTILINE))
    return {Path(name) for name in files if isinstance(name, str) and "lib-dynload" not in name}


def named_siblings(path: Path) -> list[Path]:
    """Modules and libraries beside a file that it mentions, which its functions may load only when called."""
    return list(code_beside(path.resolve())[1:])


def code_digest(files: Iterable[Path], options: object = None) -> str:
    """By content, so that it does not depend on where the files lie."""
    hashes = set()
    for path in files:
        with suppress(OSError), path.open("rb") as file:
            hashes.add((path.stat().st_size, xxhash.xxh3_128_hexdigest(file.read(_HASHED_BYTES))))
    return xxhash.xxh3_128_hexdigest(repr((sorted(hashes), options)).encode())
