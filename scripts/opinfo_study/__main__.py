"""Print the study's table, as Markdown, and the failures by cause."""

import warnings
from fnmatch import fnmatch
from operator import attrgetter

import click

from scripts.opinfo_study.causes import UNEXPLAINED, cause_of
from scripts.opinfo_study.samples import entries
from scripts.opinfo_study.study import LIBRARIES, examine
from scripts.tolerance_study.counting import print_table, print_untraced
from scripts.tolerance_study.judging import print_list


@click.command()
@click.option("--seed", default=2027, show_default=True)
@click.option("--samples", default=6, show_default=True, help="For each entry and dtype, at most.")
@click.option("--op", "patterns", multiple=True, default=["*"], help="Entries, by name or pattern.")
@click.option("--dtype", "dtypes", multiple=True, default=["float32", "float16", "bfloat16"], show_default=True)
@click.option("--reference", "libraries", multiple=True, type=click.Choice(LIBRARIES), default=LIBRARIES)
@click.option("--details", is_flag=True, help="Also list every failed sample and every missed fault.")
def main(seed, samples, patterns, dtypes, libraries, details) -> None:
    """Judge PyTorch's CPU kernels on its OpInfo samples. Exits 1 if `auto` fails 1% of them or more."""
    warnings.simplefilter("ignore")  # many samples are there to exercise what is deprecated
    chosen = [entry for name, entry in entries().items() if any(fnmatch(name, pattern) for pattern in patterns)]
    runs = [run for entry in chosen for dtype in dtypes for run in examine(entry, dtype, seed, samples, libraries)]
    right = [run for run in runs if run.kind == "right"]
    if not right:
        raise click.UsageError("no sample is selected")

    print_table(runs, attrgetter("reference"), attrgetter("dtype"))
    failed = [run for run in right if not run.passed]
    for cause in dict.fromkeys(map(cause_of, failed)):
        own = [run for run in failed if cause_of(run) == cause]
        names = ", ".join(dict.fromkeys(run.operator for run in own))
        print_list(f"Failed, {cause} ({names})", map(str, own), shown=details or cause == UNEXPLAINED)
    print_list("Missed faults", (str(run) for run in runs if run.kind == "fault" and run.passed), shown=details)
    print_untraced(runs, shown=details)
    raise SystemExit(len(failed) >= len(right) / 100)


main()
