import math
import os
import statistics
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.dtypes import DTYPES, get_dtype, rounded
from pipeline.core.parallel import single_threaded
from pipeline.core.tensors import View
from pipeline.ops.inputs import Constant, Input, Normal, Uniform
from pipeline.stages.generate.inputs import draw
from tests.stages.generate import pinned

REAL = [name for name, dtype in DTYPES.items() if dtype.kind != "complex"]


def values(dtype, fill, size=100_000, *, seed=0, case="case", name="x"):
    return draw(seed, case, name, Input((size,), dtype, fill)).values()


def test_the_bits_are_pinned():
    assert pinned.digests() == pinned.DIGESTS


def test_the_bits_do_not_depend_on_simd():
    found = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    env = os.environ | {"NPY_DISABLE_CPU_FEATURES": " ".join(found)}
    subprocess.run([sys.executable, pinned.__file__], env=env, check=True)


def test_the_bits_do_not_depend_on_threads():
    with single_threaded():
        alone = values("float32", Normal(), 3_000_000)
    assert np.array_equal(alone, values("float32", Normal(), 3_000_000))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("fill", [Normal(1, 2), Uniform(-1, 5)])
def test_small_and_large_tensors_begin_alike(dtype, fill):
    assert np.array_equal(values(dtype, fill, 101), values(dtype, fill, 70_000)[:101])


def test_seed_case_name_and_block_each_give_other_values():
    keys = [
        {},
        {"seed": 1},
        {"case": "other"},
        {"name": "y"},
        {"case": "a:b", "name": "c"},
        {"case": "a", "name": "b:c"},
    ]
    blocks = np.concatenate([values("float32", Normal(), 1 << 17, **key).reshape(2, -1) for key in keys])
    assert np.abs(np.corrcoef(blocks) - np.eye(len(blocks))).max() < 0.02


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_normal_follows_its_distribution(dtype):
    sample = values(dtype, Normal(3, 2), 1 << 20).astype(np.float64)
    truth = statistics.NormalDist(3, 2)
    assert max(abs((sample < x).mean() - truth.cdf(x)) for x in np.linspace(-4, 10, 29)) < 0.002
    assert sample.std() == pytest.approx(2, rel=0.003)
    assert sample.max() > 3 + 2 * 4


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_uniform_follows_its_distribution(dtype):
    counts, _ = np.histogram(values(dtype, Uniform(-1, 3), 1 << 20).astype(np.float64), 8, (-1, 3))
    assert counts.sum() == 1 << 20
    assert np.abs(counts / (1 << 17) - 1).max() < 0.02


@pytest.mark.parametrize(("dtype", "bits"), [("float32", 23), ("float64", 52)])
@pytest.mark.parametrize("fill", [Normal(), Normal(0, 1e-3), Uniform(-1, 1), Uniform(0, 1)])
def test_every_mantissa_bit_is_used(dtype, bits, fill):
    sample = values(dtype, fill)
    patterns = sample.view(f"u{sample.itemsize}")
    assert all(0.4 < (patterns >> bit & 1).mean() < 0.6 for bit in range(bits))
    assert np.unique(sample).size > 0.99 * sample.size


@pytest.mark.parametrize("dtype", ["complex32", "bcomplex32", "complex64", "complex128"])
def test_complex_parts_are_independent(dtype):
    sample = values(dtype, Normal())
    assert np.cov(sample.real, sample.imag) == pytest.approx(np.eye(2), abs=0.02)


