"""One call that ranks, seen as rows in which k keys are picked, best first."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from pipeline.core.answers import INFINITE_SCORE, NAN_SCORE, Rows
from pipeline.core.dtypes import Array
from pipeline.numerics.choices.observer import Picks, Ranked

# The errors of two scores add in quadrature, so each needs only this much of its bound.
_MARGIN = 0.5**0.5


@dataclass(frozen=True)
class Window:
    """The slots that the reference goes on to use, as in `argsort(x)[-8:]`."""

    depth: int
    from_end: bool = False
    last_only: bool = False


class Candidates(NamedTuple):
    """The keys that a right kernel could pick, best first. Rows `[rows, most]` are padded."""

    keys: Array
    scores: Array
    margins: Array
    counts: Array

    def only(self, picks: Array) -> "Candidates":
        keys, scores, margins = (np.take_along_axis(column, picks, 1) for column in self[:3])
        return Candidates(keys, scores, margins, np.full(len(picks), picks.shape[1]))


class Site:
    def __init__(self, call: Ranked, window: Window | None = None) -> None:
        self.call, self._axis = call, call.axis % call.scores.ndim
        shape, self._slots = call.scores.shape, np.arange(call.indices.shape[self._axis])
        self.layout = Rows(outer=prod(shape[: self._axis]), inner=prod(shape[self._axis + 1 :]))
        self.length, self.window = shape[self._axis], window or Window(self._slots.size)
        depth, from_end = self.window.depth, self.window.from_end
        self._slots = (self._slots[::-1] if from_end else self._slots)[
            depth - 1 if self.window.last_only else 0 : depth
        ]
        self.k, self.negated = self._slots.size, call.descending == from_end
        self.stable = call.stable and not self.window.last_only
        self.keys = self.as_rows(call.indices)[:, self._slots]
        self.cuts = None
        if call.cuts is not None and self.k > 1:
            # `argpartition(x, k - 1)[:k]` is how NumPy spells a set, though its last slot happens to be fixed.
            cuts = (self.length - cut if from_end else cut for cut in call.cuts)
            self.cuts = tuple(sorted(cut for cut in cuts if 0 < cut < depth - (depth < self.length)))

    def as_rows(self, array: Array) -> Array:
        return np.moveaxis(array, self._axis, -1).reshape(self.layout.count, -1)

    def forced(self, keys: Array, *, values_follow: bool) -> Picks:
        """The values of a sorted call need not follow: the j-th best score is about the same whichever key has it."""
        indices = self.call.indices.copy()
        moved = np.moveaxis(indices, self._axis, -1)
        moved[..., self._slots] = keys.reshape(*moved.shape[:-1], self.k)
        return Picks(indices, indices if values_follow or self.cuts is not None else self.call.indices)

    @cached_property
    def scrambles(self) -> list[Array]:
        """Other keys in every slot, right or not, to see what depends on them. Few rows need more than one try."""
        rows = self.layout.count
        shifts = np.random.RandomState(0).randint(1, max(self.length, 2), (1 if rows >= 16 else 3, rows, 1))
        return list((self.keys + shifts) % self.length)

    @cached_property
    def own(self) -> Array:
        """Which candidate the reference put in each slot."""
        if self.cuts is None:
            return np.broadcast_to(np.arange(self.k), self.keys.shape)
        return np.argsort(np.argsort(-np.take_along_axis(self._scores[0], self.keys, 1), kind="stable"))

    @cached_property
    def candidates(self) -> Candidates:
        scores, margins = self._scores
        picked = self.keys if self.cuts is None else np.take_along_axis(self.keys, np.argsort(self.own), 1)
        if self.k == self.length:
            return self._candidates(picked, np.full(len(picked), self.k))
        floor = (np.take_along_axis(scores, picked, 1) - np.take_along_axis(margins, picked, 1)).min(axis=1)
        reaches = scores + margins >= floor[:, None]
        np.put_along_axis(reaches, picked, False, 1)
        row, key = np.nonzero(reaches)
        order = np.lexsort((-key if self.window.from_end else key, -scores[row, key], row))
        counts = np.bincount(row, minlength=len(picked))
        keys = np.pad(picked, ((0, 0), (0, counts.max())))
        keys[row, self.k + np.arange(row.size) - (counts.cumsum() - counts)[row]] = key[order]
        return self._candidates(keys, counts + self.k)

    def with_an_outsider(self) -> Candidates:
        """The candidates, and in rows where all of them are picked, the best of the other keys."""
        keys, _, _, counts = self.candidates
        if self.k == self.length or counts.min() > self.k:
            return self.candidates
        others, keys = self._scores[0].copy(), np.pad(keys, ((0, 0), (0, int(keys.shape[1] == self.k))))
        np.put_along_axis(others, self.keys, -np.inf, 1)
        keys[:, self.k] = np.where(counts > self.k, keys[:, self.k], others.argmax(axis=1))
        return self._candidates(keys, np.maximum(counts, self.k + 1))

    def _candidates(self, keys: Array, counts: Array) -> Candidates:
        scores, margins = (np.take_along_axis(side, keys, 1) for side in self._scores)
        return Candidates(keys, scores, margins, counts)

    @cached_property
    def open(self) -> Array:
        """The rows that have more than one right answer."""
        _, scores, margins, counts = self.candidates
        swaps = (scores + margins)[:, 1:] >= (scores - margins)[:, :-1]
        swaps &= np.arange(1, scores.shape[1]) < counts[:, None]
        if self.stable:
            swaps &= scores[:, 1:] != scores[:, :-1]
        return np.asarray(swaps.any(axis=1) | (self.cuts is not None))

    @cached_property
    def _scores(self) -> tuple[Array, Array]:
        """Finite float64 scores, of which the largest is best, and their margins."""
        call = self.call
        given = self.as_rows(call.scores)
        if given.dtype.kind in "iu" and np.abs(given.astype(np.float64)).max() >= 2**53:
            given = np.unique(given, return_inverse=True)[1].reshape(given.shape)
        sign = -1.0 if self.negated else 1.0
        scores = np.multiply(given, sign, dtype=np.float64)
        margins = np.broadcast_to(0.0, scores.shape)
        if call.bound is not None:
            margins = self.as_rows(np.broadcast_to(call.bound, call.scores.shape)) * np.float64(_MARGIN)
        if not np.isfinite(scores + margins).all():
            margins = np.where(np.isfinite(scores + margins), margins, 0)
            nan = NAN_SCORE * (1 if call.nan_first else sign)
            scores = np.nan_to_num(scores, nan=nan, posinf=INFINITE_SCORE, neginf=-INFINITE_SCORE)
        return self._in_last_slot(scores, margins) if self.window.last_only else (scores, margins)

    def _in_last_slot(self, scores: Array, margins: Array) -> tuple[Array, Array]:
        """Scores by which the keys that could be in the slot are tied, and all others lose."""
        slot, low, high = self.window.depth - 1, scores - margins, scores + margins
        floor, ceiling = (-np.partition(-side, slot, axis=1)[:, slot, None] for side in (low, high))
        fits, own = (high >= floor) & (low <= ceiling), np.take_along_axis(scores, self.keys, 1)
        if self.call.stable:
            fits &= (scores != own) | (fits & (scores != own)).any(axis=1, keepdims=True)
        np.put_along_axis(fits, self.keys, True, 1)
        return np.where(fits, own, -1.7e308), np.broadcast_to(0.0, scores.shape)
