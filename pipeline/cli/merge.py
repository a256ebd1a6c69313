"""`golden merge`."""

from pathlib import Path
from typing import Any

import click

import pipeline
from pipeline.cli import options
from pipeline.cli.streams import say
from pipeline.report import summaries


@click.command("merge")
@click.argument("shards", nargs=-1, required=True, type=options.PATH, metavar="SHARD...")
@options.output("The file to write.")
@options.together(options.force, options.compress)
@options.common
def command(shards: tuple[Path, ...], output: Path, plugins: object, **settings: Any) -> None:
    """Join the shards of a golden or outputs file.

    Refuses gaps, overlaps, and shards of different suites, chips, labels or code.

    \b
    Examples:
      golden merge golden-1.h5 golden-2.h5 -o golden.h5
      golden merge shards/a2-*.h5 -o a2.h5 --compress
    """
    say(summaries.merged(pipeline.merge(shards, output, **settings), len(shards)))
