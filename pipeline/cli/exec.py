from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import pipeline
from pipeline.cli import options as shared
from pipeline.cli.streams import say
from pipeline.report import summaries

if TYPE_CHECKING:
    from pipeline.stages.execute.stage import Execution


def _devices(ctx: click.Context, param: click.Parameter, text: str) -> str | tuple[int, ...]:
    if text.strip().lower() == "all":
        return "all"
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise click.BadParameter(f"expected numbers such as 0,1,2,3, or all; got {text!r}") from None


backend = click.option(
    "--backend",
    type=click.Choice(["ascend", "cpu", "cuda"], case_sensitive=False),
    default="ascend",
    show_default=True,
    help="cpu and cuda run plain torch kernels, and prove nothing about an NPU.",
)
devices = click.option("--devices", default="0", metavar="0,1,...|all", callback=_devices, help="The cards to use.")

options = shared.together(
    backend,
    click.option("--kernels", type=shared.PATH, metavar="FILE.py", help="Run only this file's functions as kernels."),
    click.option(
        "--opp", multiple=True, type=shared.PATH, metavar="DIR", help="A custom operator package for aclnn calls."
    ),
    click.option("--timeout", default=300.0, show_default=True, metavar="SECONDS", help="The limit for one launch."),
    click.option("--repeat", default=1, show_default=True, metavar="N", help="Launches after the warm-up; all judged."),
    click.option("--resume", is_flag=True, help="Run only what an interrupted run had not finished."),
    shared.pairs("--label", "labels", help="Record this in the outputs, such as commit=3f2a."),
    devices,
    click.option("--ignore-limits", is_flag=True, help="Launch cases that this chip is not known to support."),
    click.option("--in-process", is_flag=True, help="One launch, live output, no timeout: for pdb, gdb and msprof."),
)


@click.command("exec")
@click.argument("golden", type=shared.PATH)
@shared.output("The outputs file to write. An earlier one is kept as <name>.prev.")
@options
@click.option(
    "--replay",
    type=shared.PATH,
    metavar="OUTPUTS.h5",
    help="Also launch the cases that ran before the selected ones in that run, in one worker.",
)
@shared.shard
@shared.force
@shared.compress
@shared.ray
@shared.common
def command(golden: Path, output: Path, **settings: Any) -> None:
    """Run the kernels on the inputs in GOLDEN, and store what they give.

    \b
    Examples:
      golden exec golden.h5 -o outputs.h5 --devices all --label commit=3f2a
      golden exec golden.h5 -o outputs.h5 --kernels my_kernels.py --repeat 10
      golden exec golden.h5 -o outputs.h5 --resume
      golden exec golden.h5 -o debug.h5 -k fft_1d --in-process
      golden exec golden.h5 -o outputs.h5 --backend cpu

    Exit status 0 means that the file is whole, not that the kernels are right: `golden compare` judges them.
    """
    announce(pipeline.exec(golden, output, **settings))


def announce(result: "Execution") -> None:
    say(summaries.lost_devices(result), err=True)
    say(summaries.executed(result))
