"""List the right answers of one row."""

from functools import lru_cache
from itertools import permutations
from math import factorial

import numpy as np

from pipeline.numerics.choices.runs import MOST_BRANCHES
from pipeline.numerics.choices.site import Site

Option = tuple[int, ...]  # a candidate for each slot


def options_of(site: Site, row: int, *, ordered: bool) -> list[Option] | None:
    """With the candidates' own order first, or None if there are too many. Unless `ordered`, one for each set."""
    _, scores, margins, counts = site.candidates
    scores, margins = scores[row, : counts[row]], margins[row, : counts[row]]
    if scores.size > site.k + 4 * MOST_BRANCHES and not site.stable:
        return None
    if not ordered or site.cuts is None:
        return _listed(scores.tobytes(), margins.tobytes(), site.k, site.stable, ordered)
    sets = _listed(scores.tobytes(), margins.tobytes(), site.k, site.stable, False)
    if sets is None or site.cuts or len(sets) * factorial(min(site.k, 8)) > MOST_BRANCHES:
        return None
    own = tuple(site.own[row].tolist())
    return [own, *(order for picks in sets for order in permutations(picks) if order != own)]


@lru_cache(maxsize=1 << 14)  # each branch meets most rows again
def _listed(score_bytes: bytes, margin_bytes: bytes, k: int, stable: bool, ordered: bool) -> list[Option] | None:
    scores, margins = np.frombuffer(score_bytes), np.frombuffer(margin_bytes)
    low, high = scores - margins, scores + margins
    waits = (np.diff(scores, prepend=np.nan) == 0) & stable  # for the candidate before it
    # Candidates fall into runs, each surely better than the next, that can be ordered on their own.
    ends = np.flatnonzero(np.minimum.accumulate(low)[:-1] > np.maximum.accumulate(high[::-1])[-2::-1]) + 1
    options = [list(range(k))]
    for start, stop in zip([0, *ends], [*ends, scores.size], strict=True):
        if stop - start == 1 or start >= k or (stop <= k and not ordered):
            continue
        # In a set, what no outsider can reach is certain.
        certain = [] if ordered else [pick for pick in range(start, k) if low[pick] > high[k:].max()]
        pool = [pick for pick in range(start, stop) if pick not in certain]
        slots = min(stop, k) - start
        ways = _ways(pool, slots - len(certain), low.tolist(), high.tolist(), waits.tolist(), ordered)
        if ways is None or len(ways) * len(options) > MOST_BRANCHES:
            return None
        parts = [list(way) if ordered else sorted([*certain, *way]) for way in ways]
        options = [option[:start] + part + option[start + slots :] for option in options for part in parts]
    return [tuple(option) for option in options]


def _ways(
    pool: list[int], slots: int, low: list[float], high: list[float], waits: list[bool], ordered: bool
) -> list[Option] | None:
    ways: list[Option] = [()]
    for _ in range(slots):
        longer = []
        for way in ways:
            rest = [pick for pick in pool if pick not in way]
            floor = max(low[pick] for pick in rest)
            longer += [(*way, pick) for pick in rest if high[pick] >= floor and not (waits[pick] and pick - 1 in rest)]
        ways = longer if ordered else sorted({tuple(sorted(way)) for way in longer})
        if len(ways) > MOST_BRANCHES * (1 if ordered else 8):  # sets may merge again
            return None
    return ways
