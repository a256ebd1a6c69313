"""`golden export` and `golden import`."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

import pipeline
from pipeline.cli import options

_MOST_LISTED = 20


@click.command("export")
@click.argument("golden", type=options.PATH)
@click.argument("folder", metavar="DIR", type=options.PATH)
@click.option("--format", type=click.Choice(["bin", "npy"]), default="bin", show_default=True, help="Of every file.")
@click.option("--flat", is_flag=True, help="Put one case's input/ and output/ straight into DIR.")
@options.common
def export_command(*, plugins: Sequence[Path], **arguments: Any) -> None:
    """Write inputs as plain files, for a kernel that is not called from Python.

    \b
    Examples:
      golden export golden.h5 cases                    cases/<id>/input/<name>.bin
      golden export golden.h5 . --flat -k add_8x2048   ./input/<name>.bin
    """
    result = pipeline.export(**arguments)
    _list("no golden", result.left_out)
    moved = f"; {result.moved_aside} earlier output file(s) are now *.prev" if result.moved_aside else ""
    _say(f"exported {len(result.cases)} case(s) to {result.folder}{moved}")


@click.command("import")
@click.argument("golden", type=options.PATH)
@click.argument("folder", metavar="DIR", type=options.PATH)
@options.output("The outputs file to write.")
@click.option("--backend", required=True, type=click.Choice(["ascend", "cpu", "cuda"]), help="Where the harness ran.")
@click.option("--chip", metavar="a2|a3|950", help="Which chip, for the ascend backend.")
@click.option("--kernel", default="external harness", metavar="NAME", help="What reports call the kernel.")
@options.pairs("--label", "labels", help="Record this, such as commit=abc123.")
@click.option("--again", is_flag=True, help="Accept output files that an earlier import has read.")
@options.force
@options.compress
@options.common
def import_command(*, plugins: Sequence[Path], **arguments: Any) -> None:
    """Make an outputs file from what a harness wrote into an export.

    \b
    Example:
      golden import golden.h5 cases -o outputs.h5 --backend ascend --chip a2

    Exit status 1: some case's files are missing, stale or of the wrong size. It is stored as an error.
    """
    result = pipeline.import_(**arguments)
    _list("error", result.failed)
    counts = f"{len(result.ran)} imported, {len(result.failed)} error(s), {len(result.skipped)} skipped"
    _say(f"wrote {result.path}: {counts}")
    sys.exit(1 if result.failed else 0)


def _list(what: str, causes: Mapping[str, str]) -> None:
    for case, cause in list(causes.items())[:_MOST_LISTED]:
        _say(f"{what}: {case}: {cause}")
    if len(causes) > _MOST_LISTED:
        _say(f"... and {len(causes) - _MOST_LISTED} more")


def _say(line: str) -> None:
    from pipeline.core.notation import printable

    click.echo(printable(line))
