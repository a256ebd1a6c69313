"""Every possible answer to small rankings, against the rule spelt out."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.dtypes import get_dtype
from pipeline.core.params import Params
from pipeline.core.records import GoldenCase
from pipeline.core.tensors import Tensor
from pipeline.numerics.choices import explore
from pipeline.numerics.choices.observer import Ranked, Traced
from pipeline.numerics.outputs import make_output
from pipeline.stages.compare.answers import settle

INT64 = get_dtype("int64")

# What the reference makes of the picks: each takes another way through the search.
OUTPUTS = {
    "keys": lambda ids: ids,
    "reversed keys": lambda ids: ids[:, ::-1],
    "a table by key": lambda ids: ids[..., None] ** np.array([2, 3]) + 7,
    "one number for the order": lambda ids: ids @ 10 ** np.arange(ids.shape[1]),
    "one number for the set": lambda ids: (10**ids).sum(axis=1),
}


def allowed(picks, scores, margins, *, stable, ordered):
    rest = [key for key in range(len(scores)) if key not in picks]
    pairs = [*product(picks, rest), *(combinations(picks, 2) if ordered else ())]
    return len(set(picks)) == len(picks) and all(
        scores[first] + margins[first] >= scores[second] - margins[second]
        and not (stable and scores[first] == scores[second] and first > second)
        for first, second in pairs
    )


@pytest.mark.parametrize("output", OUTPUTS)
@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    scores=st.lists(st.integers(0, 5), min_size=4, max_size=4),
    reach=st.lists(st.sampled_from([0, 0, 0.6, 1.3]), min_size=6, max_size=6),
    k=st.integers(1, 3),
    order=st.sampled_from(["sorted", "stable", "none"]),
    descending=st.booleans(),
)
def test_just_the_allowed_answers_are_accepted(output, scores, reach, k, order, descending):
    margins, rule = np.take(reach, scores), {"stable": order == "stable", "ordered": order != "none"}
    tried = np.array(list(product(range(4), repeat=k)))  # one in each row
    rows = np.tile(np.multiply(scores, 1.0 if descending else -1.0), (len(tried), 1))
    own = np.tile(np.argsort(np.negative(scores), kind="stable")[:k], (len(tried), 1))
    own = own if rule["ordered"] else own[:, ::-1]
    ranked = Ranked(
        scores=rows,
        bound=margins * 2**0.5,
        axis=1,
        indices=own,
        descending=descending,
        stable=rule["stable"],
        cuts=None if rule["ordered"] else (),
    )

    def run(observer):
        picks = observer.rank(ranked)
        return {"out": Traced(OUTPUTS[output](picks.indices if picks else own), None, INT64)}

    golden = make_output(OUTPUTS[output](own), INT64, answers=explore(run).get("out"))
    results = OUTPUTS[output](tried)
    case = GoldenCase(id="case", op="op", params=Params(), outputs={"out": golden})
    settled = settle(case, {"out": Tensor.from_array(results)})

    assert not settled.unjudged
    accepted = (settled.case.outputs["out"].expected.values() == results).reshape(len(tried), -1).all(axis=1)
    right = {results[row].tobytes() for row, picks in enumerate(tried) if allowed(list(picks), scores, margins, **rule)}
    assert accepted.tolist() == [result.tobytes() in right for result in results]
