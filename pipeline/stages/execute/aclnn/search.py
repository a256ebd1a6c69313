"""Find an API's library and header in the host's CANN set-up, in the order in which torch_npu looks."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.core.errors import GoldenError, unknown
from pipeline.ops.apis.header import Parameter, parse

CUSTOM_PATH = "ASCEND_CUSTOM_OPP_PATH"  # also where CANN finds a package's tiling and kernel binaries
_CUSTOM_LIBRARY = "op_api/lib/libcust_opapi.so"
_FEATURES = ("ops_infer", "ops_train", "math", "sparse", "fft", "rand")


class Api(NamedTuple):
    name: str
    parameters: tuple[Parameter, ...]
    library: ctypes.CDLL
    path: Path  # the file that holds the function


def custom_path(folders: Sequence[str]) -> str:
    """The value of `CUSTOM_PATH` that puts these packages first."""
    for package in map(Path, folders):
        if not (package / _CUSTOM_LIBRARY).is_file():
            raise GoldenError(f"{package} has no {_CUSTOM_LIBRARY}: name the installed package, .../vendors/NAME")
    return ":".join(filter(None, [*folders, os.environ.get(CUSTOM_PATH)]))


def custom_packages() -> list[Path]:
    """An entry may also be the `op_api/lib` of a project that was built as a library, and then comes first."""
    entries = [Path(entry) for entry in os.environ.get(CUSTOM_PATH, "").split(":") if entry]
    packages = [entry.parents[1] for entry in entries if entry.match("op_api/lib")] + entries
    with suppress(KeyError, OSError):
        vendors = Path(os.environ["ASCEND_OPP_PATH"], "vendors")
        if found := re.search(r"^load_priority=(.*)", (vendors / "config.ini").read_text(errors="replace"), re.M):
            packages += [vendors / name.strip() for name in found[1].split(",")]
    return [package for package in packages if (package / _CUSTOM_LIBRARY).is_file()]


def custom_code() -> Iterator[Path]:
    """All compiled code of the custom packages. A rebuilt kernel changes its `.o` file, and not the library."""
    for package in custom_packages():
        yield from (path for path in package.rglob("*o") if path.suffix in (".so", ".o"))


def find(name: str) -> Api:
    packages, built_in = custom_packages(), _built_in_headers()
    places: list[tuple[Path | str, list[Path]]] = [
        *((package / _CUSTOM_LIBRARY, [package / "op_api/include"]) for package in packages),
        *((library, []) for library in _built_in_libraries()),
    ]
    for file, own_headers in places:
        try:
            library = ctypes.CDLL(str(file))
        except OSError as error:
            if any(name in _declared(folder) for folder in own_headers):  # going on would test another kernel
                raise GoldenError(f"the library of {name} does not load: {error}") from None
            continue
        if hasattr(library, name) and hasattr(library, f"{name}GetWorkspaceSize"):
            folders = [*own_headers, *built_in]
            for declared in map(_declared, folders):
                if name in declared:
                    return Api(name, declared[name], library, _file_of(library[name]))
            raise GoldenError(f"{file} has {name}, but no header declares it in: {', '.join(map(str, folders))}")
    headers = [*(package / "op_api/include" for package in packages), *built_in]
    known = [api for folder in headers for api in _declared(folder)]
    problem = f"a header declares {name}, but no library has it" if name in known else unknown("API", name, known)
    raise GoldenError(f"{problem} (for a custom package, source its bin/set_env.bash or pass --opp)")


def _built_in_libraries() -> list[Path | str]:
    home = os.environ.get("ASCEND_HOME_PATH")
    split = sorted(Path(home, "lib64").glob("libopapi_*.so")) if home else []
    return [*split, "libopapi.so", *(f"libaclnn_{feature}.so" for feature in _FEATURES)]


def _built_in_headers() -> list[Path]:
    opp, home = os.environ.get("ASCEND_OPP_PATH"), os.environ.get("ASCEND_HOME_PATH")
    roots = dict.fromkeys(filter(None, [opp and Path(opp).parent, home and Path(home)]))
    return [Path(root, part, "include/aclnnop") for root in roots for part in (f"{platform.machine()}-linux", "")]


@cache
def _declared(folder: Path) -> dict[str, tuple[Parameter, ...]]:
    texts = (path.read_text(errors="replace") for path in sorted(folder.rglob("aclnn*.h")) if path.is_file())
    return {name: parameters for text in texts for name, parameters in parse(text).items()}


def _file_of(function: Any) -> Path:
    """A library also offers the functions of those that it depends on."""
    info = (ctypes.c_char_p * 4)()  # Dl_info, which begins with the file's name
    ctypes.CDLL("libdl.so.2").dladdr(function, info)
    return Path(os.fsdecode(info[0] or b"")).resolve()
