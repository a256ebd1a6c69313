import sys
from typing import Any

import click

import pipeline
from pipeline.cli import exec as exec_command
from pipeline.cli import options
from pipeline.cli.streams import say
from pipeline.report import summaries


@click.command("doctor")
@exec_command.backend
@exec_command.devices
@options.common
def command(**settings: Any) -> None:
    """Say what this host can run and what to do about the rest, by trying one tiny case per operator.

    \b
    Examples:
      golden doctor
      golden doctor --devices all
      golden doctor --backend cpu

    Exit status: 0 all that this chip supports works, 1 some of it does not, 2 there is no device to try it on.
    """
    checkup = pipeline.doctor(**settings)
    say(summaries.checked(checkup))
    sys.exit(0 if checkup.healthy else 1 if checkup.cases else 2)
