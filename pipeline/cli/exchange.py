"""`golden export` and `golden import`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import pipeline
from pipeline.cli import options
from pipeline.cli.streams import say
from pipeline.report import summaries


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
    say(summaries.exported(pipeline.export(**arguments)))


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
    say(summaries.imported(result))
    sys.exit(1 if result.failed else 0)
