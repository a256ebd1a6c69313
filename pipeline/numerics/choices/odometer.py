"""Go through the branches of all units at once, one run of the reference for each."""

from collections import defaultdict
from collections.abc import Mapping
from math import prod
from typing import NamedTuple

import numpy as np

from pipeline.core.answers import Rows
from pipeline.core.dtypes import Array
from pipeline.numerics.choices.observer import Picks, Ranked
from pipeline.numerics.choices.options import options_of
from pipeline.numerics.choices.runs import MOST_BRANCHES
from pipeline.numerics.choices.site import Site


class Turn(NamedTuple):
    """What one fork did in one branch."""

    site: Site
    picks: Array  # candidates, `[rows, k]`
    forced: Picks


def units_of(site: Site, units: Rows) -> Array:
    return units.of(np.arange(site.layout.count), site.layout.count)


class Odometer:
    """A unit's path names an option for each open row that it meets. What it meets depends on its earlier options."""

    def __init__(self, units: Rows, sites: Mapping[int, Site], ordered: Mapping[int, Array]) -> None:
        """`ordered` says, by fork and unit, whether the order of the picks matters."""
        self._units, self._sites, self._ordered = units, sites, ordered
        self._paths: dict[int, list[int]] = {}
        self._met: dict[int, list[int]] = defaultdict(list)  # the number of options at each row
        self.active, self.lost = np.ones(units.count, bool), np.zeros(units.count, bool)
        self.turns: dict[int, Turn] = {}
        for number, site in sites.items():
            self._turn(number, site)
        self.advance()

    def steer(self, number: int, call: Ranked) -> Picks:
        return self._turn(number, Site(call, self._sites[number].window)).forced

    def advance(self) -> None:
        """On to the next branch. Units that have no more become inactive, and those with too many are `lost`."""
        paths = {}
        for unit, met in self._met.items():
            path = self._paths.get(unit, [])
            path = (path + [0] * len(met))[: len(met)]
            while path and path[-1] + 1 >= met[len(path) - 1]:
                path.pop()
            self.lost[unit] |= prod(met) > MOST_BRANCHES
            if path and not self.lost[unit]:
                paths[unit] = [*path[:-1], path[-1] + 1]
        self._paths, self._met, self.turns = paths, defaultdict(list), {}
        self.active = np.zeros_like(self.active)
        self.active[list(paths)] = True

    def _turn(self, number: int, site: Site) -> Turn:
        picks, unit_of = site.own.copy(), units_of(site, self._units)
        ordered = self._ordered[number][unit_of]
        has_options = site.open & (ordered | (site.candidates.counts > site.k))
        for row in np.flatnonzero(has_options & self.active[unit_of]).tolist():
            unit = int(unit_of[row])
            options = None if self.lost[unit] else options_of(site, row, ordered=bool(ordered[row]))
            if options is None:
                self.lost[unit] = True
                continue
            path, met = self._paths.get(unit, []), self._met[unit]
            if len(met) < len(path) and path[len(met)]:
                picks[row] = options[path[len(met)]]
            met.append(len(options))
        forced = site.forced(np.take_along_axis(site.candidates.keys, picks, 1), values_follow=True)
        self.turns[number] = Turn(site, picks, forced)
        return self.turns[number]
