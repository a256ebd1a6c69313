"""Read a kernel's picks from its outputs, check them against a ranking, and say what follows from them."""

from collections.abc import Mapping
from math import prod

import numpy as np

from pipeline.core.answers import INFINITE_SCORE, NAN_SCORE, Follower, Ranking
from pipeline.core.dtypes import Array, decode, rounded
from pipeline.core.judges import Output
from pipeline.core.notation import listed, number
from pipeline.core.tensors import Tensor
from pipeline.stages.compare.answers.offers import Offers, take, unjudged_at
from pipeline.stages.compare.pairs import Span

_ODD = np.uint64(0x9E3779B97F4A7C15)


def follower_of(output: Output) -> Follower:
    assert output.answers and output.answers.follower
    return output.answers.follower


class Picks:
    """A span of the listed rows, whose candidates are numbered throughout. Picks are `[rows, k]`, best first."""

    def __init__(
        self, ranking: Ranking, span: Span, outputs: Mapping[str, Output], actual: Mapping[str, Tensor]
    ) -> None:
        self._ranking, self._outputs, self._actual = ranking, outputs, actual
        self._rows, self._branches = ranking.rows.read(*span), ranking.branches.read(*span)
        first = int(ranking.ends.read(span[0] - 1, span[0])[0]) if span[0] else 0
        self._ends = ranking.ends.read(*span).astype(np.int64) - first
        self._starts, self._span = np.append(0, self._ends[:-1]), (first, first + int(self._ends[-1]))
        self._keys, self._scores = self._part(ranking.keys), self._part(ranking.scores).astype(np.float64)
        margins = self._part(ranking.margins) if ranking.margins else 0
        self._low, self._high = self._scores - margins, self._scores + margins
        self._own = self._starts[:, None] + np.arange(ranking.k)
        lead = ranking.leads[0]
        free = unjudged_at(outputs[lead], self._places(lead)[..., 0])
        if follower_of(outputs[lead]).kind == "slot":
            free = np.broadcast_to(free.any(axis=1, keepdims=True), free.shape)
        # -1 for a key that is no candidate, or is there once too often.
        self._given = self._completed(self._identified(free), free)
        self.right = self._allowed()
        self._picks = np.where(self.right[:, None], self._given, self._own)

    def offers(self, name: str) -> Offers:
        """For a count: by how much each pick changes it."""
        follower, picks = follower_of(self._outputs[name]), self._picks
        if follower.kind == "count":
            return Offers.exact(self._keys[np.append(picks, self._own)], np.repeat([1, -1], picks.size))
        places, table = self._places(name), self._table(name)
        values = np.argsort(self._in_order(self._keys[picks])) if follower.kind == "slot" else table[picks]
        bounds = self._part(follower.bounds)[picks] if follower.bounds else np.zeros(values.shape, np.float32)
        if follower.kind == "share":
            owed, total = (shares.sum(1, np.float64, keepdims=True) for shares in (table[self._own], values))
            scale = np.where(total == owed, 1, owed / total)
            values, bounds = values * scale, bounds * np.abs(scale)
        return Offers(places.ravel(), values.ravel(), bounds.ravel(), np.repeat(self._branches, places[0].size))

    def fault(self) -> str:
        """What is wrong with a single row."""
        given, ranking = self._given[0], self._ranking
        labels, picks = self._table(ranking.leads[0])[:, 0], given[given >= 0]
        unpicked = np.setdiff1d(np.arange(self._keys.size), picks)

        def named(candidate: int) -> str:
            score = self._scores[candidate] * (-1 if ranking.negated else 1)
            score = {NAN_SCORE: np.nan, INFINITE_SCORE: score * np.inf}.get(abs(score), score)
            return f"{number(labels[candidate].item(), 7)} (score {number(float(score), 7)})"

        if count := given.size - picks.size:
            held = self._read(ranking.leads[0])[0, :, 0]
            extra = [number(key.item(), 7) + " again" * (key in held[given >= 0]) for key in held[given < 0][:4]]
            lacking = list(map(named, unpicked[: min(count, 4)]))
            return f"has {listed(extra, total=count)} and lacks {listed(lacking, total=count)}"
        line, cuts = np.append(picks, unpicked), range(1, picks.size) if ranking.cuts is None else ranking.cuts
        for start, stop in zip((0, *cuts), (*cuts, picks.size), strict=True):
            pick, later = picks[start + self._high[picks[start:stop]].argmin()], line[stop:]
            tied = ranking.stable & (self._scores[later] == self._scores[pick]) & (later < pick)
            for better in later[(self._low[later] > self._high[pick]) | tied][:1]:
                text = f"has {named(pick)} {'and lacks' if better in unpicked else 'before'} {named(better)}"
                return text + ", though the reference fixes the order of ties" * (better in later[tied])
        raise AssertionError("a wrong row breaks one of these rules")

    def _part(self, by_candidate: Tensor) -> Array:
        start, stop = (end * prod(by_candidate.shape[1:]) for end in self._span)
        return decode(by_candidate.read(start, stop), by_candidate.dtype).reshape(-1, *by_candidate.shape[1:])

    def _table(self, name: str) -> Array:
        values = follower_of(self._outputs[name]).values
        return self._part(values) if values else self._keys[:, None]

    def _in_order(self, by_slot: Array) -> Array:
        """Between the order of the outputs and that of the scores."""
        return by_slot[:, ::-1] if self._ranking.backwards else by_slot

    def _places(self, name: str) -> Array:
        """Positions `[rows, k, width]`."""
        layout, k = self._ranking.layout, self._ranking.k
        width = self._actual[name].size // (layout.count * k)
        places = layout.places(self._rows, k)[..., None] * width + np.arange(width)
        return places if follower_of(self._outputs[name]).kind == "slot" else self._in_order(places)

    def _read(self, name: str) -> Array:
        values = take(self._actual[name], self._places(name))
        return self._in_order(np.argsort(values, 1)) if follower_of(self._outputs[name]).kind == "slot" else values

    def _identified(self, free: Array) -> Array:
        """Where several candidates look alike, the first pick that looks so is the best of them."""
        rows = np.arange(self._rows.size, dtype=np.uint64)
        wanted: Array = np.repeat(rows, self._ends - self._starts)
        given: Array = np.repeat(rows, self._ranking.k)
        for name in self._ranking.leads:
            table, dtype = self._table(name), self._actual[name].dtype
            wanted = _hashed(wanted, rounded(table, dtype) if dtype.inexact else table)
            given = _hashed(given, self._read(name).reshape(given.size, -1))
        given[free.ravel()] = _ODD
        by_wanted, by_given = np.argsort(wanted, kind="stable"), np.argsort(given, kind="stable")
        wanted, given = wanted[by_wanted], given[by_given]
        at = np.searchsorted(wanted, given) + np.arange(given.size) - np.searchsorted(given, given)
        matched = (at < wanted.size) & (wanted.take(at, mode="clip") == given)
        picks = np.empty_like(self._own)
        picks.flat[by_given] = np.where(matched, by_wanted.take(at, mode="clip"), -1)
        return np.where((self._starts[:, None] <= picks) & (picks < self._ends[:, None]), picks, -1)

    def _completed(self, picks: Array, free: Array) -> Array:
        """Slots that are not judged may hold anything, so they count as holding the best of the keys left."""
        if not free.any():
            return picks
        left = np.setdiff1d(np.arange(self._keys.size), picks[~free])
        return np.where(free, left.take(np.searchsorted(left, self._starts)[:, None] + free.cumsum(1) - 1), picks)

    def _allowed(self) -> Array:
        picks, ranking = np.where(self._given < 0, self._own, self._given), self._ranking
        slot = np.full(self._keys.size, ranking.k)
        slot[picks] = np.arange(ranking.k)
        left_out = np.maximum.reduceat(np.where(slot == ranking.k, self._low, -np.inf), self._starts)
        # At each slot: the best that the worst pick so far can be, against the worst that the best of the rest can be.
        so_far = np.minimum.accumulate(self._high[picks], axis=1)
        rest = np.maximum.accumulate(np.column_stack([left_out, self._low[picks[:, :0:-1]]]), axis=1)[:, ::-1]
        in_order = so_far >= rest
        if ranking.cuts is not None:
            in_order = in_order[:, [cut - 1 for cut in (*ranking.cuts, ranking.k)]]
        right = in_order.all(axis=1) & (self._given >= 0).all(axis=1)
        if ranking.stable:
            overtakes = (np.diff(self._scores, prepend=np.nan) == 0) & (np.diff(slot, prepend=0) < 0)
            overtakes[self._starts] = False
            right &= ~np.logical_or.reduceat(overtakes, self._starts)
        return np.asarray(right)


def _hashed(seeds: Array, values: Array) -> Array:
    """Each seed mixed with a row of values. A collision can only make the kernel's picks fail."""
    if values.dtype.kind in "fc":
        parts = np.ascontiguousarray(values, np.result_type(values.dtype, np.float64)).view(np.float64)
        words = np.where(np.isnan(parts), np.nan, parts + 0.0).view(np.uint64)
    else:
        words = values.astype(np.uint64)
    words = _mixed(words + _mixed(np.arange(1, words.shape[1] + 1, dtype=np.uint64)))
    return np.asarray(_mixed(seeds) + words.sum(axis=1, dtype=np.uint64) * _ODD)


def _mixed(words: Array) -> Array:
    words = (words ^ (words >> np.uint64(32))) * _ODD
    return np.asarray((words ^ (words >> np.uint64(29))) * _ODD)
