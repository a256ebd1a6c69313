"""Ties and near-ties in a ranking, and all that is computed from the picks."""

from collections.abc import Mapping
from dataclasses import replace

from pipeline.numerics.choices.branches import Fork, explore_branches
from pipeline.numerics.choices.followers import Reading, Tables, find_followers
from pipeline.numerics.choices.found import Found
from pipeline.numerics.choices.listing import Listing
from pipeline.numerics.choices.observer import Picks
from pipeline.numerics.choices.runs import MOST_SITES, Outputs, Runs, Steering
from pipeline.numerics.choices.site import Site
from pipeline.numerics.choices.windows import find_window


def explore_ranks(runs: Runs, found: Mapping[str, Found]) -> None:
    """Each output follows at most one call, the last that it depends on. Other calls that it depends on are forks."""
    sites = {number: Site(call) for number, call in runs.calls.items()}
    if not any(site.open.any() for site in sites.values()):
        return
    listings: dict[int, Listing] = {}
    forks: dict[int, Fork] = {}
    if len(sites) > MOST_SITES:
        steers = dict.fromkeys(sites, lambda call: (site := Site(call)).forced(site.scrambles[0], values_follow=False))
        if dependents := set(runs.changed(runs.again(Steering(ranks=steers)))):
            forks = {number: Fork(site, dependents) for number, site in sites.items()}
    else:
        for number in reversed(sites):
            if window := find_window(runs, number):
                site = sites[number] if window == sites[number].window else Site(runs.calls[number], window)
                _look_into(runs, found, number, site, listings, forks)
    if not any(fork.site.open.any() for fork in forks.values()):
        forks = {}
    for number, listing in listings.items() if forks else ():  # a count would mix the branches of all units
        if counts := {name for name, kind in listing.reading.kinds.items() if kind == "count"}:
            kinds = {name: kind for name, kind in listing.reading.kinds.items() if name not in counts}
            listing.reading = replace(listing.reading, kinds=kinds)
            forks[number] = Fork(listing.site, counts | (forks[number].dependents if number in forks else set()))
    explore_branches(runs, found, dict(sorted(forks.items())), listings)
    for listing in listings.values():
        listing.store()


def _look_into(
    runs: Runs,
    found: Mapping[str, Found],
    number: int,
    site: Site,
    listings: dict[int, Listing],
    forks: dict[int, Fork],
) -> None:
    remembered: dict[bytes, Outputs] = {}

    def probe(picks: Picks) -> Outputs:
        key = picks.indices.tobytes() + picks.values_at.tobytes()
        if key not in remembered:
            remembered[key] = runs.picking(number, picks)
        return remembered[key]

    taken = {name for listing in listings.values() for name in listing.reading.kinds}
    taken |= {name for fork in forks.values() for name in fork.dependents}

    def attempt(*, values_follow: bool) -> tuple[set[str], Reading, Tables]:
        tries = (probe(site.forced(keys, values_follow=values_follow)) for keys in site.scrambles)
        changed = {name for outputs in tries for name in runs.changed(outputs)}
        free = [name for name in found if name in changed - taken]
        reading, tables = find_followers(site, free, runs.plain, probe, runs.random, values_follow=values_follow)
        return changed - reading.kinds.keys(), reading, tables

    dependents, reading, tables = attempt(values_follow=False)
    if any(runs.plain[name].size == site.keys.size for name in dependents - taken) and site.cuts is None:
        # Such as a picked score times a factor of the picked key.
        dependents, reading, tables = min(
            (dependents, reading, tables), attempt(values_follow=True), key=lambda outcome: len(outcome[0])
        )
    if reading.kinds:
        listings[number] = Listing(site, reading, tables, found)
    if dependents:
        forks[number] = Fork(site, dependents)
