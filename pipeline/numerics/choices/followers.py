"""Outputs that can be worked out from a ranking's picks and a table by key, however many answers a row has."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from pipeline.core.answers import Following
from pipeline.core.dtypes import Array
from pipeline.numerics.choices.observer import Picks
from pipeline.numerics.choices.runs import Flat, Outputs, apart
from pipeline.numerics.choices.site import Candidates, Site

_MOST_PROBES = 16

Kind = Following | Literal["score"]  # a value whose table is known without a run
Probe = Callable[[Picks], Outputs]  # runs the reference with these picks


class Table(NamedTuple):
    """`[rows, candidates, width]`."""

    values: Array
    bounds: Array


class Tables(NamedTuple):
    by_output: dict[str, Table]
    complete: Array  # the rows whose candidates were all tried


@dataclass(frozen=True)
class Reading:
    """How outputs follow one site."""

    kinds: Mapping[str, Kind]
    backwards: bool = False
    values_follow: bool = False

    def by_slot(self, site: Site, flat: Array) -> Array:
        """`[rows, k, width]`, best pick first."""
        rows = flat.reshape(site.layout.outer, site.k, site.layout.inner, -1).swapaxes(1, 2)
        return rows.reshape(site.layout.count, site.k, -1)[:, :: -1 if self.backwards else 1]

    def tabulate(
        self, site: Site, candidates: Candidates, own: Array, outputs: Outputs, probe: Probe, rows: Array
    ) -> Tables:
        """For the `rows` under the mask. `outputs` came of the picks `own`."""
        tables = {name: _scores(site, candidates.keys) for name, kind in self.kinds.items() if kind == "score"}
        names = [name for name, kind in self.kinds.items() if kind in ("value", "share")]
        complete, k, row = np.ones(rows.size, bool), site.k, np.arange(rows.size)[:, None]
        if not names:
            return Tables(tables, complete)
        for name in names:
            sides = [self.by_slot(site, side) for side in (outputs[name].values, outputs[name].bound)]
            tables[name] = Table(*(np.zeros((*candidates.keys.shape, side.shape[2]), side.dtype) for side in sides))
            tables[name].values[row, own], tables[name].bounds[row, own] = sides
        # The best candidate stays in every run, which gives the scale of a share.
        kept = int(k > 1)
        complete = candidates.counts <= k + _MOST_PROBES * (k - kept)
        for first in range(k, int(candidates.counts[rows & complete].max(initial=0)), k - kept):
            picks = np.arange(k) + (first - kept) * (np.arange(k) >= kept)
            fresh = (picks >= k) & (picks < candidates.counts[:, None])
            picks = np.where(fresh, picks, np.arange(k))
            probed = probe(site.forced(candidates.keys[row, picks], values_follow=self.values_follow))
            if not probed.keys() >= set(names):
                complete &= ~fresh.any(axis=1)
                continue
            for name in names:
                values, bounds = (self.by_slot(site, side) for side in (probed[name].values, probed[name].bound))
                if self.kinds[name] == "share":
                    scale = np.where(values[:, :1] == 0, 1, tables[name].values[:, :1] / values[:, :1])
                    values, bounds = values * scale, bounds * np.abs(scale)
                at = np.nonzero(fresh)[0], picks[fresh]
                tables[name].values[at], tables[name].bounds[at] = values[fresh], bounds[fresh]
        return Tables(tables, complete)

    def leads(self, outputs: Outputs) -> tuple[str, ...]:
        """The outputs from which a kernel's picks can be read."""
        for wanted in ("key", "slot"):
            if names := [name for name, kind in self.kinds.items() if kind == wanted]:
                return (names[0],)
        return tuple(name for name, kind in self.kinds.items() if kind in ("value", "score") and outputs[name].exact)


def find_followers(
    site: Site,
    names: Iterable[str],
    plain: Outputs,
    probe: Probe,
    random: np.random.RandomState,
    *,
    values_follow: bool,
) -> tuple[Reading, Tables]:
    """Those of the outputs for which some rule foretells what other picks give."""
    trial = _Trial(site, list(names), plain, probe, random, values_follow)
    reading, tables = trial.outcome(backwards=False)
    if len(reading.kinds) < len(trial.names) and site.k > 1:
        reading, tables = max((reading, tables), trial.outcome(backwards=True), key=lambda found: len(found[0].kinds))
    return (reading, tables) if reading.leads(plain) else (Reading({}), tables)


