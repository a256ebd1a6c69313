import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.tensors import Tensor
from pipeline.core.tolerance import STANDARDS
from pipeline.stages.compare.case import judge_case
from pipeline.stages.compare.rules import stated_rules
from tests.stages.compare.judging import BAND, topk_golden


def judged(made, picks, values=None, standard=None):
    golden_case, scores = made
    picks = np.array(picks)
    if values is None:
        values = np.take_along_axis(scores, np.where((picks >= 0) & (picks < scores.shape[1]), picks, -1), axis=1)
    actual = {"indices": Tensor.from_values(picks, "int32"), "values": Tensor.from_values(values, "float32")}
    return judge_case(golden_case, actual, stated_rules(standard, baseline=actual), actual)


def obviously_right(row, scores, visible, k):
    count, ranked = min(visible, k), sorted(scores[:visible], reverse=True)
    taken, padding = row[:count], row[count:]
    if set(padding) - {-1} or len(set(taken)) < count or not all(0 <= key < visible for key in taken):
        return False
    cut = ranked[k - 1] if visible >= k else -np.inf
    must = {key for key in range(visible) if scores[key] > cut + BAND}
    return must <= set(taken) and all(scores[key] >= cut - BAND for key in taken)


@given(st.integers(1, 5), st.data())
def test_the_judge_agrees_with_the_definition(k, data):
    scores = np.array(
        data.draw(
            st.lists(st.lists(st.sampled_from([0, 0, 0.004, 1, 2]), min_size=9, max_size=9), min_size=1, max_size=3)
        )
    )
    visible = [data.draw(st.integers(0, 9)) for _ in scores]
    made, picks = topk_golden(scores.astype(float), visible, k), []
    for row, seen in zip(scores, visible, strict=True):
        best = sorted(data.draw(st.permutations(range(seen))), key=lambda key: -round(row[key]))[:k]
        picks.append(data.draw(st.permutations(best)) + [-1] * (k - len(best)))
        if data.draw(st.booleans()):
            picks[-1][data.draw(st.integers(0, k - 1))] = data.draw(st.integers(-2, 10))
    right = all(obviously_right(*row, k) for row in zip(picks, scores, visible, strict=True))
    results = judged(made, picks)
    assert results["indices"].passed == right
    assert results["values"].passed or not right
    assert right or results["indices"].first_mismatches


SCORES = np.array([[5, 4, 0, 0, 0, -1, 9], [1, 2, 9, 9, 9, 9, 9]], float)
MADE = topk_golden(SCORES, [6, 2], 3)


@pytest.mark.parametrize("standard", STANDARDS)
@pytest.mark.parametrize(
    ("picks", "rule"),
    [
        ([[0, 0, 0], [0, 1, -1]], "repeated"),
        ([[0, 1, 5], [0, 1, -1]], "extra, scoring clearly below the cut"),
        ([[0, 2, 3], [0, 1, -1]], "missing"),
        ([[0, 1, 6], [0, 1, -1]], "hidden by the mask"),
        ([[0, 1, 2**31 - 1], [0, 1, -1]], "out of range"),
        ([[0, 1, -1], [0, 1, -1]], "-1 where a key is due"),
        ([[0, 1, 2], [0, 1, 0]], "padding"),
        ([[0, 1, 2], [-1, 0, 1]], "padding"),
    ],
)
def test_no_standard_loosens_indices(standard, picks, rule):
    result = judged(MADE, picks, standard=standard)["indices"]
    assert not result.passed
    assert rule in result.reason


def test_values_are_checked_at_their_own_index():
    picks = [[4, 0, 1], [0, 1, -1]]

    def wrong_values(values):
        return [mismatch.index for mismatch in judged(MADE, picks, values)["values"].first_mismatches]

    assert wrong_values([[0, 5, 4], [1, 2, -np.inf]]) == []
    assert wrong_values([[5, 4, 0], [1, 2, -np.inf]]) == [(0, 0), (0, 1), (0, 2)]
    assert wrong_values([[-0.1, 5, 4], [1, 2, 0]]) == [(0, 0), (1, 2)]
    assert wrong_values([[np.nan, 5, 4], [1, 2, -np.inf]]) == [(0, 0)]


def test_one_wrong_key_among_many_rows_is_found_and_named():
    rng = np.random.default_rng(0)
    scores = rng.permuted(np.tile(np.arange(700.0), (3000, 1)), axis=1)
    made = topk_golden(scores, [700] * 3000, 300)
    picks = rng.permuted(made[0].outputs["indices"].expected.values(), axis=1)
    assert all(result.passed for result in judged(made, picks).values())
    best, worst = scores[2999].argmax(), scores[2999].argmin()
    picks[2999][picks[2999] == best] = worst
    result = judged(made, picks)["indices"]
    assert result.mismatches == 1
    assert result.diagnosis[0].message == (
        f"query 2999 sees 700 keys, and the best 300 score 400 or more; "
        f"extra, scoring clearly below the cut: {worst}; missing: {best} (score 699)"
    )
