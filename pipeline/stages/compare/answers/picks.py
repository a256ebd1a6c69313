"""Read a kernel's picks from its outputs, check them against a ranking, and say what follows from them."""

from collections.abc import Mapping

import numpy as np

from pipeline.core.answers import INFINITE_SCORE, NAN_SCORE, Follower, Ranking
from pipeline.core.dtypes import Array, rounded
from pipeline.core.judges import Output
from pipeline.core.notation import counted, listed, number
from pipeline.core.tensors import Tensor
from pipeline.stages.compare.answers.offers import Offers, take

_ODD = np.uint64(0x9E3779B97F4A7C15)


class Picks:
    """Candidates are numbered through all listed rows. Arrays of picks are `[listed rows, k]`, best first."""

    def __init__(self, ranking: Ranking, outputs: Mapping[str, Output], actual: Mapping[str, Tensor]) -> None:
        self._ranking, self._outputs, self._actual = ranking, outputs, actual
        self._rows, self._branches = ranking.rows.values(), ranking.branches.values()
        self._ends = ranking.ends.values().astype(np.int64)
        self._starts = self._ends - np.diff(self._ends, prepend=0)
        self._keys, self._scores = ranking.keys.values(), ranking.scores.values().astype(np.float64)
        margins = ranking.margins.values() if ranking.margins else 0
        self._low, self._high = self._scores - margins, self._scores + margins
        self._own = self._starts[:, None] + np.arange(ranking.k)
        self._given = self._identified()  # -1 for a key that is no candidate, or is there once too often
        self._right = self._allowed()
        self._picks = np.where(self._right[:, None], self._given, self._own)

    def offers(self, name: str) -> Offers:
        """What this output holds if the picks are right, and else what the reference gave."""
        follower, output, picks = self._follower(name), self._outputs[name], self._picks
        if follower.kind == "count":
            assert output.expected
            new, old = (
                np.bincount(self._keys[side.ravel()], minlength=output.expected.size) for side in (picks, self._own)
            )
            moved = np.flatnonzero(new != old)
            counts = take(output.expected, moved) + (new - old)[moved]
            return Offers(moved, counts, np.zeros(moved.size), np.zeros(moved.size, np.uint8))
        places = self._places(name)
        if follower.kind == "slot":
            values = np.empty_like(picks)
            np.put_along_axis(
                values, self._keys[picks].astype(np.intp), self._in_order(picks * 0 + np.arange(picks.shape[1])), 1
            )
        else:
            table = self._table(name)
            values = table[picks]
        bounds = follower.bounds.values()[picks] if follower.bounds else np.zeros(values.shape, np.float32)
        if follower.kind == "share":
            scale = table[self._own].sum(1, np.float64, keepdims=True) / values.sum(1, np.float64, keepdims=True)
            values, bounds = values * scale, bounds * np.abs(scale)
        return Offers(places.ravel(), values.ravel(), bounds.ravel(), np.repeat(self._branches, places[0].size))

    def objection(self, branch_of_unit: Array | None) -> str:
        wrong, lead = ~self._right, self._ranking.leads[0]
        answers = self._outputs[lead].answers
        assert answers
        firsts = self._places(lead)[:, 0, 0]
        if answers.units and branch_of_unit is not None:
            wrong &= self._branches == branch_of_unit[answers.units.of(firsts, self._actual[lead].size)]
        if answers.unjudged:
            wrong &= (answers.unjudged.values()[firsts >> 3] >> (firsts & 7)) & 1 == 0
        rows = np.flatnonzero(wrong)
        rows = rows[np.argsort(self._rows[rows])]
        reasons = [f"row {self._rows[row]} {self._fault(row)}" for row in rows[:3]]
        return f"no tie explains {counted(rows.size, 'row')}: {'; '.join(reasons)}" if reasons else ""

    def _follower(self, name: str) -> Follower:
        answers = self._outputs[name].answers
        assert answers and answers.follower
        return answers.follower

    def _table(self, name: str) -> Array:
        values = self._follower(name).values
        return values.values() if values else self._keys[:, None]

    def _in_order(self, by_slot: Array) -> Array:
        """Between the order of the outputs and that of the scores."""
        return by_slot[:, ::-1] if self._ranking.backwards else by_slot

    def _places(self, name: str) -> Array:
        """Positions `[listed rows, k, width]`."""
        layout, k = self._ranking.layout, self._ranking.k
        width = self._actual[name].size // (layout.count * k)
        places = layout.places(self._rows, k)[..., None] * width + np.arange(width)
        return places if self._follower(name).kind == "slot" else self._in_order(places)

    def _identified(self) -> Array:
        """Where several candidates look alike, the first pick that looks so is the best of them."""
        listed_rows = np.arange(self._rows.size, dtype=np.uint64)
        row_of = np.repeat(listed_rows, self._ends - self._starts)
        wanted: Array = row_of
        given: Array = np.repeat(listed_rows, self._ranking.k)
        for name in self._ranking.leads:
            values, table = self._read(name), self._table(name)
            table = rounded(table, self._actual[name].dtype) if self._actual[name].dtype.inexact else table
            wanted, given = _hashed(wanted, table), _hashed(given, values.reshape(given.size, -1))
        by_wanted, by_given = np.argsort(wanted, kind="stable"), np.argsort(given, kind="stable")
        wanted, given = wanted[by_wanted], given[by_given]
        at = np.searchsorted(wanted, given) + np.arange(given.size) - np.searchsorted(given, given)
        found = np.empty(given.size, np.int64)
        found[by_given] = np.where(
            (at < wanted.size) & (wanted.take(at, mode="clip") == given), by_wanted.take(at, mode="clip"), -1
        )
        picks = found.reshape(self._own.shape)
        return np.where((self._starts[:, None] <= picks) & (picks < self._ends[:, None]), picks, -1)

    def _read(self, name: str) -> Array:
        values = take(self._actual[name], self._places(name))
        if self._follower(name).kind != "slot":
            return values
        return self._in_order(np.argsort(values, axis=1))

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

    def _fault(self, row: int) -> str:
        given, lead = self._given[row], self._ranking.leads[0]
        table, picks = self._table(lead)[:, 0], given[given >= 0]
        unpicked = np.setdiff1d(np.arange(self._starts[row], self._ends[row]), picks)

        def named(candidate: int) -> str:
            score = self._scores[candidate] * (-1 if self._ranking.negated else 1)
            score = {NAN_SCORE: np.nan, INFINITE_SCORE: score * np.inf}.get(abs(score), score)
            return f"{number(table[candidate].item(), 7)} (score {number(float(score), 7)})"

        if picks.size < given.size:
            held = self._read(lead)[row, :, 0]
            strangers = [
                number(value.item(), 7) + (" again" if value in held[given >= 0] else "")
                for value in held[given < 0][:4]
            ]
            lacking = [named(candidate) for candidate in unpicked[: given.size - picks.size][:4]]
            missed = given.size - picks.size
            return f"has {listed(strangers, total=missed)} and lacks {listed(lacking, total=missed)}"
        line = np.concatenate([picks, unpicked])
        for slot, pick in enumerate(picks):
            cuts = range(1, picks.size) if self._ranking.cuts is None else self._ranking.cuts
            later = line[next((cut for cut in cuts if cut > slot), picks.size) :]
            tied = self._ranking.stable & (self._scores[later] == self._scores[pick]) & (later < pick)
            for better in later[(self._low[later] > self._high[pick]) | tied][:1]:
                text = f"has {named(pick)} {'and lacks' if better in unpicked else 'before'} {named(better)}"
                return text + (", though the reference fixes the order of ties" if better in later[tied] else "")
        raise AssertionError("a wrong row breaks one of these rules")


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
