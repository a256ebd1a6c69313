"""A reference that ranks one row at a time in a loop is treated as if it ranked all rows at once."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from pipeline.numerics.choices.observer import Picks, Ranked

# Runs the reference with these picks, by call, and returns the calls that it then makes.
Replay = Callable[[Mapping[int, Picks]], Mapping[int, Ranked]]


class Loops:
    """Calls of one form make a loop, and are stacked along a new first axis."""

    def __init__(self, calls: Mapping[int, Ranked], replay: Replay) -> None:
        forms = defaultdict(list)
        for number, call in calls.items():
            forms[_form(call)].append(number)
        self._loops, self._calls, self._replay = list(forms.values()), calls, replay
        self.stacked = {index: _stacked(calls, loop) for index, loop in enumerate(self._loops)}

    def independent(self) -> bool:
        """Whether no loop's scores hang on its own picks or on a later loop's, as those of a beam search do."""
        picks = {}
        for loop in reversed(self._loops):
            for number in loop:
                call = self._calls[number]
                others = (call.indices + 1) % call.scores.shape[call.axis]
                picks[number] = Picks(others, others)
            calls = self._replay(picks)
            if not self._all_in(calls, loop) or not all(
                np.array_equal(calls[number].scores, self._calls[number].scores, equal_nan=True) for number in loop
            ):
                return False
        return True

    def unstacked(self, steers: Mapping[int, Callable[[Ranked], Picks | None]]) -> dict[int, Picks]:
        """The picks of single calls. A loop's scores are only known from a run with the picks of those before it."""
        picks: dict[int, Picks] = {}
        for index in sorted(steers):
            loop, calls = self._loops[index], self._replay(picks) if picks else self._calls
            if self._all_in(calls, loop) and (forced := steers[index](_stacked(calls, loop))):
                picks |= {number: Picks(forced.indices[i], forced.values_at[i]) for i, number in enumerate(loop)}
        return picks

    def _all_in(self, calls: Mapping[int, Ranked], loop: list[int]) -> bool:
        return all(number in calls and _form(calls[number]) == _form(self._calls[number]) for number in loop)


def _form(call: Ranked) -> tuple[object, ...]:
    return call.scores.shape, call.indices.shape, call.axis, call.descending, call.stable, call.nan_first, call.cuts


def _stacked(calls: Mapping[int, Ranked], loop: list[int]) -> Ranked:
    members, first = [calls[number] for number in loop], calls[loop[0]]
    bounds = [np.broadcast_to(0.0 if call.bound is None else call.bound, first.scores.shape) for call in members]
    return replace(
        first,
        scores=np.stack([call.scores for call in members]),
        bound=np.stack(bounds) if any(call.bound is not None for call in members) else None,
        axis=first.axis % first.scores.ndim + 1,
        indices=np.stack([call.indices for call in members]),
    )
