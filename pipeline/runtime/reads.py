"""What a user's code asked of this machine, seen as it happens, so that a result can be proven to be still right."""

import os
import shutil
import site
import stat
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, wraps
from importlib.machinery import PathFinder
from pathlib import Path
from types import FrameType
from typing import Any

import xxhash

from pipeline.core.tensors import SPAN_BYTES
from pipeline.runtime.outline import digests

# A kind and a name: the content of a `file`, a part of the `code` in one (path::function), the names in a `folder`,
# whether a path `exists`, where a `link` leads, a `variable` of the environment (all, without a name), where a `module`
# is found, the `cwd`, or something that stays `unseen`.
Read = tuple[str, str]

USERS = "__npu_golden_user__"  # in the globals of a user's module
IMPORTER = "importlib._bootstrap"  # the module whose frames lie under every import
outer_paths: list[list[str]] = []  # what `sys.path` was before each user's file that is now entered

_LIBRARY_FOLDERS = {sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()}
_INSTALLED = tuple(
    f"{spelling(folder)}/"
    for folder in (*_LIBRARY_FOLDERS, str(Path(__file__).parents[1]))
    for spelling in (os.path.abspath, os.path.realpath)
)
_EVENTS = {
    "open": "file",
    "ctypes.dlopen": "file",
    "os.listdir": "folder",
    "os.scandir": "folder",
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.forkpty"), "unseen"),
    **dict.fromkeys(("socket.connect", "socket.sendto", "sqlite3.connect"), "unseen"),
}
# Libraries that open files through Python, if at all. Of any other we do not know, and many (h5py, pyarrow) do not.
_WATCHABLE = {
    *("pipeline", "numpy", "scipy", "torch", "torch_npu", "triton", "ml_dtypes", "en_dtypes"),
    *("einops", "mpmath", "sympy", "yaml", "typing_extensions", "packaging", "pytest", *sys.stdlib_module_names),
}
_watching: list["Reads"] = []


class Reads(dict[Read, str]):
    """Each read, with the answer that it first got."""

    def note(self, kind: str, name: str) -> None:
        if (kind, name) not in self:
            self[kind, name] = answer(kind, name)

    def note_library(self, name: str) -> None:
        if (top := name.partition(".")[0]) not in _WATCHABLE:
            self.note("unseen", top)

    def changed(self) -> list[Read]:
        """Those that get another answer now. What is `unseen` cannot tell."""
        return [read for read, was in list(self.items()) if answer(*read) != was]

    @property
    def complete(self) -> bool:
        return all(kind != "unseen" for kind, _ in self)

    def files(self) -> list[Path]:
        return [Path(name.removesuffix("::")) for kind, name in self if kind == "file" or name.endswith("::")]

    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest(repr(sorted(self.items())).encode())

    def contents(self) -> set[str]:
        """Digests of the files, wherever they lie."""
        return {was for (kind, _), was in self.items() if kind == "file"}

    @classmethod
    def now(cls, reads: Iterable[Read]) -> "Reads":
        return cls({(kind, name): answer(kind, name) for kind, name in reads})

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Note what users' modules read, themselves or through a library, in any thread."""
        _install()
        _watching.append(self)
        try:
            yield
        finally:
            _watching.pop()


def answer(kind: str, name: str) -> str:
    """What a read gives now, in short."""
    try:
        match kind:
            case "file":
                return _content(name)
            case "code":
                path, _, function = name.rpartition("::")
                return _parts(path, _content(path)).get(function, "missing")
            case "folder":
                return repr(sorted({each.name for each in Path(name).iterdir()} - {"__pycache__"}))
            case "exists":  # native code may go on to read it
                return str(Path(name).exists()) if name.endswith((".py", ".so")) else _content(name)
            case "link":
                return str(Path(name).readlink())
            case "variable":
                return repr(os.environ.get(name) if name else sorted(os.environ.items()))
            case "module":
                spec = PathFinder.find_spec(name, outer_paths[0] if outer_paths else None)
                return "installed" if spec and spec.origin and is_installed(spec.origin) else str(spec and spec.origin)
            case "cwd":
                return str(Path.cwd())
    except (OSError, ValueError):
        return "missing"
    return ""


def is_installed(path: str) -> bool:
    """Part of Python, of an installed package or of npu-golden: these count by their versions."""
    return path.startswith(_INSTALLED)


def asked_by_user(frame: FrameType | None) -> bool:
    """Not by us, nor by a library while it is imported. A thread may be working for the user's code."""
    while frame and frame.f_globals is not globals() and frame.f_globals.get("__name__") != IMPORTER:
        if USERS in frame.f_globals:
            return True
        frame = frame.f_back
    return frame is None and threading.current_thread() is not threading.main_thread()


def _content(name: str) -> str:
    status = Path(name).stat()
    if not stat.S_ISREG(status.st_mode):
        return "special"
    # Times are coarse, so a file just written may change again and keep its own.
    digest = _file_digest if time.time() - status.st_ctime > 2 else _file_digest.__wrapped__
    return digest(name, status.st_ino, status.st_ctime_ns, status.st_size)


@lru_cache(maxsize=256)
def _parts(path: str, content: str) -> dict[str, str]:
    return digests(Path(path).read_bytes())


@lru_cache(maxsize=1 << 14)
def _file_digest(name: str, *stamp: int) -> str:
    hasher = xxhash.xxh3_128()
    with Path(name).open("rb") as file:
        while piece := file.read(SPAN_BYTES):
            hasher.update(piece)
    return hasher.hexdigest()


def _note(kind: str, name: Any) -> None:
    """Called by a hook, whose caller is the one that reads."""
    if not isinstance(name, str | bytes | os.PathLike) or not asked_by_user(sys._getframe(2)):
        return
    if not is_installed(name := os.fsdecode(name)):
        _watching[-1].note(kind, name)
        if kind == "file" and _watching[-1][kind, name] == "special" and name != os.devnull:
            _watching[-1].note("unseen", name)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watching or not (kind := _EVENTS.get(event)):
        return
    if event == "open" and (arguments[2] & os.O_ACCMODE == os.O_WRONLY or arguments[2] & (os.O_TRUNC | os.O_EXCL)):
        return
    if event == "ctypes.dlopen" and not is_installed(str(arguments[0])):
        _note("unseen", arguments[0])  # native code reads behind Python's back
    if event == "subprocess.Popen" and asked_by_user(sys._getframe(1)):  # it may be rebuilt
        _note("file", shutil.which(arguments[0]))
    _note(kind, event if kind == "unseen" else arguments[0] or ".")


@cache
def _install() -> None:
    """For good, as an audit hook must be. Python has no event for `stat` and the environment, so these are wrapped."""

    def noting(function: Callable[..., Any], kind: str, position: int | None) -> Callable[..., Any]:
        @wraps(function)
        def noted(*arguments: Any, **keywords: Any) -> Any:
            if _watching:
                _note(kind, "" if position is None or not arguments else arguments[position])
            return function(*arguments, **keywords)

        for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if function in able:
                able.add(noted)
        return noted

    sys.addaudithook(_audit)
    environment: Any = type(os.environ)
    for name in ("stat", "lstat", "access"):
        setattr(os, name, noting(getattr(os, name), "exists", 0))
    os.readlink = noting(os.readlink, "link", 0)
    os.getcwd = noting(os.getcwd, "cwd", None)
    environment.__getitem__ = noting(environment.__getitem__, "variable", 1)
    environment.__iter__ = noting(environment.__iter__, "variable", None)
    if accessor := getattr(Path, "_accessor", None):  # Python 3.10's pathlib holds on to the original
        accessor.stat = os.stat
