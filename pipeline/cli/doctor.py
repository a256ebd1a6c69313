import os
import sys
import time
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import click

import pipeline
from pipeline.cli import exec as exec_command
from pipeline.cli import options
from pipeline.cli.streams import say


def _new_file() -> Path:
    folder = Path() if os.access(".", os.W_OK) else Path(gettempdir())
    return folder / time.strftime(f"golden-doctor-%Y%m%d-%H%M%S-{os.getpid()}.zip")


@click.command("doctor")
@exec_command.backend
@exec_command.devices
@click.option(
    "-o", "--output", type=options.PATH, default=_new_file, help="The zip for a bug report. By default a new one here."
)
@options.common
def command(**settings: Any) -> None:
    """Say what this host can run and whether verdicts hold on it, by trying tiny right and wrong kernels.

    \b
    Examples:
      golden doctor
      golden doctor --devices all
      golden doctor --backend cpu --tag trial

    Exit status: 0 all that this chip supports works, 1 some of it does not, 2 there is no device to try it on.
    """
    from pipeline.report.checkup import lines

    checkup = pipeline.doctor(**settings)
    say(lines(checkup))
    sys.exit(0 if checkup.healthy else 1 if checkup.cases or checkup.trials else 2)
