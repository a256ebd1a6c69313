"""Users' files on a node that shares no file system with us: the same absolute paths, under a temporary folder."""

import io
import os
import pickle
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.runtime.cluster.connection import ray
from pipeline.runtime.neighbours import neighbours

_ROOT = "NPU_GOLDEN_MIRROR"  # in the environment, so that worker processes inherit it

Files = Mapping[Path, Any]  # references to their contents in Ray's object store


class Shipper:
    """Uploads each file once, however many cases need it."""

    def __init__(self) -> None:
        self._sent: dict[Path, Any] = {}
        self._needed = cache(lambda file: [*neighbours(file), *file.parent.glob("*.py")])

    def ship(self, paths: Iterable[Path] = (), *, code: Iterable[Path] = ()) -> Files:
        """A symbolic link arrives under both names: it is imported by one, and `portable` gives the other."""
        paths = [*paths, *(path for file in code for path in (self._needed(file) if file.suffix == ".py" else [file]))]
        files = {
            name for path in paths if path.is_file() for name in (path.resolve(), path.parent.resolve() / path.name)
        }
        self._sent |= {path: ray.put(path.read_bytes()) for path in files if path not in self._sent}
        return {path: self._sent[path] for path in files}


def portable(value: object) -> bytes:
    """A pickle whose paths, when loaded under `mirrored`, lead into the mirror."""
    stream = io.BytesIO()
    _Relocating(stream).dump(value)
    return stream.getvalue()


@contextmanager
def mirrored(files: Files) -> Iterator[None]:
    with TemporaryDirectory(prefix="npu-golden-") as os.environ[_ROOT]:
        for path, contents in files.items():
            copy = _in_mirror(str(path))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(ray.get(contents))
        yield


def at_home(name: str) -> str:
    """Under `mirrored`: the path that a copy came from."""
    return name.removeprefix(os.path.realpath(os.environ[_ROOT]))


class _Relocating(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return (_in_mirror, (str(value.resolve()),)) if isinstance(value, Path) else NotImplemented


def _in_mirror(absolute: str) -> Path:
    return Path(os.environ[_ROOT] + absolute)
