"""Outputs that no table foretells, such as those of the experts that a token was sent to: list every answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pipeline.core.answers import Rows
from pipeline.core.dtypes import Array
from pipeline.numerics.choices.found import Found
from pipeline.numerics.choices.listing import Listing
from pipeline.numerics.choices.observer import Picks, Ranked
from pipeline.numerics.choices.odometer import Odometer, units_of
from pipeline.numerics.choices.runs import MOST_BRANCHES, MOST_SITES, Outputs, Runs, Steer, Steering, fixed
from pipeline.numerics.choices.site import Candidates, Site
from pipeline.numerics.choices.ties import reach_of_ties

_WHOLE_CASE = Rows(outer=1)


class Fork(NamedTuple):
    site: Site
    dependents: set[str]


def explore_branches(
    runs: Runs, found: Mapping[str, Found], forks: Mapping[int, Fork], listings: Mapping[int, Listing]
) -> None:
    dependents = {name for fork in forks.values() for name in fork.dependents}
    tied = {
        number: listing
        for number, listing in listings.items()
        if number in forks or dependents & set(listing.reading.kinds)
    }
    for number, listing in listings.items():
        if number not in tied:
            listing.add(0, listing.site.open, listing.site.candidates, listing.tables)
    if not forks:
        return
    units = next(iter(forks.values())).site.layout
    strays = _strays(runs, forks, units)
    if strays and not (whole := _Branches(runs, found, forks, tied, _WHOLE_CASE, dependents)).odometer.lost.any():
        whole.explore()
        return
    for name in strays:
        found[name].give_up()
    if strays < dependents:
        _Branches(runs, found, forks, tied, units, dependents - strays).explore()
    else:
        for listing in tied.values():
            listing.add(0, listing.site.open, listing.site.candidates, listing.tables)


def _strays(runs: Runs, forks: Mapping[int, Fork], units: Rows) -> set[str]:
    """The dependents in which a unit's choices reach beyond its own row."""
    dependents = {name for fork in forks.values() for name in fork.dependents}
    layouts = [fork.site.layout for fork in forks.values()]
    if len(forks) > MOST_SITES or any(rows.inner != units.inner or rows.outer % units.outer for rows in layouts):
        return dependents
    strays = {name for name in dependents if runs.plain[name].size % units.count}
    some = runs.random.rand(units.count) < 0.5
    some[-1], some[0] = False, True
    for number, (site, _) in forks.items() if units.count > 1 else ():
        for others in site.scrambles:
            keys = np.where(some[units_of(site, units), None], others, site.keys)
            changed = runs.changed(runs.picking(number, site.forced(keys, values_follow=False)))
            for name in (dependents - strays) & changed.keys():
                if not some[units.of(np.flatnonzero(changed[name]), changed[name].size)].all():
                    strays.add(name)
    return strays


