"""Duplicate indices in a scatter: each element may keep any of the values written to it."""

from collections.abc import Mapping

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.numerics.choices.found import Found
from pipeline.numerics.choices.runs import MOST_BRANCHES, MOST_SITES, Clash, Flat, Outputs, Runs, Steering, apart


def explore_scatters(runs: Runs, found: Mapping[str, Found]) -> None:
    clashes = list(runs.clashes.items())
    reached = {name: np.zeros(output.plain.size, bool) for name, output in found.items() if clashes}
    for number, clash in clashes[:MOST_SITES]:
        for name, mask in _explore(runs, found, number, clash).items():
            # An element that hangs on two choices has more results than either shows.
            found[name].give_up(mask if found[name].follower or found[name].units else mask & reached[name])
            reached[name] |= mask
    for turn in (0, 1) if clashes[MOST_SITES:] else ():
        winners = {number: _Turns(clash).winners(turn) for number, clash in clashes[MOST_SITES:]}
        for name, mask in runs.changed(runs.again(Steering(winners=winners))).items():
            found[name].give_up(mask)


class _Turns:
    """In turn t, each target keeps the t-th of its values, or its last."""

    def __init__(self, clash: Clash) -> None:
        self._clash = clash
        self.targets, self._starts, self.counts = np.unique(clash.targets, return_index=True, return_counts=True)

    def winners(self, turn: Array | int) -> Array:
        return np.asarray(self._clash.writes[self._starts + np.minimum(turn, self.counts - 1)])

    def shown_by(self, output: Flat | None, turn: int) -> bool:
        """Whether the output holds this turn's values just where they were written."""
        if output is None or not output.exact or output.size <= self.targets[-1]:
            return False
        values = self._clash.values[self._starts + turn]
        return not apart(output.values[self.targets], values, np.zeros(1)).any()


def _explore(runs: Runs, found: Mapping[str, Found], number: int, clash: Clash) -> dict[str, Array]:
    """Returns the elements that the scatter's choices reach."""
    turns = _Turns(clash)

    def run(turn: Array | int) -> Outputs:
        return runs.again(Steering(winners={number: turns.winners(turn)}))

    first, second = run(0), run(1)
    reached = {
        name: plain.differs(first.get(name)) | plain.differs(second.get(name)) for name, plain in runs.plain.items()
    }
    reached, indirect = {name: mask for name, mask in reached.items() if mask.any()}, []
    for name, mask in reached.items():
        shown = turns.shown_by(first.get(name), 0) and turns.shown_by(second.get(name), 1)
        if shown and np.count_nonzero(mask) == turns.targets.size:
            found[name].offer_values(clash.targets, clash.values, np.zeros(clash.targets.size))
        else:
            indirect.append(name)
    if not indirect:
        return reached

    def offer(outputs: Outputs) -> None:
        for name in indirect:
            changed = runs.plain[name].differs(outputs.get(name))
            reached[name] |= changed
            if name in outputs:
                found[name].offer(np.flatnonzero(changed), outputs[name])
            else:
                found[name].give_up()

    for turn in range(min(int(turns.counts.max()), MOST_BRANCHES)):
        offer((first, second)[turn] if turn < 2 else run(turn))
    mixed = run(np.arange(turns.targets.size) % 2)
    shuffled = run(runs.random.randint(2, size=turns.targets.size))
    crowded = run(np.where(turns.counts > MOST_BRANCHES, 1, 0)) if turns.counts.max() > MOST_BRANCHES else first
    for name in set(indirect) & first.keys() & second.keys():
        found[name].offer(np.flatnonzero(reached[name]), runs.plain[name])
        found[name].give_up(first[name].differs(crowded.get(name)))
        if any(
            (first[name].differs(some.get(name)) & second[name].differs(some.get(name))).any()
            for some in (mixed, shuffled)
        ):
            found[name].give_up(reached[name])
    return reached