@pytest.mark.parametrize(
    ("dtype", "fill", "expected"),
    [
        ("int8", Uniform(-128, 127), range(-128, 128)),
        ("int4", Uniform(-100, 100), range(-8, 8)),
        ("uint8", Uniform(-2, 2), range(3)),
        ("int32", Uniform(-2.5, 2.5), range(-2, 3)),
        ("int32", Uniform(0.2, 0.8), [0]),
        ("int64", Uniform(2**63 - 3, 2**63 - 1), range(2**63 - 3, 2**63)),
        ("uint64", Uniform(2**64 - 2, math.inf), range(2**64 - 2, 2**64)),
        ("int64", Uniform(-math.inf, 1 - 2**63), [-(2**63), 1 - 2**63]),
        ("bool", Uniform(-1, 1), [False, True]),
        ("bool", Normal(), [False, True]),
        ("int16", Normal(), range(-4, 5)),
        ("int2", Normal(0, 50), range(-2, 2)),
    ],
)
def test_integers_take_every_value_in_range(dtype, fill, expected):
    assert np.unique(values(dtype, fill)).tolist() == list(expected)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(REAL), st.floats(allow_nan=False), st.floats(allow_nan=False), st.booleans())
def test_any_range_gives_finite_values_inside_it(name, low, high, ttk):
    dtype = get_dtype(name)
    low, high = sorted(min(max(end, dtype.min), dtype.max) for end in (low, high))
    sample = values(dtype, Uniform(low, high, (low, high) * ttk), 200)
    ends = rounded([float(low), float(high)], dtype).tolist() if dtype.inexact else [math.floor(low), math.ceil(high)]
    assert ends[0] <= sample.min().item() <= sample.max().item() <= ends[1]


@pytest.mark.parametrize("dtype", REAL)
def test_extreme_spreads_stay_finite_and_varied(dtype):
    for fill in (Normal(0, get_dtype(dtype).max or 1), Uniform(-math.inf, math.inf)):
        sample = values(dtype, fill, 2000)
        assert np.isfinite(sample).all()
        assert np.unique(sample).size > 1


def test_a_full_range_with_specials_spreads_over_exponents():
    sample = values("float32", Uniform(-math.inf, math.inf, (0.0,)))
    exponents, _ = np.histogram(np.log2(np.abs(sample[sample != 0])), 5, (-122, 128))
    assert exponents.min() > 0.9 * exponents.max()
    assert (sample < 0).sum() == pytest.approx((sample > 0).sum(), rel=0.05)


def test_specials_replace_a_quarter():
    sample = values("float16", Uniform(1, 2, (math.nan, -math.inf, -0.0)))
    counts = [np.isnan(sample).sum(), np.isneginf(sample).sum(), ((sample == 0) & np.signbit(sample)).sum()]
    assert sum(counts) == 25_000
    assert min(counts) > 8000


@pytest.mark.parametrize("size", [3, 4, 11, 12, 13, 40])
def test_each_special_appears_in_a_tiny_tensor(size):
    for seed in range(20):
        assert set(values("int32", Uniform(0, 0, (7, 8, 9)), size, seed=seed)) >= {7, 8, 9}


def test_specials_are_left_out_above_ten_million_elements():
    assert values("int8", Uniform(0, 1, (9,)), 10_000_001).max() == 1


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("complex32", 1 - 2j, 1 - 2j),
        ("complex64", 3, 3 + 0j),
        ("bfloat16", 0.1, 0.10009765625),
        ("float16", -math.inf, -math.inf),
        ("float32", 10**30, float(np.float32(1e30))),
        ("int64", 2**63 - 1, 2**63 - 1),
        ("int4", -3, -3),
        ("int32", math.inf, 2**31 - 1),
        ("bool", True, True),
    ],
)
def test_constants(dtype, value, expected):
    assert values(dtype, Constant(value), 3).tolist() == [expected] * 3


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2)])
@pytest.mark.parametrize("dtype", ["complex32", "complex64", "bfloat16", "int4"])
@pytest.mark.parametrize("fill", [Normal(), Uniform(0, 1, (1, 2)), Constant(1)])
def test_scalars_and_empty_tensors(shape, dtype, fill):
    assert draw(0, "case", "x", Input(shape, dtype, fill)).values().shape == shape


def test_a_view_sees_its_storage():
    tensor = draw(0, "case", "x", Input((7,), "float32", view=View((3,), (2,), 1)))
    assert np.array_equal(tensor.values(), values("float32", Normal(), 7)[1::2])
