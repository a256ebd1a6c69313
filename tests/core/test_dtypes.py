import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.dtypes import BFLOAT16, DTYPES, cast, decode, get_dtype, round_to_odd, rounded, spacing
from pipeline.core.errors import GoldenError

NARROW = [dtype for dtype in DTYPES.values() if dtype.kind == "float" and dtype.bits <= 16]
INTEGERS = [dtype for dtype in DTYPES.values() if dtype.kind == "int"]


def patterns(dtype):
    return np.arange(2**dtype.bits, dtype=f"u{dtype.itemsize}").view(dtype.storage)


def grid(dtype):
    values = decode(patterns(dtype), dtype)
    return np.unique(values[np.isfinite(values) & (values >= 0)]).astype(np.float64)


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_every_pattern_decodes_as_its_library_does_and_casts_back(dtype):
    bits = patterns(dtype)
    values = decode(bits, dtype)
    if dtype.library != "ml_dtypes" or hasattr(ml_dtypes, dtype.name):
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(values, bits.view(dtype.numpy).astype(np.float32))
    number = ~np.isnan(values)
    assert cast(values[number], dtype).tobytes() == bits[number].tobytes()
    assert np.isnan(rounded(values[~number], dtype)).all()
    assert grid(dtype)[-1] == dtype.max


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_a_hair_either_side_of_every_midpoint_rounds_once(dtype):
    """Going through float32 first would put each of these on the midpoint."""
    low, high = grid(dtype)[:-1], grid(dtype)[1:]
    middle = (low + high) / 2
    np.testing.assert_array_equal(rounded(np.nextafter(middle, 0), dtype), low)
    np.testing.assert_array_equal(rounded(np.nextafter(middle, np.inf), dtype), high)
    np.testing.assert_array_equal(spacing(low, dtype), high - low)
    if dtype.tapered:
        np.testing.assert_array_equal(rounded(middle, dtype), high)
    elif dtype.precision > 1:
        assert not (cast(middle, dtype).view(f"u{dtype.itemsize}") & 1).any()


@pytest.mark.parametrize(
    ("name", "value", "plain", "clamped"),
    [
        ("float16", 65519.99, 65504, 65504),
        ("float16", 65520, math.inf, 65504),
        ("bfloat16", -1e39, -math.inf, -BFLOAT16.max),
        ("float8_e4m3fn", 464, 448, 448),
        ("float8_e4m3fn", 464.01, math.nan, 448),
        ("float8_e5m2", -math.inf, -math.inf, -57344),
        ("float8_e4m3fnuz", -1000, math.nan, -240),
        ("float8_e8m0fnu", -1, math.nan, 2.0**-127),
        ("float4_e2m1fn", 100, 6, 6),
        ("int8", 300, 44, 127),
        ("int8", -300.9, -44, -128),
        ("int4", -9, 7, -8),
        ("uint8", -1.5, 255, 0),
        ("int64", 2.0**63, -(2**63), 2**63 - 1),
    ],
)
def test_overflow(name, value, plain, clamped):
    np.testing.assert_equal(rounded(value, get_dtype(name)).item(), plain)
    assert rounded(value, get_dtype(name), saturate=True).item() == clamped


@given(st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**63), 2**63 - 1), st.sampled_from(INTEGERS))
def test_integers_truncate_and_wrap(value, dtype):
    assert rounded(value, dtype).item() == (int(value) - dtype.min) % 2**dtype.bits + dtype.min


@given(st.floats(-1e38, 1e38) | st.integers(-(2**63), 2**63 - 1))
def test_bfloat16_is_the_nearest(value):
    bits = cast(value, BFLOAT16).astype(np.int32)
    result, *neighbours = decode(np.array([bits, bits + 1, max(bits - 1, bits & 0x8000)], np.uint16), BFLOAT16).tolist()
    assert all(
        abs(Fraction(result) - Fraction(value)) <= abs(Fraction(other) - Fraction(value)) for other in neighbours
    )


@given(st.floats(allow_nan=False), st.sampled_from(NARROW))
def test_rounding_to_odd_first_changes_nothing(value, dtype):
    value = np.array([value])
    assert cast(round_to_odd(value), dtype).tobytes() == cast(value, dtype).tobytes()
    with np.errstate(over="ignore"):
        assert round_to_odd(value).astype(np.float16) == value.astype(np.float16)


def test_complex32_is_float16_pairs():
    bits = cast([[1 + 2j, 0.1 - 1e9j]], get_dtype("c32"))
    assert bits.dtype == np.float16
    assert bits.tolist() == [[[1, 2], [np.float16(0.1), -math.inf]]]
    assert decode(bits, get_dtype("c32"))[0, 0] == 1 + 2j


def test_the_table_has_all_of_ml_dtypes():
    types = {name for name in ml_dtypes.__all__ if "float" in name or "int" in name or "complex" in name}
    assert types <= set(DTYPES)


def test_names():
    assert {get_dtype(name).name for name in ("fp16", "DT_FP16", "Float16", "torch.half", "dt_float16")} == {"float16"}
    with pytest.raises(GoldenError, match="did you mean 'bfloat16'"):
        get_dtype("bfloat61")


@pytest.mark.parametrize("flushing", [False, True])
def test_finite_halves_decode_exactly_even_where_the_cpu_flushes_subnormals(flushing):
    import torch

    halves = patterns(DTYPES["float16"])
    halves = halves[np.isfinite(halves)]
    expected = halves.astype(np.float32)
    torch.set_flush_denormal(flushing)
    try:
        values = decode(halves, DTYPES["float16"])
    finally:
        torch.set_flush_denormal(False)
    assert values.tobytes() == expected.tobytes()
