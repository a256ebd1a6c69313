"""Print the study's table, as Markdown."""

from fnmatch import fnmatch
from itertools import product

import click

from scripts.choices_study.study import Trial, examine
from scripts.choices_study.tasks import TASKS


@click.command()
@click.option("--seed", "seeds", multiple=True, default=[1, 2, 3], show_default=True)
@click.option("--op", "patterns", multiple=True, default=["*"], help="Operators, by name or pattern.")
@click.option("--set", "subset", type=click.Choice(["all", "development", "held-out"]), default="all")
@click.option("--dtype", "dtypes", multiple=True, default=["float32", "float16", "bfloat16"], show_default=True)
def main(seeds, patterns, subset, dtypes) -> None:
    """Run right and wrong kernels of operators that choose. Exits 1 if a right one fails. Options may be repeated."""
    sets = {name: "held-out" if task.held_out else "development" for name, task in TASKS.items()}
    names = [name for name in TASKS if subset in ("all", sets[name]) and any(fnmatch(name, one) for one in patterns)]
    print("| Operator | Right kernels failed | Faults caught | Most unjudged |\n|---|--:|--:|--:|")
    trials = []
    for name in names:
        found = [trial for dtype, seed in product(dtypes, seeds) for trial in examine(name, dtype, seed)]
        print(_row(name, found), flush=True)
        trials += found
    for kind in dict.fromkeys(sets[name] for name in names):
        print(_row(f"all {kind}", [trial for trial in trials if sets[trial.task] == kind]))
    for trial in trials:
        if trial.right == bool(trial.objection):
            print("Failed:" if trial.right else "Missed:", *trial[:3], trial.objection, sep=" | ")
    raise SystemExit(any(trial.right and trial.objection for trial in trials))


def _row(title: str, trials: list[Trial]) -> str:
    right, wrong = ([bool(trial.objection) for trial in trials if trial.right == side] for side in (True, False))
    most = max(trial.unjudged for trial in trials)
    return f"| {title} | {sum(right)} of {len(right)} | {sum(wrong)} of {len(wrong)} | {most:.1%} |"


main()
