"""`golden show`."""

from pathlib import Path

import click

import pipeline
from pipeline.cli.options import PATH, common


@click.command("show")
@click.argument("file", type=PATH)
@click.argument("case", required=False)
@common
def command(file: Path, case: str | None, select: "pipeline.Selection", plugins: object) -> None:
    """Show what a golden or outputs file holds.

    \b
    Examples:
      golden show golden.h5                   where it came from, and its cases
      golden show golden.h5 --op fft_c2c
      golden show outputs.h5 fft_1d           one case: tensors, times and logs
    """
    from pipeline.report.listing import render

    click.echo(render(pipeline.show(file, case, select=select)))
