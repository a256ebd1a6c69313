"""Choose among the values on offer for single elements, with one branch for each unit."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pipeline.core.answers import Alternatives
from pipeline.core.dtypes import Array, DType, decode, rounded, spacing
from pipeline.core.judges import Output
from pipeline.core.tensors import Tensor

_STEP = 1 << 18  # elements read at a time
_MISS = 1e6  # outweighs any number of near misses in a unit


class Offers(NamedTuple):
    positions: Array
    values: Array
    bounds: Array
    branches: Array

    @classmethod
    def exact(cls, positions: Array, values: Array) -> "Offers":
        return cls(positions, values, np.zeros(positions.size, np.float32), np.zeros(positions.size, np.uint8))

    def only(self, which: Array) -> "Offers":
        return Offers(*(column[which] for column in self))


def listed_offers(listed: Alternatives) -> Offers:
    count = listed.positions.size
    return Offers(
        listed.positions.values().astype(np.int64),
        listed.values.values(),
        listed.bounds.values() if listed.bounds else np.zeros(count, np.float32),
        listed.branches.values() if listed.branches else np.zeros(count, np.uint8),
    )


def take(tensor: Tensor, positions: Array) -> Array:
    """The values at flat positions, reading a piece at a time."""
    flat = positions.reshape(-1)
    order = np.argsort(flat, kind="stable")
    rising = flat[order]
    pieces = [tensor.read(0, 0)]
    for part in np.split(rising, np.flatnonzero(np.diff(rising // _STEP)) + 1) if flat.size else ():
        pieces.append(tensor.read(int(part[0]), int(part[-1]) + 1)[part - part[0]])
    bits = np.concatenate(pieces)
    found = bits.view(np.uint8) if tensor.dtype.kind == "bool" else decode(bits, tensor.dtype)  # unwritten is not True
    values = np.empty_like(found)
    values[order] = found
    return values.reshape(positions.shape)


def unjudged_at(output: Output, positions: Array) -> Array:
    if not (output.answers and output.answers.unjudged):
        return np.zeros(positions.shape, bool)
    return np.asarray((take(output.answers.unjudged, positions >> 3) >> (positions & 7)) & 1, bool)


def nearest(
    offers: Mapping[str, Offers], outputs: Mapping[str, Output], actual: Mapping[str, Tensor]
) -> tuple[dict[str, Offers], Array | None]:
    """One offer for each element, by rising position; and the branch of each unit, if there are units."""
    units = {name: answers.units for name in offers if (answers := outputs[name].answers) and answers.units}
    best = {name: _best_in_each_branch(offer, actual[name], costed=name in units) for name, offer in offers.items()}
    if not units:
        return {name: offer for name, (offer, _) in best.items()}, None

    unit_of = {name: rows.of(best[name][0].positions, actual[name].size) for name, rows in units.items()}
    branches = 1 + max(int(best[name][0].branches.max(initial=0)) for name in units)
    loss = np.zeros((next(iter(units.values())).count, branches))
    for name in units:
        offer, cost = best[name]
        in_branch_0 = np.searchsorted(offer.positions, offer.positions)  # which lists every position
        np.add.at(loss, (unit_of[name], offer.branches), cost - cost[in_branch_0])
    branch_of_unit = loss.argmin(axis=1)

    chosen = {}
    for name, (offer, _) in best.items():
        if name in units:
            offer = offer.only((offer.branches == 0) | (offer.branches == branch_of_unit[unit_of[name]]))
            offer = offer.only(np.diff(offer.positions, append=-1) != 0)
        chosen[name] = offer
    return chosen, branch_of_unit


def _best_in_each_branch(offer: Offers, actual: Tensor, *, costed: bool) -> tuple[Offers, Array]:
    """Sorted by position and branch, with the cost of each if that is asked for."""
    if not actual.dtype.inexact and offer.bounds.any():
        given = take(actual, offer.positions)
        within = np.abs(given.astype(np.float64) - offer.values) <= offer.bounds
        offer = offer._replace(values=np.where(within & (offer.bounds > 0), given, offer.values))
    if not costed and (offer.positions[1:] > offer.positions[:-1]).all():
        return offer, np.zeros(0)
    cost = _cost(offer, take(actual, offer.positions), actual.dtype)
    order = np.lexsort((cost, offer.branches, offer.positions))
    first = (np.diff(offer.positions[order], prepend=-1) != 0) | (np.diff(offer.branches[order], prepend=0) != 0)
    return offer.only(order[first]), cost[order[first]]


def _cost(offer: Offers, given: Array, dtype: DType) -> Array:
    """Misses count most. Among them and among matches, the distance decides."""
    wide = np.complex128 if dtype.part else np.float64
    distance = np.abs(given.astype(wide) - offer.values)
    if dtype.inexact:
        held = rounded(offer.values, dtype)
        equal = (held == given) | (np.isnan(held) & np.isnan(given))
        ratio = distance / (offer.bounds + spacing(np.abs(offer.values).astype(np.float64), dtype))
    else:
        equal, ratio = offer.values == given, distance + 2
    cost = np.where(ratio <= 1, ratio**2, _MISS + np.fmin(np.log(ratio), 50))
    return np.where(equal, 0, cost)
