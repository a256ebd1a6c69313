from pathlib import Path
from typing import Any

import click

import pipeline
from pipeline.cli import compare
from pipeline.cli.options import PATH, common


@click.command("audit")
@click.argument("golden", type=PATH)
@compare.standard_options
@common
def command(golden: Path, **options: Any) -> None:
    """List the planted faults that each case would miss.

    Also lists cases that no kernel could pass, and top-k cases that cannot depend on the scores. Needs no device.
    Exits 1 if it lists anything.

    \b
    Examples:
      golden audit golden.h5
      golden audit golden.h5 --standard vendor --op cast_matmul
    """
    from pipeline.report.audit import render_audit

    audits = pipeline.audit(golden, **options)
    click.echo(render_audit(audits))
    raise SystemExit(not all(audit.sound for audit in audits))
