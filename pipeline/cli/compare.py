import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

import pipeline
from pipeline.cli.options import PATH, common, pairs, together

if TYPE_CHECKING:
    from pipeline.core.results import Comparison

FORMATS = {
    "json": "Write the result as JSON.",
    "junit": "Write JUnit XML, one test per case.",
    "markdown": "Write a summary in Markdown.",
    "csv": "Write a table with one row per output.",
    "html": "Write a page that works offline.",
}

standard_options = together(
    click.option(
        "--standard",
        metavar="NAME",
        help="Judge every case by auto, vendor, isclose, mixed-a, mixed-b, mere-mare, l0, l1, l2, cosine, bitwise, "
        "quant or requant.",
    ),
    click.option("--rtol", type=float, help="Relative tolerance; goes with --atol."),
    click.option("--atol", type=float, help="Absolute tolerance; goes with --rtol."),
    click.option("--share", type=float, help="The share of elements that may miss, such as 0.001."),
    click.option("--overflow", type=click.Choice(["inf", "saturate"]), help="What overflow must give."),
    click.option("--subnormals", type=click.Choice(["keep", "flush"]), help="Whether subnormal results may be 0."),
    click.option("--baseline", type=PATH, help="The outputs file that l0, l1 and l2 measure against."),
)

options = together(
    standard_options,
    click.option(
        "--allow-backend",
        "allow_backends",
        multiple=True,
        type=click.Choice(["cpu", "cuda"]),
        help="Accept outputs that no NPU produced.",
    ),
    click.option("--allow-skipped", is_flag=True, help="Accept cases that every chip skipped."),
    click.option("--expect-chips", multiple=True, metavar="a2,950", help="Fail unless these chips gave outputs."),
    pairs("--require-label", "require_labels", help="Refuse outputs without this label."),
    click.option("--known-failures", type=PATH, help="A file of case ids whose failure is excused, with reasons."),
    click.option("--previous", type=PATH, help="An earlier --json report, to show what changed."),
    *(click.option(f"--{name}", type=PATH, help=text) for name, text in FORMATS.items()),
    click.option("-v", "--verbose", is_flag=True, help="Show every case in full."),
)


@click.command("compare")
@click.argument("golden", type=PATH)
@click.argument("outputs", type=PATH, nargs=-1, required=True)
@options
@common
def command(golden: Path, outputs: tuple[Path, ...], **given: Any) -> None:
    """Judge outputs against goldens. Needs no device and no torch.

    \b
    Examples:
      golden compare golden.h5 outputs.h5 --junit report.xml --html report.html
      golden compare golden.h5 a2.h5 950.h5 --expect-chips a2,950
      golden compare golden.h5 outputs.h5 --standard mixed-a
      golden compare golden.h5 cpu.h5 --allow-backend cpu --rtol 1e-4 --atol 1e-4
    """
    report(lambda **rest: pipeline.compare(golden, outputs, **rest), [golden, *outputs], **given)


def report(job: Callable[..., "Comparison"], inputs: Iterable[Path], *, verbose: bool, **given: Any) -> NoReturn:
    """Do a job that ends in a comparison. Its reports are written even if it cannot be done."""
    from pipeline.report import reporting, write_reports
    from pipeline.report.terminal import render

    paths = {name: given.pop(name) for name in FORMATS}
    reading = [*inputs, *given["plugins"], *filter(None, (given["baseline"], given["known_failures"]))]
    with reporting(paths, reading=reading, previous=given["previous"]):
        comparison = job(**given)
    write_reports(comparison, **paths, reading=reading)
    color = bool(sys.stdout and sys.stdout.isatty())
    click.echo(render(comparison, color=color, verbose=verbose))
    raise SystemExit(not comparison.passed)
