from pathlib import Path
from typing import Any

import click

import pipeline
from pipeline.cli import compare
from pipeline.cli.options import PATH, common


@click.command("audit")
@click.argument("golden", type=PATH)
@compare.standard_options
@click.option("--faulty", multiple=True, type=PATH, help="A kernels file with a bug of your own, or its outputs file.")
@click.option("--backend", default="cpu", show_default=True, help="Where to run --faulty kernels.")
@common
def command(golden: Path, **options: Any) -> None:
    """List the planted faults that each case would miss.

    Also lists cases that no kernel could pass, and top-k cases that cannot depend on the scores, and exits 1 if there
    are any of these. Then it says which shapes and kinds of stress the suite lacks. Needs no device.

    \b
    Examples:
      golden audit golden.h5
      golden audit golden.h5 --standard vendor --op cast_matmul
      golden audit golden.h5 --faulty no_epsilon.py --faulty lost_tail.h5
    """
    from pipeline.report.audit import render_audit

    audits = pipeline.audit(golden, **options)
    click.echo(render_audit(audits))
    raise SystemExit(not all(audit.sound for audit in audits))
