import numpy as np
import pytest

from pipeline.core.dtypes import BFLOAT16, rounded
from pipeline.core.tensors import Tensor
from tests.core.build import output
from tests.stages.compare.judging import judge

RNG = np.random.default_rng(5)
G = RNG.normal(size=(3, 40, 70))
Z = RNG.normal(size=(4, 64)) + 1j * RNG.normal(size=(4, 64))
LAYOUT = {"axes": ("group", "m", "n"), "tiles": {"n": (32,)}}


def findings(golden, actual, dtype="float32", **options):
    inputs = options.pop("inputs", None)
    result = judge(output(golden, dtype, slack=1e-6, **options), actual, inputs=inputs)
    assert not result.passed
    return {finding.kind: finding.message for finding in result.diagnosis}


def with_(index, value, golden=G):
    actual = golden.copy()
    (actual.reshape(-1) if isinstance(index, slice) else actual)[index] = value
    return actual


@pytest.mark.parametrize(
    ("actual", "message"),
    [
        (with_((1,), 0), "only y[1, :, :] is wrong, and it is all zero (group 1)"),
        (with_(np.s_[:, :, 64:], 0), "n 64 to 69: the tail past the last multiple of 32"),
        (with_(np.s_[:, 32:], 7), "m 32 to 39: the tail past the last multiple of 16"),
        (
            with_(np.s_[2, :, 32:64], 7),
            "only y[2, :, 32:64] is wrong (group 2, the last; n 32 to 63: tile 1 of size 32)",
        ),
        (with_(np.s_[:, 1::4], 0), "every 4th m"),
        (with_(np.s_[:, [3, 4, 30]], 0), "y[:, {3:5, 30}, :]"),
        (with_((2, 5, 6), 9), "only y[2, 5, 6] is wrong"),
        (with_(np.s_[8192:], 0), "only the tail from y[2, 37, 2] on is wrong, and it is all zero"),
        (with_(np.s_[::3], 0), "every 3rd element"),
        (G * 0, "it is zero"),
    ],
)
def test_regions(actual, message):
    found = findings(G, actual, **LAYOUT)
    assert list(found) == ["region"]
    assert message in found["region"]


def test_unwritten_elements():
    found = findings(G, with_((0,), np.nan))
    assert "unwritten" in found["region"]
    assert "2,800 element(s)" in found["nonfinite"]
    integers = np.arange(64).reshape(4, 16)
    assert "all unwritten" in findings(integers, with_((3,), -0x5A5A5A5B, integers), "int32")["region"]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(
    ("actual", "kind", "message"),
    [
        (G * 1.02, "scaled", "times the golden"),
        (-G, "scaled", "sign is flipped"),
        (G / 70, "scaled", "1/N for N = 70"),
        (G.transpose(0, 2, 1).reshape(G.shape), "transposed", "m and n swapped"),
        (np.roll(G, 5, axis=2), "shifted", "+5 along n"),
        (np.roll(G, -1, axis=1), "shifted", "-1 along m"),
        (np.roll(G, 100), "shifted", "+100 elements"),
    ],
)
def test_patterns(dtype, actual, kind, message):
    found = findings(G, actual, dtype, **LAYOUT)
    assert list(found) == [kind]
    assert message in found[kind]


def test_complex_patterns():
    assert list(findings(Z, Z.conj(), "complex64")) == ["conjugated"]
    assert "N for N = 64" in findings(Z, Z * 64, "complex64")["scaled"]
    assert list(findings(np.fft.fft(Z), np.fft.ifft(Z) * 64, "complex64")) == ["reversed"]


def test_an_accumulator_that_was_overwritten_or_left_alone():
    before = RNG.normal(size=G.shape).astype("f4")
    options = {"overwrites": "acc", "inputs": {"acc": Tensor.from_array(before)}}
    assert list(findings(G + before, G, **options)) == ["overwritten"]
    assert "left as the input was" in findings(G + before, with_((2,), before[2], G + before), **options)["region"]


def test_a_sum_that_is_one_term_short():
    a, b = RNG.uniform(size=(2, 30, 4000))
    assert list(findings(a @ b.T, a[:, 1:] @ b[:, 1:].T)) == ["one_term"]


def test_precision_names_the_dtype():
    assert "through float16" in findings(G, G.astype("f2"))["precision"]
    assert "through bfloat16" in findings(G, rounded(G, BFLOAT16))["precision"]
    a, b = RNG.normal(size=(2, 64, 64))
    assert "level of float16" in findings(a @ b, a.astype("f2").astype("f4") @ b)["precision"]
    truncated = (G.astype("f4").view("u4") & 0xFFFF0000).view("f4")
    assert "truncating to bfloat16" in findings(G, truncated, "bfloat16")["precision"]


@pytest.mark.parametrize("seed", range(10))
def test_nothing_is_said_of_errors_without_a_pattern(seed):
    rng = np.random.default_rng(100 + seed)
    assert findings(G, rng.normal(size=G.shape)) == {}
    assert findings(G, G + rng.normal(size=G.shape) * 0.2) == {}
    assert findings(G, G + (rng.random(G.shape) < 0.005) * rng.normal(size=G.shape)) == {}


def test_a_large_output_is_diagnosed_from_samples_and_keeps_one_bad_element_visible():
    golden = RNG.normal(size=(1500, 1501)).astype("f4")
    assert "+3 along axis 0" in findings(golden, np.roll(golden, 3, axis=0))["shifted"]
    heat = judge(output(golden), with_((1499, 700), 50, golden)).error_map
    assert np.argwhere(np.array(heat.cells) > 1).tolist() == [[1499 // heat.row_step, 700 // heat.column_step]]


def test_old_contents_that_are_most_of_the_result_do_not_hide_a_factor():
    old = G + 5e-5 * np.random.default_rng(0).normal(size=G.shape)
    options = {"inputs": {"y": Tensor.from_values(old, "float32")}, "overwrites": "y"}
    assert list(findings(G, 1.01 * G, **options)) == ["scaled"]
    assert list(findings(G, G + 0.01 * old, **options)) == ["overwritten"]
