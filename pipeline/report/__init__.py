"""One `Comparison`, in every format. A format's module loads only when it is asked for."""

import os
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.core.errors import GoldenError
from pipeline.core.files import replacing

if TYPE_CHECKING:
    from pipeline.core.results import Comparison

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def write_reports(
    comparison: "Comparison",
    *,
    json: Path | str | None = None,
    junit: Path | str | None = None,
    markdown: Path | str | None = None,
    csv: Path | str | None = None,
    html: Path | str | None = None,
    reading: Iterable[Path | str] = (),
) -> None:
    """Write each report whose path is given, but never over a file in `reading`."""
    paths = {"json": json, "junit": junit, "markdown": markdown, "csv": csv, "html": html}
    check_paths(paths.values(), reading)
    for name, path in paths.items():
        if path is not None:
            report = import_module(f"pipeline.report.{name}").render(comparison)
            try:
                _write(Path(path), report.encode())
            except OSError as error:
                raise GoldenError(f"cannot write {path}: {error.strerror}") from None


def check_paths(paths: Iterable[Path | str | None], reading: Iterable[Path | str] = ()) -> None:
    """Refuse a report path that would cost the user a file, or that cannot be written."""
    inputs, taken = {_identity(Path(source)) for source in reading}, set()
    for path in (Path(path) for path in paths if path is not None):
        identity = _identity(path)
        if identity in inputs:
            raise GoldenError(f"refusing to write a report to {path}: it is also an input of this command")
        if identity in taken:
            raise GoldenError(f"{path} is given for two reports")
        if path.is_dir():
            raise GoldenError(f"cannot write a report to {path}: it is a folder")
        nearest = next(place for place in (path, *path.parents) if place.exists())
        if not (os.access(nearest, os.W_OK) and (nearest == path or nearest.is_dir())):
            raise GoldenError(f"cannot write {path}: {nearest} is not a writable folder or file")
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE:
                    raise GoldenError(f"refusing to replace {path}, an HDF5 file, with a report")
        taken.add(identity)


def discard_earlier(paths: Iterable[Path | None], *, keep: Path | None) -> None:
    """So that a killed job does not leave yesterday's verdict under today's name."""
    for path in filter(None, paths):
        if path.is_file() and not path.is_symlink() and not (keep and _identity(keep) == _identity(path)):
            path.unlink()


def _identity(path: Path) -> object:
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else os.path.realpath(path)


def _write(path: Path, report: bytes) -> None:
    """A report under its final name is whole. Links and devices, such as /dev/stdout, are written through."""
    if path.is_symlink() or (path.exists() and not path.is_file()):
        path.write_bytes(report)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(report)
