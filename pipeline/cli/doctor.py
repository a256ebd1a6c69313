import sys
from typing import Any

import click

import pipeline
from pipeline.cli import exec as exec_command
from pipeline.cli import options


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
    from pipeline.core.notation import printable

    checkup = pipeline.doctor(**settings)
    rows = [("chip", checkup.chip), ("device", checkup.device), *checkup.versions.items()]
    rows += [(case.op, f"{case.status.value}: {case.reason}".removesuffix(": ")) for case in checkup.cases]
    rows += [("problem", problem) for problem in checkup.problems]
    width = max(len(name) for name, _ in rows)
    for name, text in rows:
        if text:
            click.echo(printable(f"{name:{width}}  {text}"))
    sys.exit(0 if checkup.healthy else 1 if checkup.cases else 2)
