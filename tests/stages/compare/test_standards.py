"""Each standard, probed from both sides of each of its limits."""

import numpy as np
import pytest

from pipeline.core.errors import FieldError
from pipeline.core.tolerance import STANDARDS, Tolerance, parse_tolerance
from pipeline.stages.compare.standards import NoBaseline
from tests.core.build import output
from tests.stages.compare.judging import judge

ONES = np.ones(10_000)


def off(count, by, values=ONES):
    return values + np.where(np.arange(values.size) < count, by, 0)


@pytest.mark.parametrize(
    ("standard", "options", "dtype", "right", "wrong"),
    [
        (None, {"rtol": 1e-3, "atol": 1e-3}, "float32", off(10_000, 1.99e-3), off(1, 2.01e-3)),
        ("isclose", {"rtol": 0, "atol": 0, "share": 0.01}, "float32", off(100, 5), off(101, 1e-6)),
        ("isclose", {}, "float32", off(1, 5), off(2, 1.1e-4)),
        ("mixed", {}, "float32", off(10_000, 2**-10), off(101, 2**-10 + 2**-15)),
        ("mixed-a", {}, "float32", off(100, 0.0099), off(1, 0.0101)),
        ("mixed-b", {}, "float32", off(10_000, 2**-12), off(101, 2**-12 * 1.01)),
        ("mixed-b", {}, "bfloat16", off(1, 32 * 2**-7), off(1, 33 * 2**-7)),
        ("mere-mare", {}, "float32", off(10_000, 2**-13 * 0.99), off(10_000, 2**-13 * 1.01)),
        ("mere-mare", {}, "float32", off(1, 2**-13 * 9.9), off(1, 2**-13 * 10.1)),
        ("cosine", {}, "float32", ONES * 1e-3, off(250, -1)),
        ("cosine", {"rtol": 1e-9}, "float32", off(5000, 8e-5), off(5000, 1e-4)),
        ("cosine", {}, "float32", ONES, ONES * 0),
        ("bitwise", {}, "float32", ONES, off(1, 2**-23)),
        ("quant", {}, "int8", off(10_000, 1), off(1, 2)),
        ("quant", {"share": 0.01}, "int8", off(100, 2), off(101, 2)),
        ("quant", {}, "float32", ONES, off(1, 0.01)),
        ("requant", {}, "float8_e4m3fn", off(10_000, 0.125), off(11, 0.25)),
        ("requant", {}, "float8_e4m3fn", off(10, 5), off(11, -0.125)),  # two codes down, where they are closer
        ("mixed", {}, "int32", ONES, off(1, 1)),
    ],
)
def test_limits(standard, options, dtype, right, wrong):
    y = output(ONES, dtype)
    assert judge(y, right, standard, **options).passed
    assert not judge(y, wrong, standard, **options).passed


def test_bitwise_tells_the_zeros_apart():
    assert not judge(output([0.0, 1.0]), [-0.0, 1.0], "bitwise").passed
    assert judge(output([0.0, 1.0]), [-0.0, 1.0]).passed


@pytest.mark.parametrize(("level", "mare", "mere"), [("l0", 10, 2), ("l1", 5, 1.5), ("l2", 2, 1.2)])
def test_three_way(level, mare, mere):
    y, baseline = output(ONES), ONES + 1e-3

    def passes(actual):
        return judge(y, actual, level, baseline=baseline).passed

    assert passes(ONES + 0.99e-3 * mere) and not passes(ONES + 1.01e-3 * mere)
    assert passes(off(1, 0.99e-3 * mare)) and not passes(off(1, 1.01e-3 * mare))
    with pytest.raises(NoBaseline, match="needs a --baseline"):
        judge(y, ONES, level)


def test_three_way_counts_errors_among_small_values():
    small = ONES * 1e-6
    y, baseline = output(small), off(5, 1e-8, small)
    assert judge(y, off(10, 1e-8, small), "l1", baseline=baseline).passed
    assert not judge(y, off(11, 1e-8, small), "l1", baseline=baseline).passed


