"""Load a --kernels file, and tell whether the code behind the kernels has changed."""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

import xxhash

from pipeline.core.files import require_file
from pipeline.ops.plugins import loading

_HASHED_BYTES = 64 << 20  # a larger library counts by its size and its first part


def load_file(path: Path) -> ModuleType:
    """Import it as a script would run, beside its siblings, and from source: bytecode may miss a quick edit."""
    require_file(path)
    path = path.resolve()
    module = sys.modules["golden_kernels"] = ModuleType("golden_kernels")
    module.__file__, module.__loader__ = str(path), SourceFileLoader(module.__name__, str(path))
    sys.path.insert(0, str(path.parent))
    with loading(str(path)):
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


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
    text, folder = path.read_text(errors="replace"), path.resolve().parent
    modules = set(re.findall(r"(?:import|from)\s+(\w+)", text))
    patterns = [pattern for name in modules for pattern in (f"{name}.py", f"{name}.*so", f"{name}/**/*.py")]
    return [
        found for pattern in (*patterns, *re.findall(r"[\w+-][\w.+-]*\.so\b", text)) for found in folder.glob(pattern)
    ]


def code_digest(files: Iterable[Path], options: object = None) -> str:
    """By content, so that it does not depend on where the files lie."""
    hashes = set()
    for path in files:
        with suppress(OSError), path.open("rb") as file:
            hashes.add((path.stat().st_size, xxhash.xxh3_128_hexdigest(file.read(_HASHED_BYTES))))
    return xxhash.xxh3_128_hexdigest(repr((sorted(hashes), options)).encode())
