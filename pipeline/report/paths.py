"""Where reports may go, and what becomes of the earlier ones."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from pipeline.core.errors import GoldenError
from pipeline.core.files import replacing

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# How the reports of every release begin: JSON, JUnit, Markdown, CSV and HTML.
_REPORT = re.compile(
    r"""\ufeff?\s*(
        \Z
        | \{\s*"verdict"\s*:
        | (<\?xml[^>]*>)?\s*<testsuite
        | \#\#\ .\ (PASS|FAIL):
        | id.op.backend.chip.status.
        | <!doctype\ html>.*\ npu-golden</title>
    )""",
    re.VERBOSE | re.DOTALL,
)


class RefusedPath(GoldenError):
    """A kind of usage error, since it is found before any work."""


def check_paths(paths: Iterable[Path | str | None], reading: Iterable[Path | str] = ()) -> None:
    """Refuse a report path that would cost the user a file, or that cannot be written."""
    inputs, taken = {identity(Path(source)) for source in reading}, set()
    for path in (Path(path) for path in paths if path is not None):
        if identity(path) in inputs:
            raise RefusedPath(f"refusing to write a report to {path}: it is also an input of this command")
        if identity(path) in taken:
            raise RefusedPath(f"{path} is given for two reports")
        if path.is_dir():
            raise RefusedPath(f"cannot write a report to {path}: it is a folder")
        nearest = next(place for place in (path, *path.parents) if place.exists())
        if not (os.access(nearest, os.W_OK) and (nearest == path or nearest.is_dir())):
            raise RefusedPath(f"cannot write {path}: {nearest} is not a writable folder or file")
        if path.is_file() and not _is_stream(path):
            _require_report(path)
        taken.add(identity(path))


def discard(path: Path) -> None:
    """So that a killed job does not leave yesterday's verdict under today's name."""
    if path.is_file() and not _is_stream(path):
        path.resolve().unlink()


def identity(path: Path) -> object:
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else os.path.realpath(path)


def write(path: Path, report: bytes) -> None:
    """A report under its final name is whole. Links are followed."""
    try:
        if _is_stream(path):
            with path.open("ab") as stream:
                stream.write(report)
            return
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        with replacing(path.resolve()) as file:
            file.write(report)
    except OSError as error:
        raise GoldenError(f"cannot write {path}: {error.strerror}") from None


def _is_stream(path: Path) -> bool:
    """A pipe or a device; or /dev/stdout, which may lead to the file that holds the job's log."""
    return path.parts[:3] in [("/", "dev", name) for name in ("stdout", "stderr", "fd")] or (
        path.exists() and not path.is_file()
    )


def _require_report(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(2000)
    if start.startswith(_HDF5_SIGNATURE):
        raise RefusedPath(f"refusing to replace {path}, an HDF5 file, with a report")
    if not _REPORT.match(start.decode(errors="replace")):
        raise RefusedPath(f"refusing to replace {path}, which is not a report: remove it or choose another path")