def test_a_failure_under_auto_says_what_the_vendor_would():
    y = output(ONES, vendor=Tolerance("isclose", {"rtol": 1e-3, "atol": 1e-3}))
    assert [judge(y, off(1, by)).vendor_passes for by in (0, 1e-4, 1e-2)] == [None, True, False]
    assert judge(y, ONES, "vendor").limits == {"rtol": 1e-3, "atol": 1e-3}


def test_the_vendors_cap_on_the_elements_that_may_miss():
    y = output(ONES, vendor=Tolerance("isclose", {"rtol": 5e-3, "atol": 0, "share": 0.05, "max_rel_error": 0.1}))
    assert [judge(y, off(*miss), "vendor").passed for miss in ((500, 0.1), (501, 0.1), (1, 0.12))] == [
        True,
        False,
        False,
    ]


def test_the_reported_tolerance_is_the_smallest_that_passes():
    values = np.random.default_rng(1).normal(size=(2, 5000))
    y, actual = output(values[0]), values[0] + values[1] * 1e-3
    least = judge(y, actual).passing_tolerance
    assert judge(y, actual, rtol=least, atol=least).passed
    assert not judge(y, actual, rtol=least * 0.999, atol=least * 0.999).passed


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"standard": "mixd-a"}, "did you mean 'mixed-a'"),
        ({"rtol": 1e-3}, "together"),
        ({"rtol": -1, "atol": 0}, "not negative"),
        ({"rtol": float("nan"), "atol": 0}, "finite"),
        ({"standard": "auto", "rtol": 1}, "takes no options"),
        ({"standard": "quant", "share": 5}, "below 1"),
    ],
)
def test_bad_tolerances(stated, message):
    with pytest.raises(FieldError, match=message):
        parse_tolerance(stated)


@pytest.mark.parametrize("standard", STANDARDS)
def test_a_failure_is_located_under_every_standard(standard):
    values = np.random.default_rng(0).uniform(1, 2, (40, 50))
    actual = values.copy()
    actual[30:, 7] *= -1
    actual[10:, 8] *= -1
    actual[33, 7] = -99
    result = judge(output(values, edges={"axis 0": (10, 30, 40)}), actual, standard, baseline=values)
    assert (result.passed, result.worst_index, result.mismatches) == (False, (33, 7), 40)
    assert result.tolerance_used > 1 and result.error_map.cells[33][7] > 1 >= result.error_map.cells[0][0]
    assert result.error_map.row_edges == (10, 30)


def test_a_pass_under_cosine_names_its_worst_element():
    assert judge(output(ONES), off(1, 0.1)[::-1], "cosine").worst_index == (9999,)


@pytest.mark.parametrize(
    ("standard", "options", "dtype", "golden", "near", "far"),
    [
        *((level, {}, "float16", 0, 5e-5, 1) for level in ("l0", "l1", "l2")),
        ("mixed-a", {"max_abs_error": 1e9}, "float32", 1, 1.005, 1000),
        ("mixed-b", {"max_abs_error": 1e9}, "float32", 1, 1.0005, 1000),
        ("quant", {"share": 0.01}, "int8", 1, 4, 100),
        ("quant", {"share": 0.01, "atol": 0}, "int8", 1, 2, 100),
        ("requant", {}, "float8_e4m3fn", 1, 1.25, 100),
    ],
)
def test_a_cases_own_standard_excuses_only_near_misses(standard, options, dtype, golden, near, far):
    golden = ONES * golden
    y = output(golden, dtype, tolerance=Tolerance(standard, options))
    close, wild = (judge(y, off(1, value - golden[0], golden), baseline=golden) for value in (near, far))
    assert close.passed and close.mismatches == 1
    assert not wild.passed and "times the limit" in wild.reason


def test_a_small_value_may_be_as_far_off_as_the_baselines_and_anywhere_under_a_named_level():
    y = output([0.0, 0.0], "float16", tolerance=Tolerance("l1"))
    assert judge(y, [0, 0.02], baseline=[0.01, 0]).passed
    assert not judge(y, [0, 1], baseline=[0.01, 0]).passed
    assert judge(y, [0, 1], "l1", baseline=[0, 0]).passed
