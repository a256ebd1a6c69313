import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from pipeline.core.dtypes import get_dtype, rounded, spacing
from pipeline.core.judges import Bound, Elementwise
from pipeline.core.records import UNWRITTEN_BYTE
from pipeline.core.tensors import Tensor
from pipeline.core.tolerance import STANDARDS
from tests.core.build import output
from tests.stages.compare.judging import judge

INF, NAN = math.inf, math.nan
FLOATS = ["float16", "bfloat16", "float32", "float64", "complex32", "complex64", "float8_e4m3fn", "hifloat8"]


def draw(shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if get_dtype(dtype).kind == "complex" else 0)


@pytest.mark.filterwarnings("ignore:overflow")  # float64 ULPs of an expected 0
@settings(max_examples=40)
@given(
    st.sampled_from(["float16", "bfloat16", "float32", "float64", "complex64"]),
    st.sampled_from([(), (1,), (7, 3), (5, 61, 509), (2**20 + 77,)]),
    st.sampled_from([1e-30, 1e-3, 1, 1e30]),
    st.integers(0, 99),
)
def test_statistics_agree_with_the_obvious_formulas(dtype, shape, scale, seed):
    scale = min(max(scale, 1e-3), 1) if dtype == "float16" else scale
    y = output(
        draw(shape, dtype, seed) * scale * (np.random.default_rng(seed).random(shape) > 0.01 * (seed % 2)), dtype
    )
    wide = complex if "complex" in dtype else float
    expected = y.expected.values().astype(wide)
    actual = rounded(expected + draw(shape, dtype, seed + 1) * scale * 0.01, y.dtype).astype(wide)
    result = judge(y, actual, rtol=0.01, atol=0.02 * scale)

    error, size = np.abs(actual - expected).ravel(), np.abs(expected).ravel()
    ratio, relative = error / (0.02 * scale + 0.01 * size), error[size > 0] / size[size > 0]
    cosine = np.vdot(expected, actual).real / np.linalg.norm(expected) / np.linalg.norm(actual)
    assert np.count_nonzero(ratio > 1.00001) <= result.mismatches <= np.count_nonzero(ratio > 0.99999)
    assert result.passed == (result.mismatches == 0)
    assert result.worst_index == np.unravel_index(ratio.argmax(), shape)
    for name, value in {
        "max_abs_error": error.max(),
        "mean_abs_error": error.mean(),
        "max_rel_error": relative.max(),
        "mean_rel_error": relative.mean(),
        "rmse": np.sqrt(np.mean(error**2)),
        "max_ulp_error": (error / spacing(size, y.dtype)).max(),
        "tolerance_used": ratio.max(),
    }.items():
        assert getattr(result, name) == pytest.approx(value, rel=1e-4, abs=0), name
    # Beyond float32's own precision only where that matters: when the errors are small.
    small = np.linalg.norm(error) < 0.05 * np.linalg.norm(size)
    assert 1 - result.cosine == pytest.approx(1 - cosine, rel=1e-3, abs=1e-10 if small else 1e-6)
    if not result.passed:
        assert result.passing_tolerance == pytest.approx((error / (1 + size)).max(), rel=1e-4, abs=0)
        assert [m.index for m in result.first_mismatches] == [
            np.unravel_index(at, shape) for at in np.flatnonzero(ratio > 1)[:5]
        ]
        assert [m.index for m in result.worst_mismatches] == [
            np.unravel_index(at, shape) for at in np.argsort(-ratio)[: min(5, result.mismatches)]
        ]
        assert sum(result.histogram.counts[result.histogram.edges.index(1) + 1 :]) == result.mismatches
        assert sum(result.histogram.counts) == result.elements


