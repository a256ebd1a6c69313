"""Half-way cases and comparisons at an edge.

The traced bound already covers them, as the variance of a flip. Where an element hangs on a single flip, its two
results take the place of that bound.
"""

from collections.abc import Mapping

import numpy as np

from pipeline.core.answers import Rows
from pipeline.core.dtypes import Array
from pipeline.numerics.choices.found import Found
from pipeline.numerics.choices.runs import MOST_SITES, OpenStep, Outputs, Runs, Steering

_MOST_CHECKS = 4


def explore_steps(runs: Runs, found: Mapping[str, Found]) -> None:
    pending = {
        name: output.plain.bound > 0
        for name, output in found.items()
        if runs.steps and not output.follower and not output.plain.exact
    }
    for number, step in list(runs.steps.items())[:MOST_SITES]:
        # Sums of many flips are not worth a run, and any float output of another size is likely one.
        names = [
            name
            for name, mask in pending.items()
            if (runs.plain[name].discrete or mask.size == step.size) and mask.any()
        ]
        if not names:
            continue
        flipped = runs.again(Steering(flips={number: step.positions}))
        sharper = {
            name: pending[name] & (flipped[name].bound < runs.plain[name].bound) for name in names if name in flipped
        }
        sharper = {
            name: mask | pending[name] & runs.plain[name].differs(flipped[name]) for name, mask in sharper.items()
        }
        local = _hanging_on_one(runs, number, step, flipped, sharper)
        if not local:
            continue
        certain = all(not flipped[name].bound[mask].any() and runs.plain[name].discrete for name, mask in local.items())
        unflipped = {} if certain else runs.again(Steering(flips={number: step.positions[:0]}))
        changed = {name: mask & runs.plain[name].differs(flipped[name]) for name, mask in local.items()}
        # A scale and the elements that it divides, or a mask and what it hides, must flip together.
        together = [name for name, mask in changed.items() if mask.any() and _aligned(step, mask)]
        if len(together) < 2 or any(output.units for output in found.values()):
            together = []
        for name, mask in local.items():
            at = np.flatnonzero(mask)
            bounds = unflipped[name].bound[at] if unflipped else np.zeros(at.size)
            found[name].offer_values(at, runs.plain[name].values[at], bounds)
            found[name].offer(np.flatnonzero(changed[name]), flipped[name], branch=int(name in together))
            found[name].units = Rows(outer=step.size) if name in together else found[name].units
            pending[name] &= ~mask


def _aligned(step: OpenStep, changed: Array) -> bool:
    """Whether the output has a run of elements for each of the step's, and changed only in those of open ones."""
    if changed.size % step.size:
        return False
    return not np.delete(changed.reshape(step.size, -1).any(axis=1), step.positions).any()


def _hanging_on_one(
    runs: Runs, number: int, step: OpenStep, flipped: Outputs, masks: dict[str, Array]
) -> dict[str, Array]:
    """The elements under `masks` that, with only some of the flips, give what they give with all or with none."""
    masks = {name: mask for name, mask in masks.items() if mask.any()}
    few = step.positions.size * 4 <= step.size  # else it says little that only open elements changed
    suspects = [name for name, mask in masks.items() if step.positions.size > 1 and not (few and _aligned(step, mask))]
    whole = {name: np.count_nonzero(mask) for name, mask in masks.items()}
    for check in range(_MOST_CHECKS):
        if not suspects:
            break
        some = step.positions[runs.random.rand(step.positions.size) < 0.5] if check else step.positions[::2]
        partly = runs.again(Steering(flips={number: some}))
        for name in list(suspects):
            mixed = masks[name] & runs.plain[name].differs(partly.get(name)) & flipped[name].differs(partly.get(name))
            masks[name] &= ~mixed
            # A few may share a byte. Where many hang on several flips, the rest only happen to look as if they did not.
            if np.count_nonzero(masks[name]) < 0.9 * whole[name]:
                del masks[name]
            if name not in masks or not mixed.any():
                suspects.remove(name)
    return masks
