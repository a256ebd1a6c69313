"""Run a reference as it is, noting its choices, and again with some of them made otherwise."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from pipeline.core.dtypes import Array, rounded
from pipeline.numerics.choices.loops import Loops
from pipeline.numerics.choices.observer import Picks, Ranked, Run, Stepped, Traced

MOST_BRANCHES = 32  # each costs a run or a few; a unit with more is not judged
MOST_SITES = 12  # calls of one kind that are looked into one by one

Steer = Callable[[Ranked], Picks | None]


def fixed(picks: Picks) -> Steer:
    return lambda call: picks


class Flat:
    """One output of one run."""

    def __init__(self, traced: Traced) -> None:
        self._traced, self.dtype, self.size = traced, traced.dtype, traced.values.size
        self.discrete = not self.dtype.inexact or self.dtype.bits <= 8

    @cached_property
    def values(self) -> Array:
        values = self._traced.values.reshape(-1)
        return values if self.dtype.inexact else rounded(values, self.dtype)

    @cached_property
    def bound(self) -> Array:
        if self._traced.bound is None:
            return np.broadcast_to(0.0, self.size)
        bound = self._spread(self._traced.bound())
        return bound if self.dtype.inexact else np.floor(bound * 1.001)  # a whole step, worked out in floats

    @cached_property
    def undefined(self) -> Array | None:
        return None if self._traced.undefined is None else self._spread(self._traced.undefined)

    @property
    def exact(self) -> bool:
        return self._traced.bound is None or not self.bound.any()

    def differs(self, other: "Flat | None") -> Array:
        """Where another run gave something else, or else nothing that can be compared."""
        if other is None or other.size != self.size:
            return np.ones(self.size, bool)
        changed = apart(self.values, other.values, np.minimum(self.bound, other.bound) * self.dtype.inexact)
        for mask in (self.undefined, other.undefined):
            changed &= True if mask is None else ~mask
        return changed

    def _spread(self, array: Array) -> Array:
        return np.broadcast_to(array, self._traced.values.shape).reshape(-1)


Outputs = Mapping[str, Flat]


def apart(one: Array, other: Array, bound: Array) -> Array:
    """By more than would matter beside the bound, and than float64's own noise."""
    changed = np.asarray((one != other) & ((one == one) | (other == other)))
    if bound.any():
        changed &= ~(np.abs(one - other) < np.where(bound > 0, bound / 16 + 1e-12 * np.abs(other), 0))
    return changed


class OpenStep(NamedTuple):
    size: int
    positions: Array  # of the elements that have just two right results


class Clash(NamedTuple):
    """The writes of a scatter that land where another value lands too, by target, with each value once."""

    writes: Array
    targets: Array
    values: Array


@dataclass
class Steering:
    """An observer. Calls are numbered within their kind."""

    ranks: Mapping[int, Steer] = field(default_factory=dict)
    flips: Mapping[int, Array] = field(default_factory=dict)  # positions to flip; the rest of the step is then certain
    winners: Mapping[int, Array] = field(default_factory=dict)
    any_tie_order: bool = False

    def __post_init__(self) -> None:
        self._ranks, self._steps, self._scatters = count(), count(), count()

    def rank(self, call: Ranked) -> Picks | None:
        steer = self.ranks.get(next(self._ranks))
        return steer(self._as_owed(call)) if steer else None

    def step(self, result: Array, low: Array, high: Array) -> Stepped | None:
        if (flips := self.flips.get(next(self._steps))) is None:
            return None
        flipped = np.array(result)
        flipped.flat[flips] = np.where(low != result, low, high).flat[flips]
        return Stepped(flipped, ~_wide(result, low, high))

    def scatter(self, targets: Array, values: Array) -> Array | None:
        return self.winners.get(next(self._scatters))

    def _as_owed(self, call: Ranked) -> Ranked:
        return replace(call, stable=False) if self.any_tie_order else call


