"""Find every right answer of a reference, by running it again with the other choices that a right kernel may make."""

import numpy as np

from pipeline.core.answers import Answers
from pipeline.numerics.choices.found import Found
from pipeline.numerics.choices.observer import Run, Undefined, undefined
from pipeline.numerics.choices.ranks import explore_ranks
from pipeline.numerics.choices.runs import Runs
from pipeline.numerics.choices.scatters import explore_scatters
from pipeline.numerics.choices.steps import explore_steps

__all__ = ["Undefined", "explore", "undefined"]


def explore(run: Run, *, any_tie_order: bool = False) -> dict[str, Answers]:
    """By output. The first run changes nothing, and is the only one unless some choice is open."""
    runs = Runs(run, any_tie_order=any_tie_order)
    found = {name: Found(output) for name, output in runs.plain.items()}
    with np.errstate(all="ignore"):
        explore_ranks(runs, found)
        explore_scatters(runs, found)
        explore_steps(runs, found)
        return {name: answers for name, output in found.items() if (answers := output.answers())}
