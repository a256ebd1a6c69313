from functools import partial
from pathlib import Path
from typing import Any

import click

import pipeline
from pipeline.cli import compare, exec, gen
from pipeline.cli import options as shared


@click.command("run")
@click.argument("suites", nargs=-1, required=True, type=shared.PATH, metavar="SUITE...")
@click.option(
    "-o",
    "--output",
    type=shared.PATH,
    default="golden-run",
    show_default=True,
    help="The folder for golden.h5 and outputs.h5.",
)
@shared.together(gen.options, exec.options, compare.options, shared.shard, shared.force, shared.compress)
@shared.common
def command(suites: tuple[Path, ...], output: Path, **given: Any) -> None:
    """Do gen, exec and compare on one machine.

    \b
    Examples:
      golden run suite.yaml -o data
      golden run suite.yaml -o data --backend cpu --html report.html
      golden run suite.yaml -o data --kernels my_kernels.py --op fft_c2c
    """
    job = partial(pipeline.run, suites, output, after_gen=gen.announce, after_exec=exec.announce)
    files = [*suites, output / "golden.h5", output / "outputs.h5", *filter(None, [given["kernels"]])]
    compare.report(job, files, **given)
