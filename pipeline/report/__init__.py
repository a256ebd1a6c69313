"""One `Comparison`, in every format. A format's module loads only when it is asked for."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.core.errors import GoldenError
from pipeline.report.paths import check_paths as check_paths
from pipeline.report.paths import discard, identity, write

if TYPE_CHECKING:
    from pipeline.core.results import Comparison

_Paths = Mapping[str, Path | None]  # by format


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
    """Write each report whose path is given: over an earlier report, but no other file, nor one in `reading`."""
    paths = {"json": json, "junit": junit, "markdown": markdown, "csv": csv, "html": html}
    check_paths(paths.values(), reading)
    for name, path in paths.items():
        if path is not None:
            write(Path(path), import_module(f"pipeline.report.{name}").render(comparison).encode())


@contextmanager
def reporting(paths: _Paths, *, reading: Iterable[Path], previous: Path | None) -> Iterator[None]:
    """Around a job that ends in `write_reports`. Earlier reports go first; if the job fails, the new ones say why."""
    reading = list(reading)
    check_paths(paths.values(), reading)
    check_paths([path for name, path in paths.items() if name != "json"], filter(None, [previous]))
    for path in _replaceable(paths, reading, previous).values():
        discard(path)
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        report_failure(str(error) or type(error).__name__, paths, reading=reading, previous=previous)
        raise


def report_failure(cause: str, paths: _Paths, *, reading: Iterable[Path], previous: Path | None) -> None:
    """Write every report that may be written, with the cause as its content."""
    from pipeline.core.results import Comparison

    for name, path in _replaceable(paths, list(reading), previous).items():
        with suppress(GoldenError):  # the first error is the one to tell
            write_reports(Comparison(cases=[], problems=[cause]), **{name: path})  # type: ignore[arg-type]


def _replaceable(paths: _Paths, reading: list[Path], previous: Path | None) -> dict[str, Path]:
    """Only a verdict may replace the `previous` report, or the next run would have none to go by."""
    found = {}
    for name, path in paths.items():
        if path and not (previous and identity(previous) == identity(path)):
            with suppress(GoldenError):
                check_paths([path], reading)
                found[name] = path
    return found