@settings(max_examples=30)
@given(st.sampled_from([(3, 5, 7), (2, 300, 501), (3, 2**18 + 1, 2)]), st.data())
def test_each_element_has_the_limit_of_its_own_factors(shape, data):
    rng = np.random.default_rng(0)
    masks = data.draw(st.lists(st.tuples(*[st.booleans()] * 3), min_size=1, max_size=3))
    factors = [2.0 ** rng.integers(-4, 4, np.where(mask, shape, 1)) for mask in masks]
    bound = Bound(factors=tuple(Tensor.from_values(factor, "bfloat16") for factor in factors))
    y = structs.replace(output(np.zeros(shape)), judge=Elementwise(bound=bound))
    actual = np.broadcast_to(math.prod(factors), shape) * 0.999
    assert judge(y, actual).passed
    index = tuple(data.draw(st.integers(0, length - 1)) for length in shape)
    actual[index] *= 1.002
    assert [mismatch.index for mismatch in judge(y, actual).first_mismatches] == [index]


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid")
@settings(max_examples=150)
@given(
    st.sampled_from(["float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"]),
    st.sampled_from(["auto", "bitwise", "mixed-a", "cann-bench"]),
    st.sampled_from([{}, {"overflow": "saturate"}, {"subnormals": "flush"}]),
    st.lists(st.tuples(*[st.sampled_from([INF, -INF, NAN, 0.0, 1e-30, 2.0, 7e4, 1e20])] * 2), max_size=2),
    st.integers(0, 99),
)
def test_nans_and_infinities_that_match_are_judged_as_they_are_at_length(dtype, standard, policy, others, seed):
    rng = np.random.default_rng(seed)
    golden = np.where(rng.random(300) < 0.4, rng.choice([INF, -INF, NAN], 300), rng.normal(size=300))
    actual = golden.copy()
    for pair in others:
        at = rng.integers(300)
        golden[at], actual[at] = pair
    y = output(golden, dtype, slack=rng.random(300) * 1e-3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pipeline.stages.compare.block._WIDE_ELEMENTS", 64)
        quick = judge(y, actual, standard, **policy)
        patch.undo()
        patch.setattr("pipeline.stages.compare.block.alike", lambda side, *_, **__: np.zeros(side.size, bool))
        slow = judge(y, actual, standard, **policy)
    for name in ("passed", "mismatches", "nonfinite_mismatches", "expected_nan", "unjudged"):
        assert getattr(quick, name) == getattr(slow, name), name
    assert [each.index for each in quick.first_mismatches] == [each.index for each in slow.first_mismatches]
    for name in ("max_abs_error", "mean_abs_error", "mean_rel_error", "rmse", "tolerance_used"):
        assert getattr(quick, name) == pytest.approx(getattr(slow, name), rel=1e-4, abs=1e-15), name


def test_a_bound_too_large_to_keep_in_memory():
    limit = np.random.default_rng(0).uniform(1, 9, (1100, 1001))
    y, actual = output(np.zeros(limit.shape), slack=limit), limit * 0.999
    actual[1000, 17] *= 1.002
    assert [mismatch.index for mismatch in judge(y, actual).first_mismatches] == [(1000, 17)]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("scale", [1e-42, 1e-6, 1, 3e4])
def test_the_correctly_rounded_golden_passes(dtype, scale):
    values = draw(5000, dtype) * scale
    for standard in ("auto", "bitwise", "requant"):
        assert judge(output(values, dtype), values, standard).passed


def test_either_rounding_of_a_tie_passes_but_no_more():
    y = output([2049.0, 2049.0, 2048.9], "float16")
    assert judge(y, [2048, 2050, 2048]).passed
    assert judge(y, [2048, 2050, 2050]).mismatches == 1


@pytest.mark.parametrize(
    ("actual", "problem"),
    [
        (Tensor.from_values(np.ones((1, 6)), "float32"), "shape is [1, 6], expected [6]"),
        (Tensor.from_values(1, "float32"), "shape is [], expected [6]"),
        (Tensor.from_values(np.ones(6), "float64"), "dtype is float64, expected float32"),
    ],
)
def test_nothing_is_broadcast_or_converted(actual, problem):
    result = judge(output(np.ones(6)), actual)
    assert (result.passed, result.reason) == (False, problem)


def test_empty_outputs_pass():
    assert judge(output(np.ones((0, 3))), np.ones((0, 3))).passed


@pytest.mark.parametrize("standard", sorted(STANDARDS.keys() - {"cann-bench"}))
@pytest.mark.parametrize(("expected", "actual"), [(1, NAN), (1, INF), (INF, -INF), (INF, NAN), (NAN, 1), (INF, 3e38)])
def test_an_unexpected_nonfinite_value_fails_under_every_standard(standard, expected, actual):
    golden = np.append(np.ones(99_999), expected)
    assert judge(output(golden), golden, standard, baseline=golden).passed
    result = judge(output(golden), np.append(golden[:-1], actual), standard, baseline=golden)
    assert (result.passed, result.nonfinite_mismatches, result.worst_index) == (False, 1, (99_999,))
    assert result.max_abs_error == 0


def test_the_parts_of_a_complex_number_are_classified_apart():
    y = output([complex(INF, 1)], "complex64")
    assert judge(y, [complex(INF, 1)]).passed
    assert not any(judge(y, [wrong]).passed for wrong in (complex(INF, 2), complex(INF, NAN), complex(1, INF)))


@pytest.mark.parametrize(
    ("golden", "overflow", "passing"),
    [
        (65400, "inf", []),
        (65515, "inf", [65504, INF]),  # the bound reaches across the threshold of 65520
        (65525, "inf", [65504, INF]),
        (65536, "inf", [INF]),
        (1e9, "inf", [INF]),
        (1e9, "saturate", [65504]),
        (INF, "saturate", [65504]),
    ],
)
def test_overflow(golden, overflow, passing):
    y = output([golden], "float16", slack=10)
    assert [a for a in (65504, INF, -INF, 60000, NAN) if judge(y, [a], overflow=overflow).passed] == passing


def test_subnormals_may_be_flushed_only_if_declared():
    y = output([3e-5, 6.11e-5, 1.0], "float16", slack=1e-7)
    assert not judge(y, [0, 0, 1]).passed
    assert judge(y, [0, 0, 1], subnormals="flush").passed
    assert judge(y, [3e-5, 6.11e-5, 1], subnormals="flush").passed
    assert not judge(output([1e-4], "float16"), [0], subnormals="flush").passed


def test_a_limit_that_is_not_a_number_passes_nothing_wrong():
    assert judge(output([1.0, 1.0], slack=[NAN, NAN]), [1, 2]).mismatches == 1


@given(st.sampled_from(["int4", "int8", "uint8", "int32", "int64", "uint64"]), st.data())
def test_integers_are_exact(name, data):
    dtype = get_dtype(name)
    numbers = st.integers(dtype.min, dtype.max) | st.sampled_from([dtype.min, dtype.max, dtype.max - 1])
    expected, actual = data.draw(numbers), data.draw(numbers)
    as_array = lambda value: np.array([value], "u8" if name == "uint64" else "i8")  # noqa: E731
    y = output(as_array(expected), name)
    result = judge(y, as_array(actual), rtol=0.5, atol=1000)
    assert (result.passed, result.max_abs_error) == (actual == expected, abs(actual - expected))
    assert judge(y, as_array(actual), "quant").passed == (abs(actual - expected) <= 1)


def test_booleans():
    y = output([True, False], "bool")
    assert judge(y, [True, False]).passed
    assert judge(y, [True, True], "quant").mismatches == 1
    unwritten = Tensor.from_bits(np.array([UNWRITTEN_BYTE, 0], np.uint8), "bool")
    assert judge(y, unwritten).mismatches == 1


def test_each_part_of_a_complex32_is_held_to_its_own_rounding():
    y = output([1024.5 + 1j], "complex32")
    assert [judge(y, [a]).passed for a in (1024 + 1j, 1025 + 1j, 1024 + 1.001j)] == [True, True, False]


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "float16", "complex64"])
def test_equal_pieces_count_in_the_statistics_of_an_unequal_one(dtype):
    golden = np.random.default_rng(0).integers(-3, 4, 300_001).astype(float)
    golden[-1], actual = 2, golden.copy()
    actual[-1] = 100
    result = judge(output(golden, dtype), actual, "bitwise")
    assert (result.mismatches, result.worst_index, result.max_rel_error) == (1, (300_000,), 49)
    assert result.mean_rel_error == pytest.approx(49 / np.count_nonzero(golden))
    assert result.cosine == pytest.approx(golden @ actual / np.linalg.norm(golden) / np.linalg.norm(actual))


@pytest.mark.parametrize(("subnormals", "passes"), [("keep", False), ("flush", True)])
def test_zeros_of_either_sign_are_equal_numbers_but_not_equal_bits(subnormals, passes):
    assert judge(output([1, -0.0], "float16"), [1, 0.0], "bitwise", subnormals=subnormals).passed == passes