@dataclass
class _Branches:
    runs: Runs
    found: Mapping[str, Found]
    forks: Mapping[int, Fork]
    listings: Mapping[int, Listing]
    units: Rows
    dependents: set[str]

    def __post_init__(self) -> None:
        self._followers = {name for listing in self.listings.values() for name in listing.reading.kinds}
        self._ordered = {number: self._order_matters(number) for number in self.forks}
        self.odometer = Odometer(self.units, {number: fork.site for number, fork in self.forks.items()}, self._ordered)

    def explore(self) -> None:
        odometer, branched = self.odometer, self.odometer.active
        for branch in range(1, MOST_BRANCHES):
            if odometer.active.any():
                self._visit(branch)
                odometer.advance()
        lost = odometer.lost | odometer.active
        self._give_up(lost)
        for name in self.dependents | self._followers:
            if not self.runs.plain[name].size % self.units.count:
                self.found[name].units = self.units
        for number, listing in self.listings.items():
            site, unit_of = listing.site, units_of(listing.site, self.units)
            candidates = site.candidates
            if number in self.forks:  # there the other picks are branches of their own
                candidates = self._pinned(number, site, candidates, ~lost[unit_of])
            listing.add(0, site.open | branched[unit_of], candidates, listing.tables)

    def _give_up(self, lost: Array) -> None:
        (number, (site, _)), *others = self.forks.items()
        reached = {}
        if lost.any() and not others and site.layout == self.units and site.cuts is None and site.call.bound is None:
            reached = reach_of_ties(self.runs, number, site, self.dependents)
        for name in self.dependents:
            self.found[name].give_up(self._elements(lost, name) & reached.get(name, True))

    def _visit(self, branch: int) -> None:
        odometer, calls = self.odometer, dict[int, Ranked]()
        steers: dict[int, Steer] = {number: partial(calls.__setitem__, number) for number in self.listings}
        steers |= {number: partial(odometer.steer, number) for number in self.forks}
        outputs = self.runs.again(Steering(ranks=steers))
        if not outputs.keys() >= self.dependents | self._followers or len(calls | odometer.turns) < len(steers):
            odometer.lost |= odometer.active
            return
        active = odometer.active & ~odometer.lost
        for name in self.dependents - self._followers:
            plain, output, inside = self.runs.plain[name], outputs[name], self._elements(active, name)
            changed = plain.differs(output) | (output.bound > plain.bound) & output.discrete
            self.found[name].offer(np.flatnonzero(changed & inside), output, branch)
            if output.undefined is not None:
                self.found[name].give_up(inside & output.undefined)
        for number in self.listings:
            self._list(number, branch, active, outputs, calls)

    def _list(self, number: int, branch: int, active: Array, outputs: Outputs, calls: Mapping[int, Ranked]) -> None:
        listing, turns = self.listings[number], self.odometer.turns
        if number in turns:
            site, picks, _ = turns[number]
            ordered = self._ordered[number][units_of(site, self.units)]
            order = np.where(ordered[:, None], np.arange(site.k), np.argsort(picks))
            candidates = site.candidates.only(np.take_along_axis(picks, order, 1))
            candidates, own = self._pinned(number, site, candidates, np.ones(len(picks), bool)), np.argsort(order)
        else:
            site = Site(calls[number], listing.site.window)
            candidates, own = site.candidates, site.own

        def probe(picks: Picks) -> Outputs:
            steers = {other: fixed(turn.forced) for other, turn in turns.items()}
            return self.runs.again(Steering(ranks=steers | {number: fixed(picks)}))

        rows = active[units_of(site, self.units)]
        listing.add(branch, rows, candidates, listing.reading.tabulate(site, candidates, own, outputs, probe, rows))

    def _pinned(self, number: int, site: Site, candidates: Candidates, rows: Array) -> Candidates:
        """In these rows: only the first k candidates, and in just that order if it matters."""
        fixed = (rows & self._ordered[number][units_of(site, self.units)])[:, None]
        keys, scores, margins, counts = candidates
        scores, margins = np.where(fixed, -np.arange(keys.shape[1]), scores), np.where(fixed, 0, margins)
        return Candidates(keys, scores, margins, np.where(rows, site.k, counts))

    def _order_matters(self, number: int) -> Array:
        site, matters = self.forks[number].site, np.zeros(self.units.count, bool)
        if site.k == 1 or len(self.forks) > MOST_SITES:
            return ~matters
        rolled = site.forced(np.roll(site.keys, 1, axis=1), values_follow=True)
        changed = self.runs.changed(self.runs.picking(number, rolled))
        for name in self.forks[number].dependents & self.dependents & changed.keys():
            positions = np.flatnonzero(changed[name])
            for listing in self.listings.values():  # a later ranking may break its own ties as it likes
                if name in listing.reading.kinds:
                    positions = positions[~listing.site.open[listing.site.layout.of(positions, changed[name].size)]]
            matters[self.units.of(positions, changed[name].size)] = True
        return matters

    def _elements(self, units: Array, name: str) -> Array:
        size = self.runs.plain[name].size
        shape = self.units.outer, size // self.units.count, self.units.inner
        return np.broadcast_to(units.reshape(self.units.outer, 1, -1), shape).reshape(-1)
