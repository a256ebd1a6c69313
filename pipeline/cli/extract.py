"""`golden extract`."""

from pathlib import Path
from typing import Any

import click

import pipeline
from pipeline.cli import options
from pipeline.cli.streams import say
from pipeline.report import summaries


@click.command("extract")
@click.argument("golden", type=options.PATH)
@click.argument("outputs", nargs=-1, type=options.PATH)
@options.output("A folder for golden.h5 and outputs.h5; or an .h5 file, if there is only a golden file to write.")
@click.option("--report", type=options.PATH, help="Take the cases that failed in this --json report.")
@click.option("--inputs-only", is_flag=True, help="Write only what `golden exec` needs.")
@options.together(options.force, options.compress)
@options.common
def command(golden: Path, outputs: tuple[Path, ...], **settings: Any) -> None:
    """Cut cases, by default the failed ones, out into small files.

    \b
    Examples:
      golden extract golden.h5 outputs.h5 -o failed
      golden extract golden.h5 a2.h5 950.h5 --report report.json -o failed
      golden extract golden.h5 outputs.h5 -k fft_1d -o bug --compress
      golden extract golden.h5 --inputs-only -o inputs.h5
    """
    say(summaries.extracted(pipeline.extract(golden, outputs, **settings)))
