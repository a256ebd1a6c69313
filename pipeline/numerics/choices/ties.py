"""What exact ties reach, in rows that have too many of them to list. In top-p sampling only those at the cut count."""

from collections.abc import Iterable

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.numerics.choices.runs import Runs
from pipeline.numerics.choices.site import Site

_SHUFFLES = 3


def reach_of_ties(runs: Runs, number: int, site: Site, names: Iterable[str]) -> dict[str, Array]:
    """For outputs that are laid out in the site's rows: the elements that some order of its ties may change."""
    keys, scores, _, counts = site.candidates
    ranks = np.broadcast_to(np.arange(keys.shape[1]), keys.shape)
    real = ranks < counts[:, None]
    groups = np.cumsum((np.diff(scores, prepend=np.nan) != 0) | ~real).reshape(keys.shape)
    reached = {name: np.zeros(runs.plain[name].size, bool) for name in names}
    for lots in (-ranks, *(runs.random.rand(*keys.shape) for _ in range(_SHUFFLES))):
        picks = np.lexsort((lots, groups))[:, : site.k]
        forced = site.forced(np.take_along_axis(keys, picks, 1), values_follow=True)
        outputs = runs.picking(number, forced)
        for name, mask in reached.items():
            plain = runs.plain[name]
            mask |= plain.differs(outputs.get(name))
            if name in outputs:  # an open step shows only in the bound, where it may move from key to key
                mask |= np.maximum(plain.bound, outputs[name].bound) > 2 * np.minimum(plain.bound, outputs[name].bound)

    # A few orders do not show every member of a tie, so one that changed stands for all.
    for mask in reached.values():
        places = site.layout.places(np.arange(len(keys)), mask.size // len(keys))
        if places.shape[1] != site.length:
            mask[places[mask[places].any(axis=1)]] = True
            continue
        changed = mask.copy()
        for order in (keys, site.length - 1 - ranks if site.window.from_end else ranks):
            at = np.take_along_axis(places, order, 1)
            mask[at[real & np.isin(groups, groups[real & changed[at]])]] = True
    return reached
