"""Where more than one answer is right, expect the one nearest to the kernel's. The usual judges do the rest."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from pipeline.core.records import GoldenCase
from pipeline.core.tensors import Tensor
from pipeline.stages.compare.answers.offers import listed_offers, nearest
from pipeline.stages.compare.answers.overlay import blanked, patched
from pipeline.stages.compare.answers.ranking import Followed


class Settled(NamedTuple):
    """What cannot be judged is 0 in both `case` and `actual`."""

    case: GoldenCase
    actual: Mapping[str, Tensor]
    unjudged: dict[str, int]  # elements, by output
    objections: dict[str, str]  # by output: why the kernel's picks are none of the right ones


def settle(case: GoldenCase, actual: Mapping[str, Tensor]) -> Settled:
    answers = {
        name: output.answers
        for name, output in case.outputs.items()
        if output.answers
        and name in actual
        and (actual[name].shape, actual[name].dtype) == (output.shape, output.dtype)
    }
    if not answers:
        return Settled(case, actual, {}, {})
    outputs, actual, unjudged = dict(case.outputs), dict(actual), {}
    with np.errstate(all="ignore"):
        offers = {name: listed_offers(found.alternatives) for name, found in answers.items() if found.alternatives}
        rankings = {}
        for holder, found in answers.items():
            if found.ranking and answers.keys() >= set(found.ranking.leads):
                followers = [name for name, one in answers.items() if one.follower and one.follower.holder == holder]
                rankings[holder] = Followed(found.ranking, followers, outputs, actual)
                offers |= rankings[holder].offers
        chosen, branch_of_unit = nearest(offers, outputs, actual)
        objections = {name: text for name, ranking in rankings.items() if (text := ranking.objection(branch_of_unit))}
    for name, offer in chosen.items():
        outputs[name] = patched(outputs[name], offer)
    for name, found in answers.items():
        if found.unjudged:
            outputs[name], actual[name], unjudged[name] = blanked(outputs[name], actual[name], found.unjudged.values())
    outputs |= {name: replace(outputs[name], answers=None) for name in answers}
    return Settled(replace(case, outputs=outputs), actual, unjudged, objections)
