"""`golden gen`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import pipeline
from pipeline.cli import options as shared
from pipeline.cli.streams import say
from pipeline.report import summaries

if TYPE_CHECKING:
    from pipeline.stages.generate.stage import Generated

_POSITIVE = click.FloatRange(0, 1e9, min_open=True)


def _seed(ctx: click.Context, param: click.Parameter, text: str | None) -> int | str | None:
    return int(text) if text and text.isdecimal() else text


def _size(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not (stated := re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([kmgt])(i?))?b?", text.strip().lower())):
        raise click.BadParameter(f"expected a size such as 500kB, 16MB or 1GiB, got {text!r}")
    return int(float(stated[1]) * (1024 if stated[3] else 1000) ** " kmgt".index(stated[2] or " "))


options = shared.together(
    click.option("--stress", is_flag=True, help="Add stress cases to every case."),
    click.option("--max-size", metavar="SIZE", callback=_size, help="Only cases with inputs up to this, such as 16MB."),
    click.option("--seed", metavar="N|random", callback=_seed, help="Replace every seed in the suites."),
    click.option("--reuse/--no-reuse", default=True, help="Keep stored cases whose recipe is unchanged (default)."),
    click.option("--memory", type=_POSITIVE, metavar="GB", help="Budget for goldens; default: half the machine's."),
)


@click.command("gen")
@click.argument("suites", nargs=-1, required=True, type=shared.PATH, metavar="SUITE...")
@click.option("-o", "--output", type=shared.PATH, help="The golden file to write; required unless --dry-run.")
@options
@click.option("--dry-run", is_flag=True, help="Check the suites, list the cases and their sizes, and write nothing.")
@click.option("--timeout", type=_POSITIVE, default=600, metavar="SECONDS", help="For a plugin's golden; default: 600.")
@shared.together(shared.shard, shared.force, shared.compress, shared.ray)
@shared.common
def command(suites: tuple[Path, ...], output: Path | None, **settings: Any) -> None:
    """Write inputs and CPU goldens for suites: YAML, JSON, TTK's CSV and xlsx, or cann-bench tasks.

    \b
    Examples:
      golden gen suite.yaml -o golden.h5
      golden gen suite.yaml --dry-run
      golden gen suite.yaml -o fft.h5 --op fft_c2c --seed random
      golden gen suite.yaml -o part1.h5 --shard 1/4 --compress
      golden gen cases.csv -o golden.h5 --plugin goldens/

    Exit status: 0 all goldens written, 1 some failed and are stored as errors, 2 the job could not be done.
    """
    if not (output or settings["dry_run"]):
        raise click.UsageError("Missing option '-o' / '--output'.")
    result = pipeline.gen(suites, output or "", **settings)
    announce(result)
    sys.exit(1 if result.failed else 0)


def announce(result: "Generated") -> None:
    say(summaries.warnings(result), err=True)
    say(summaries.generated(result))