@dataclass
class _Trial:
    site: Site
    names: list[str]
    plain: Outputs
    probe: Probe
    random: np.random.RandomState
    values_follow: bool

    @cached_property
    def _candidates(self) -> Candidates:
        """Only another set of picks tells a value from a share."""
        return self.site.with_an_outsider()

    @cached_property
    def _shuffles(self) -> list[Array]:
        """In few rows, chance alone may leave the picks as they were."""
        keys, _, _, counts = self._candidates
        lots = self.random.rand(*keys.shape) + (np.arange(keys.shape[1]) >= counts[:, None])
        picks = np.argsort(lots)[:, : self.site.k]
        return (
            [picks]
            if len(picks) >= 16
            else [picks, (picks[:, ::-1] + 1) % counts[:, None], (picks + 2) % counts[:, None]]
        )

    def outcome(self, *, backwards: bool) -> tuple[Reading, Tables]:
        site, layout = self.site, self.site.layout
        kinds: dict[str, Kind] = {}
        reading = Reading(kinds, backwards, self.values_follow)
        tries = [(self.plain, site.keys), *((self._run(keys), keys) for keys in site.scrambles)]
        for name in self.names:
            for kind in ("key", "slot", "score", "count"):
                if all(name in run and self._foretells(reading, kind, run[name], keys, name) for run, keys in tries):
                    kinds.setdefault(name, kind)
        everywhere = np.ones(layout.count, bool)
        tables, complete = reading.tabulate(site, site.candidates, site.own, self.plain, self.probe, everywhere)
        for learnt in ("value", "share"):
            names = [name for name in self.names if name not in kinds and self._fits(name, learnt)]
            if not names:
                continue
            trying = Reading(dict.fromkeys(names, learnt), backwards, self.values_follow)
            tried = trying.tabulate(site, self._candidates, site.own, self.plain, self.probe, everywhere)
            for name in names:
                if all(self._confirmed(trying, name, tried, picks) for picks in self._shuffles):
                    kinds[name], tables[name], complete = learnt, tried.by_output[name], complete & tried.complete
        return reading, Tables(tables, complete)

    def _run(self, keys: Array) -> Outputs:
        return self.probe(self.site.forced(keys, values_follow=self.values_follow))

    def _fits(self, name: str, kind: Kind) -> bool:
        output = self.plain[name]
        width, rest = divmod(output.size, self.site.layout.count * self.site.k)
        if kind == "value":
            return not rest and (width == 1 or (width > 1 and self.site.layout.inner == 1))
        return not rest and width == 1 and (kind != "share" or output.dtype.kind == "float")

    def _foretells(self, reading: Reading, kind: Kind, output: Flat, keys: Array, name: str) -> bool:
        site = self.site
        if kind == "count":
            return output.exact and np.array_equal(output.values, np.bincount(keys.ravel(), minlength=site.length))
        if not self._fits(name, kind):
            return False
        given = reading.by_slot(site, output.values)
        if kind == "slot":
            order = -1 if reading.backwards else 1
            return site.k == site.length and np.array_equal(given[:, ::order, 0], np.argsort(keys[:, ::order]))
        foretold = keys[..., None] if kind == "key" else _scores(site, keys).values
        return self._matches(reading, output, foretold, np.zeros(1))

    def _confirmed(self, reading: Reading, name: str, tables: Tables, picks: Array) -> bool:
        site, table = self.site, tables.by_output[name].values
        picks = np.where(tables.complete[:, None], picks, np.arange(site.k))
        output = self._run(np.take_along_axis(self._candidates.keys, picks, 1)).get(name)
        if output is None or not tables.complete.any():
            return False
        foretold = np.take_along_axis(table, picks[..., None], 1)
        if reading.kinds[name] == "share":
            foretold = foretold * table[:, : site.k].sum(1, keepdims=True) / foretold.sum(1, keepdims=True)
        return self._matches(reading, output, foretold, reading.by_slot(site, output.bound) * output.dtype.inexact)

    def _matches(self, reading: Reading, output: Flat, foretold: Array, bound: Array) -> bool:
        wrong = apart(foretold, reading.by_slot(self.site, output.values), bound)
        return not (wrong if output.undefined is None else wrong & ~reading.by_slot(self.site, output.undefined)).any()


def _scores(site: Site, keys: Array) -> Table:
    call = site.call
    bound = np.broadcast_to(0.0 if call.bound is None else call.bound, call.scores.shape)
    return Table(*(np.take_along_axis(site.as_rows(side), keys, 1)[..., None] for side in (call.scores, bound)))
