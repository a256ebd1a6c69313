from pathlib import Path
from typing import Any

import click

import pipeline
from pipeline.cli import compare, exec, gen
from pipeline.cli import options as shared
from pipeline.cli.streams import say
from pipeline.report import summaries

# These are about a run's files and reports, of which `shrink` leaves none. They are accepted, so that a command line
# of `run` needs only its first word changed.
_OF_A_RUN = ("reuse", "memory", "max_size", "resume", "labels", "in_process")


@click.command("shrink")
@click.argument("suites", nargs=-1, required=True, type=shared.PATH, metavar="SUITE...")
@shared.output("The suite to write. It always holds the smallest failing case so far.")
@click.option(
    "--time-limit",
    type=click.FloatRange(0, min_open=True),
    default=600,
    metavar="SECONDS",
    help="For the whole search; default: 600. Unless stated, --timeout is a tenth of it.",
)
@shared.together(gen.options, exec.options, compare.standard_options)
@click.option("--force", is_flag=True, help="Replace a file that shrink did not write.")
@shared.common
def command(suites: tuple[Path, ...], output: Path, baseline: Path | None, **given: Any) -> None:
    """Find the smallest form of a failing case, and write it as a suite.

    \b
    Examples:
      golden shrink suite.yaml -k big -o small.yaml --kernels my_kernels.py
      golden shrink suite.yaml -k norm.stress=large -o small.yaml --backend cpu

    Exit status: 0 the suite was written, 2 the case does not fail or the job could not be done.
    """
    if baseline:
        raise click.UsageError("a baseline holds no results for the smaller cases: leave out --baseline")
    if click.get_current_context().get_parameter_source("timeout") is click.core.ParameterSource.DEFAULT:
        del given["timeout"]
    options = {name: value for name, value in given.items() if name not in (*_OF_A_RUN, "replay")}
    result = pipeline.shrink(
        suites, output, on_progress=lambda entry: say(summaries.shrinking(entry), err=True), **options
    )
    say(summaries.shrunk(result))
