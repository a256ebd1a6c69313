"""cann-bench's rule, probed from both sides of each of its limits."""

import numpy as np
import pytest

from pipeline.core.judges import Gather, Scoring
from pipeline.core.tensors import Tensor
from pipeline.stages.compare.case import judge_case
from pipeline.stages.compare.rules import stated_rules
from tests.core.build import case, output
from tests.stages.compare.judging import judge
from tests.stages.compare.test_standards import ONES, off


def passes(values, actual, dtype="float32", native=None, **scoring):
    native = None if native is None else Tensor.from_values(native, dtype)
    return judge(output(values, dtype, scoring=Scoring(native=native, **scoring)), actual, "cann-bench").passed


@pytest.mark.parametrize(
    ("size", "error", "in_native", "allowed"),
    [(1, 0.01, 0, 0), (1, 0.01, 3, 6), (1e-3, 1e-4, 0, 2), (1e-3, 1e-4, 3, 6), (1e-5, 1e-7, 0, 2), (1e-5, 1e-7, 3, 6)],
)
def test_each_region_may_have_twice_the_errors_of_the_native_run(size, error, in_native, allowed):
    golden = ONES * size
    native = off(in_native, error, golden)[::-1]
    assert [passes(golden, off(count, error, golden), native=native) for count in (allowed, allowed + 1)] == [
        True,
        False,
    ]


def test_small_errors_pass_by_their_mean_and_a_uniform_5_percent_by_the_regions():
    assert passes(ONES * 1e-5, off(100, 5e-9, ONES * 1e-5)) and not passes(ONES * 1e-5, ONES * 1e-5 + 5e-9)
    assert passes(ONES, ONES * 1.05, "bfloat16") and not passes(ONES, ONES * 1.09, "bfloat16")


def test_a_tasks_threshold_and_its_own_golden():
    assert passes(ONES, ONES * 1.05, threshold=0.01) and not passes(ONES, ONES * 1.05)
    assert passes(ONES, ONES + 1, "int8", threshold=1) and not passes(ONES, ONES + 1, "int8")
    assert not passes([0.0], [-0.0], threshold=0)
    assert passes(ONES, ONES * 2, golden=Tensor.from_values(ONES * 2, "float32"))
    assert passes(ONES, -ONES, compared=False)


@pytest.mark.parametrize(
    ("golden", "actual", "passed"),
    [(65400, np.inf, True), (1e9, 65400, True), (6e4, np.inf, False), (np.inf, -np.inf, False), (1, np.nan, False)],
)
def test_an_infinity_on_one_side_is_the_largest_finite_value(golden, actual, passed):
    assert passes([golden, np.nan], [actual, np.nan], "float16") == passed


@pytest.mark.parametrize("values", ["values", None])
@pytest.mark.parametrize(("picks", "passed"), [([2, 1], True), ([0, 1], True), ([1, 1], False), ([3, 1], False)])
def test_indices_are_judged_by_what_they_pick(values, picks, passed):
    scoring = Scoring(compared=False, gather=Gather(source="x", axis=-1, values=values))
    outputs = {"values": output([5, np.nan]), "indices": output([0, 1], "int64", scoring=scoring)}
    golden = case(outputs, inputs={"x": Tensor.from_values([[5, 1, 5], [0, np.nan, 2]], "float32")})
    actual = {"values": outputs["values"].expected, "indices": Tensor.from_values(picks, "int64")}
    assert judge_case(golden, actual, stated_rules("cann-bench"))["indices"].passed == passed