class _Notes(Steering):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.calls: dict[int, Ranked] = {}
        self.steps: dict[int, OpenStep] = {}
        self.clashes: dict[int, Clash] = {}

    def rank(self, call: Ranked) -> Picks | None:
        number, call = next(self._ranks), self._as_owed(call)
        bound = np.array(call.bound) if call.bound is not None and call.bound.any() else None
        if call.indices.size and call.scores.size > 1 and (bound is not None or not call.stable):
            self.calls[number] = replace(call, scores=call.scores.copy(), bound=bound, indices=call.indices.copy())
        return self.ranks[number](call) if number in self.ranks else None

    def step(self, result: Array, low: Array, high: Array) -> None:
        number, doubtful = next(self._steps), ((low != result) | (high != result)) & (result == result)
        if doubtful.any() and (positions := np.flatnonzero(doubtful & ~_wide(result, low, high))).size:
            self.steps[number] = OpenStep(result.size, positions)

    def scatter(self, targets: Array, values: Array) -> None:
        number = next(self._scatters)
        writes = np.flatnonzero(np.bincount(targets)[targets] > 1)
        writes = writes[np.lexsort((values[writes], targets[writes]))]
        repeats = (np.diff(targets[writes]) == 0) & ~apart(values[writes[1:]], values[writes[:-1]], np.zeros(1))
        writes = np.delete(writes, np.flatnonzero(repeats))
        writes = writes[np.bincount(targets[writes])[targets[writes]] > 1]
        if writes.size:
            self.clashes[number] = Clash(writes, targets[writes], values[writes])


def _wide(result: Array, low: Array, high: Array) -> Array:
    """Where the bound spans more than one edge. There the variance of the step stands in for its results."""
    return np.asarray((low != result) & (high != result) & (low != high))


class Runs:
    def __init__(self, run: Run, *, any_tie_order: bool) -> None:
        self._run, self._any_tie_order = run, any_tie_order
        notes = _Notes(any_tie_order=any_tie_order)
        self.plain: Outputs = {name: Flat(traced) for name, traced in run(notes).items()}
        self.calls, self.steps, self.clashes = notes.calls, notes.steps, notes.clashes
        self._loops = None
        if len(self.calls) > MOST_SITES:
            loops = Loops(self.calls, self._calls_with)
            if len(loops.stacked) <= MOST_SITES and loops.independent():
                self._loops, self.calls = loops, loops.stacked

    @cached_property
    def random(self) -> np.random.RandomState:
        return np.random.RandomState(0)  # its streams never change

    def again(self, steering: Steering) -> Outputs:
        """Only the outputs that keep their size."""
        ranks = steering.ranks
        if self._loops:
            ranks = {number: fixed(picks) for number, picks in self._loops.unstacked(ranks).items()}
        outputs = self._tried(replace(steering, ranks=ranks, any_tie_order=self._any_tie_order))
        flat = {name: Flat(traced) for name, traced in outputs.items()}
        return {
            name: flat[name] for name, plain in self.plain.items() if name in flat and flat[name].size == plain.size
        }

    def picking(self, number: int, picks: Picks) -> Outputs:
        return self.again(Steering(ranks={number: fixed(picks)}))

    def changed(self, outputs: Outputs) -> dict[str, Array]:
        """The outputs that differ from the plain run's, and where."""
        masks = {name: plain.differs(outputs.get(name)) for name, plain in self.plain.items()}
        return {name: mask for name, mask in masks.items() if mask.any()}

    def _calls_with(self, picks: Mapping[int, Picks]) -> dict[int, Ranked]:
        notes = _Notes(ranks={number: fixed(one) for number, one in picks.items()}, any_tie_order=self._any_tie_order)
        self._tried(notes)
        return notes.calls

    def _tried(self, steering: Steering) -> dict[str, Traced]:
        """A reference may refuse made-up choices, and then gives no outputs."""
        try:
            return self._run(steering)
        except MemoryError:
            raise
        except Exception:
            return {}
