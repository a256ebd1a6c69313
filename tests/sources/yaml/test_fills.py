import math

import ml_dtypes
import numpy as np
import pytest

from pipeline.ops.inputs import Constant, Normal, Uniform
from pipeline.stages.generate.golden import compute
from tests.sources.yaml.samples import matmul, one_case

A = np.arange(6).reshape(2, 3)


@pytest.mark.parametrize(
    ("stated", "fill"),
    [
        ("{dist: normal}", Normal(0, 1)),
        ("{dist: Normal, mean: -2, std: '1e-3'}", Normal(-2, 0.001)),
        ("{dist: uniform, low: 0, high: 1e3}", Uniform(0, 1000)),
        ("{dist: uniform, low: 0, high: 1, specials: [.inf, 0]}", Uniform(0, 1, (math.inf, 0))),
        ("{dist: constant, value: 1 - 2j}", Constant(1 - 2j)),
        ("{dist: constant, value: [1, -2]}", Constant(1 - 2j)),
        ("{dist: constant, value: -inf}", Constant(-math.inf)),
    ],
)
def test_distributions(load, stated, fill):
    [case] = load(one_case(f"inputs: {{x: {stated}}}"))
    assert case.fills == {"x": fill}


@pytest.mark.parametrize(
    ("dtype", "stated", "message"),
    [
        ("float16", "{dist: unifrom}", "inputs.a.dist: unknown distribution 'unifrom'; did you mean 'uniform'?"),
        ("float16", "{dist: normal, low: 0}", "inputs.a.low: unknown key of dist normal"),
        ("float16", "{mean: 0}", "inputs.a: give `dist`"),
        ("float16", "{dist: normal, std: -1}", "inputs.a.std: expected a finite number that is not negative"),
        ("float16", "{dist: uniform, low: 0}", "inputs.a: dist uniform needs both"),
        ("float16", "{dist: uniform, low: 1, high: 0}", "inputs.a.high: 0 is below low, 1"),
        ("float16", "{dist: uniform, low: 0, high: 1e5}", "inputs.a.high: 100000.0 is outside the range of float16"),
        ("float16", "{dist: constant, value: 1+2j}", "inputs.a.value: expected a number"),
        ("float16", "{file: a.bin, dist: normal}", "inputs.a.dist: unknown key of a file"),
        ("int8", "{dist: constant, value: 128}", "inputs.a.value: 128 is outside the range of int8, -128 to 127"),
        ("int8", "{dist: constant, value: .nan}", "inputs.a.value: nan is outside the range of int8"),
        ("int8", "{dist: constant, value: 0.5}", "inputs.a.value: expected a whole number"),
        ("int8", "{dist: uniform, low: 0.1, high: 0.9}", "inputs.a: the input is int8, and there is no whole number"),
    ],
)
def test_a_fill_must_fit_its_input(refusal, dtype, stated, message):
    [line] = refusal(one_case(f"inputs: {{a: {stated}}}", **matmul(dtype)))
    assert line.startswith(f"suite.yaml:5: case 'a': {message}")


def test_only_free_inputs_can_be_filled(refusal):
    stated = "inputs: {wieght: {dist: normal}, group_list: {dist: normal}}"
    unknown, fixed = refusal(one_case(stated, op="grouped_matmul_add", params="{m: 2, n: 2, group_sizes: [1, 2]}"))
    assert "did you mean 'weight'?" in unknown
    assert "inputs.group_list: this input is built from the params" in fixed


@pytest.mark.parametrize(
    ("dtype", "name", "array"),
    [
        ("float16", "a.bin", A.astype("f2")),
        ("int8", "a.bin", A.astype("i1").ravel()),
        ("float32", "a.npy", A.astype("f4")),
        ("float32", "a.npy", np.asfortranarray(A.astype(">f4"))),
        ("bfloat16", "a.npy", A.astype(ml_dtypes.bfloat16)),
        ("bfloat16", "a.npy", A.astype(ml_dtypes.bfloat16).view("u2")),
    ],
)
def test_a_file_beside_the_suite_gives_its_values(load, tmp_path, dtype, name, array):
    np.save(tmp_path / name, array) if name.endswith(".npy") else array.tofile(tmp_path / name)
    [case] = load(one_case(f"inputs: {{a: {{file: {name}}}}}", **matmul(dtype)))
    assert compute(case).inputs["a"].values().tolist() == A.tolist()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("none.npy", "none.npy does not exist"),
        ("short.bin", "short.bin has 10 bytes, but float16[2, 3] takes 12"),
        ("turned.npy", "turned.npy holds float16[3, 2], but the input is float16[2, 3]"),
        ("wide.npy", "wide.npy holds float64[2, 3], but the input is float16[2, 3]"),
        ("objects.npy", "cannot read objects.npy"),
        ("cut.npy", "cannot read cut.npy"),
        ("text.npy", "cannot read text.npy"),
    ],
)
def test_a_file_is_checked_up_front(refusal, tmp_path, name, message):
    (tmp_path / "short.bin").write_bytes(bytes(10))
    (tmp_path / "text.npy").write_text("0 1 2\n3 4 5\n")
    for saved, array in {"turned": A.T.astype("f2"), "wide": A * 1.0, "objects": A.astype(object)}.items():
        np.save(tmp_path / saved, array)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "turned.npy").read_bytes()[:-2])
    [line] = refusal(one_case(f"inputs: {{a: {{file: {name}}}}}", **matmul("float16")))
    assert line.startswith(f"suite.yaml:5: case 'a': inputs.a.file: {message}")
