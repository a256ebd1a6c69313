"""The tests of a whole output under a traced bound, with right kernels that round as they may and wrong ones."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from pipeline.core.dtypes import BFLOAT16, get_dtype, rounded
from pipeline.core.judges import SIGMAS, Bound, Elementwise
from pipeline.core.tensors import Tensor
from tests.core.build import output
from tests.stages.compare.judging import judge

U = BFLOAT16.roundoff
NORMAL = np.random.default_rng(0).normal(size=(4, 64, 512))


def traced(values, dtype, sigma=0.0, **fields):
    """`sigma` is relative."""
    bound = Bound(relative=SIGMAS * sigma, traced=True, **fields)
    return structs.replace(output(values, dtype), judge=Elementwise(bound=bound))


def norm(x, gamma, r=lambda value: value):
    return r(r(x * r(1 / r(np.sqrt(r(np.mean(x * x, -1, keepdims=True)))))) * gamma)


def eager_norm(rows, seed):
    """Its golden, and a kernel that rounds every step to bfloat16."""
    rng = np.random.default_rng(seed)
    x, gamma = rng.normal(size=(rows, 2048)) * rng.uniform(1, 2), rng.normal(size=2048)
    y = traced(norm(x, gamma), "bfloat16", math.sqrt(0.2 * 4.25) * U, draws=rows, roundoff=U)
    return y, norm(x, gamma, lambda value: rounded(value, BFLOAT16))


@pytest.mark.parametrize("rows", [1, 2, 5, 33])
def test_errors_that_a_row_shares_are_no_wrong_scale(rows):
    assert all(judge(*eager_norm(rows, seed)).passed for seed in range(40))


def test_those_errors_do_fail_if_they_are_taken_to_be_independent():
    def independent(y):
        return structs.replace(y, judge=Elementwise(bound=structs.replace(y.judge.bound, draws=0.0)))

    assert not all(judge(independent(y), actual).passed for y, actual in (eager_norm(1, seed) for seed in range(40)))


@pytest.mark.parametrize(("scale", "word"), [(1.008, "large"), (0.992, "small")])
def test_a_wrong_scale_within_every_limit(scale, word):
    y, _ = eager_norm(33, 0)
    result = judge(y, y.expected.values() * scale)
    assert (result.passed, result.mismatches) == (False, 0)
    assert f"too {word}" in result.reason
    assert 1 < result.tolerance_used < 2 and result.error_map and result.worst_index


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "complex32", "complex64"])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_noise_and_slope_from_both_sides(dtype, scale):
    values = (NORMAL[0] + 1j * NORMAL[1] if "complex" in dtype else NORMAL[0]) * (
        1 if dtype in ("float16", "complex32") else scale
    )
    sigma = 20 * get_dtype(dtype).roundoff
    y, noise = traced(values, dtype, sigma), np.sign(NORMAL[2]) * sigma
    assert judge(y, values * (1 + 1.8 * noise)).passed
    assert "coarse accumulator" in judge(y, values * (1 + 2.3 * noise)).reason
    assert "wrong scale" in judge(y, values * (1 + 1.5 * sigma)).reason


def test_a_rounded_constant_may_scale_a_wider_output():
    y = traced(NORMAL, "float32", U, roundoff=U)
    assert [judge(y, NORMAL * (1 + by * U)).passed for by in (0.99, 1.2)] == [True, False]


@settings(max_examples=150)
@given(
    st.sampled_from(["float16", "bfloat16", "float32", "complex32", "float8_e4m3fn", "float8_e5m2", "hifloat8"]),
    st.sampled_from([1, 2, 31, 5000]),
    st.floats(-45, 2),
    st.sampled_from([0, 1e-4, 1]),
    st.integers(0, 99),
)
def test_the_outputs_own_rounding_never_fails(dtype, size, power, spread, seed):
    """Not where it is the same everywhere, nor where it is a bias among subnormals."""
    values = 10**power * np.exp(spread * np.random.default_rng(seed).normal(size=size))
    assert judge(traced(values, dtype, 1e-9), values).passed


def test_underflow_beside_a_few_normal_values_is_no_slope():
    values = np.append(np.full(200_000, 2.0**-25.1), 1.0)
    assert judge(traced(values, "float16", 1e-4), values).passed


def test_a_bound_of_0_owes_the_nearest_even_value():
    y = traced([2049.0, 2051.0, -0.0, 1e9], "float16")
    assert judge(y, [2048, 2052, 0.0, math.inf]).passed
    assert judge(y, [2050, 2052, 0.0, math.inf]).mismatches == 1


def test_a_result_says_how_its_limit_arose():
    y = traced(NORMAL[0], "float32", 1e-6, origin="mostly the sum", fallback="it calls SciPy")
    assert [(each.origin, each.fallback) for each in (judge(y, NORMAL[1]), judge(y, NORMAL[1], "cosine"))] == [
        ("mostly the sum", "it calls SciPy"),
        ("", ""),
    ]


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_elements_without_a_bound_are_counted_as_unjudged(dtype):
    factor = Tensor.from_array(np.where(np.arange(64)[:, None] < 3, 7e75, 1e-3))
    y = structs.replace(output(NORMAL[0], dtype), judge=Elementwise(bound=Bound(factors=(factor,), traced=True)))
    result = judge(y, np.concatenate([NORMAL[1, :3], NORMAL[0, 3:]]))
    assert (result.passed, result.unjudged) == (True, 3 * 512)
