"""`golden ops`."""

from pathlib import Path

import click

import pipeline
from pipeline.cli import options
from pipeline.cli.streams import say


@click.command("ops")
@click.argument("name", required=False)
@options.plugins
def command(name: str | None, plugins: tuple[Path, ...]) -> None:
    """List the operators, or show one with a case to paste.

    \b
    Examples:
      golden ops
      golden ops rms_norm
      golden ops my_op --plugin my_op.py
    """
    from pipeline.report.operators import detail, overview

    operators = pipeline.operators(name, plugins=plugins)
    say(detail(operators[0]) if name else overview(operators))
