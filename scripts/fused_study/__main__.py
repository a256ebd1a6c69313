"""Print the study's table, as Markdown."""

from fnmatch import fnmatch
from itertools import product
from operator import attrgetter

import click

from pipeline.core.dtypes import get_dtype
from scripts.fused_study.fused import REFERENCES, Fused
from scripts.fused_study.operators import OPERATORS
from scripts.fused_study.study import examine
from scripts.tolerance_study.counting import print_table, print_untraced
from scripts.tolerance_study.judging import print_list


@click.command()
@click.option("--seed", "seeds", multiple=True, default=[2027], show_default=True, help="Decides shapes and data.")
@click.option("--backend", type=click.Choice(["cpu", "cuda"]), default="cpu", help="Where the kernels run.")
@click.option("--op", "patterns", multiple=True, default=["*"], help="Operators, by name or pattern.")
@click.option("--set", "subset", type=click.Choice(["all", "development", "held-out"]), default="all")
@click.option("--dtype", "dtypes", multiple=True, default=["float32", "float16", "bfloat16"], show_default=True)
@click.option("--scale", "scales", multiple=True, default=[0.01, 0.2, 1.0, 5.0, 30.0], show_default=True)
@click.option("--reference", "references", multiple=True, type=click.Choice(list(REFERENCES)), default=list(REFERENCES))
@click.option("--precision", type=click.Choice(["fused"]), help="Declare it, and leave out the kernels that break it.")
@click.option("--widest", type=click.IntRange(66), default=400, show_default=True, help="Of rows, sums and sequences.")
@click.option("--details", is_flag=True, help="Also give a row to each operator, and list every missed fault.")
def main(seeds, backend, patterns, subset, dtypes, scales, references, precision, widest, details) -> None:
    """Run right and wrong kernels of fused operators. Exits 1 if `auto` fails a right one. Options may be repeated."""
    kinds = [
        kind
        for name, kind in OPERATORS.items()
        if any(fnmatch(name, pattern) for pattern in patterns) and subset in ("all", _set_of(kind))
    ]
    if not kinds:
        raise click.UsageError(f"no operator is selected; there are {', '.join(OPERATORS)}")
    cases = product(kinds, map(get_dtype, dtypes), scales, seeds)
    runs = [run for case in cases for run in examine(*case, references, backend, precision, widest)]

    groupings = [lambda run: _set_of(OPERATORS[run.operator]), *map(attrgetter, ["reference", "dtype"])]
    print_table(runs, *groupings, *[attrgetter("operator")] * details)
    failed = [str(run) for run in runs if run.kind == "right" and not run.passed]
    print_list("Right kernels that auto failed", failed)
    print_list("Missed faults", (str(run) for run in runs if run.kind == "fault" and run.passed), shown=details)
    print_list("Left out for overflowing float16", (str(run) for run in runs if run.kind == "overflow"), shown=details)
    print_untraced(runs, shown=details)
    raise SystemExit(bool(failed))


def _set_of(kind: type[Fused]) -> str:
    return "held-out" if kind.held_out else "development"


main()
