"""Right kernels that differ from their reference pass, and wrong ones fail."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from pipeline.core.dtypes import get_dtype, rounded
from pipeline.core.tensors import Tensor
from tests.numerics.helpers import as_written, bound, case_of, golden, limits, normal, passes

HALVES = ["float16", "bfloat16"]
f32 = np.float32


def to(values, dtype):
    return rounded(values, get_dtype(dtype))


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def attention(q, k, v):
    return softmax(np.where(np.tri(len(q), dtype=bool), q @ k.T / 48**0.5, -np.inf)) @ v


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("precision", [None, "fused", "once"])
def test_attention_may_round_its_probabilities_unless_it_must_round_once(dtype, precision):
    inputs = {name: normal(70, 48, dtype=dtype, seed=at, scale=2) for at, name in enumerate("qkv")}
    q, k, v = (tensor.values() for tensor in inputs.values())
    case = case_of(attention, inputs, precision=precision)
    scores = np.where(np.tri(70, dtype=bool), q @ k.T / f32(48**0.5), f32(-np.inf))
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    flash = to(powers, dtype) @ v / powers.sum(-1, keepdims=True)
    assert passes(case, softmax(scores) @ v) and not passes(case, flash * 1.02)
    assert passes(case, flash) == (precision != "once")


@pytest.mark.parametrize("precision", [None, "eager", "fused"])
def test_only_an_eager_kernel_may_round_every_step(precision):
    inputs = {name: normal(500, dtype="bfloat16", seed=at) for at, name in enumerate("abc")}
    case = case_of(lambda a, b, c: a * b + c, inputs, precision=precision)
    assert passes(case, *as_written(lambda a, b, c: a * b + c, inputs)) == (precision != "fused")


def test_gelu_may_go_through_a_sigmoid_but_not_through_another_curve():
    x = Tensor.from_values(np.linspace(-60, 60, 20_001), "float32")
    case, x = case_of(lambda x: F.gelu(x, approximate="tanh"), {"x": x}, "torch"), torch.tensor(x.values())
    assert passes(case, x * torch.sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x)))
    assert not passes(case, x * torch.sigmoid(1.702 * x)) and not passes(case, F.gelu(x))


@pytest.mark.parametrize("mean", [0, 2000])
def test_softmax_may_go_through_logsumexp_or_exp2(mean):
    inputs = {"x": normal(9, 300, scale=8, mean=mean)}
    case, x = case_of(softmax, inputs), torch.tensor(inputs["x"].values())
    powers = (x * 1.4426950408889634 - x.amax(-1, keepdim=True) * 1.4426950408889634).exp2()
    assert passes(case, (x - x.logsumexp(-1, keepdim=True)).exp()) and passes(case, powers / powers.sum(-1, True))
    assert not passes(case, golden(case) * 1.005)


@pytest.mark.parametrize(("mean", "right"), [(0, True), (3, True), (1000, False)])
def test_a_variance_may_take_one_pass_at_an_ordinary_offset(mean, right):
    inputs = {"x": normal(20, 256, mean=mean)}
    case, x = (
        case_of(lambda x: (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True), inputs),
        inputs["x"].values(),
    )
    first, second = (np.cumsum(each, -1)[:, -1:] / f32(256) for each in (x, x * x))
    with np.errstate(invalid="ignore"):
        assert passes(case, (x - first) / np.sqrt(second - first * first)) == right


@pytest.mark.parametrize("dtype", HALVES)
def test_a_confident_gradient_keeps_its_digits_when_fused(dtype):
    logits = normal(12, 400).values() + 13 * np.eye(12, 400, dtype=f32)
    inputs = {"x": Tensor.from_values(logits, dtype)}

    def gradient(x):
        return torch.autograd.grad(F.cross_entropy(x.requires_grad_(), torch.arange(12), reduction="sum"), x)[0]

    case, x = case_of(gradient, inputs, "torch", precision="fused"), torch.tensor(inputs["x"].values())
    chances = (x - x.logsumexp(-1, keepdim=True)).exp().numpy()
    assert passes(case, chances - np.eye(12, 400)) and not passes(case, to(chances, dtype) - np.eye(12, 400))


@pytest.mark.parametrize("seed", range(4))
def test_a_step_inside_an_operator_may_go_either_way(seed):
    def w8a8(x, w):
        step = np.abs(x).max(-1, keepdims=True) / 127
        return np.rint(x / step) @ w * step / 100

    weights = Tensor.from_values(np.random.default_rng(seed).integers(-127, 128, (512, 48)), "int8")
    inputs = {"x": normal(24, 512, dtype="float16", seed=seed), "w": weights}
    case, x = case_of(w8a8, inputs), inputs["x"].values()
    peak = np.abs(x).max(-1, keepdims=True)
    right = np.rint(x * (f32(127) / peak)) @ weights.values() * peak / 12700
    assert passes(case, right) and not passes(case, right * 1.01)


@pytest.mark.parametrize("dtypes", [None, {"out": "int8"}])
@pytest.mark.parametrize("dtype", ["float32", *HALVES])
def test_a_quantised_output_is_owed_from_float32_work(dtype, dtypes):
    inputs = {"x": normal(32, 512, dtype=dtype)}
    case = case_of(
        lambda x: np.rint(x / (np.abs(x).max(-1, keepdims=True) / 127)).astype(np.int8), inputs, dtypes=dtypes
    )
    x = inputs["x"].values()
    scaled = x * (f32(127) / np.abs(x).max(-1, keepdims=True))
    assert passes(case, np.rint(scaled)) and not passes(case, np.trunc(scaled))
    assert not passes(case, np.rint(to(scaled, "bfloat16")))


def test_a_mask_among_the_outputs_is_not_a_quantised_one():
    def function(x):
        return np.tanh(x * 1.3) * 0.7 - x, (x > 0).astype(np.uint8)

    inputs = {"x": normal(500, dtype="float16")}
    assert passes(case_of(function, inputs, dtypes={"y": "float16", "mask": "uint8"}), *as_written(function, inputs))


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("size", [16, 128])
@pytest.mark.parametrize(("dtype", "scale", "wraps"), [("int32", 1, False), ("float32", 0.5, False), ("int8", 1, True)])
def test_integers_wrap_only_as_the_output_does(library, size, dtype, scale, wraps):
    a, b = np.random.default_rng(0).integers(-127, 128, (2, size, size))
    inputs = {"a": Tensor.from_values(a, "int8"), "b": Tensor.from_values(b, "int8")}
    case = case_of(lambda a, b: a @ b * scale, inputs, library, dtypes={"out": dtype})
    assert np.array_equal(golden(case), (a @ b).astype(np.int8) if wraps else a @ b * scale)


@pytest.mark.parametrize("function", [lambda x: x, lambda x: x[::-1].copy() * 0.25, lambda x: np.maximum(-x, 0)])
@pytest.mark.parametrize("dtype", HALVES)
def test_a_cast_owes_its_rounding_mode_and_its_subnormals(function, dtype):
    x = np.append(normal(1 << 16).values(), f32([1 + 2**-8, 1 + 2**-11, -1 - 2**-8, -1 - 2**-11, -3e-7, -3e-39]))
    case, y = case_of(function, {"x": Tensor.from_array(x)}, dtypes={"out": dtype}), function(x)
    tiny = 2.0 ** get_dtype(dtype).min_exponent
    assert passes(case, y) and not passes(case, y.astype(float) * (1 + 2**-30))
    assert not passes(case, np.where(np.abs(y) < tiny, 0, y))


@pytest.mark.parametrize("dtype", ["float32", *HALVES])
def test_a_power_of_two_scale_is_exact(dtype):
    x = Tensor.from_values(np.append(normal(200, 8).values(), np.full((1, 8), 2.0), 0), dtype)
    case = case_of(
        lambda x: 2 ** (np.floor(np.log2(np.abs(x).max(-1))) - 2), {"x": x}, dtypes={"out": "float8_e8m0fnu"}
    )
    right = np.ldexp(1.0, np.frexp(np.abs(x.values()).max(-1))[1] - 3)
    assert passes(case, right) and not passes(case, np.append(right[:-1], right[-1] / 2))


def test_an_element_that_is_only_moved_stays_exact_beside_computed_ones():
    def update(cache, x):
        cache[2] = np.exp(x)
        return cache

    case = case_of(update, {"cache": normal(4, 30), "x": normal(30)})
    assert limits(case)[2].all() and not np.delete(limits(case), 2, 0).any()


def test_a_cast_of_an_input_is_done_and_one_of_a_result_is_allowed():
    inputs = {"a": normal(16, 64), "b": normal(64, 16, seed=1)}
    a, b = (tensor.values() for tensor in inputs.values())
    case = case_of(lambda a, b: a.bfloat16().float() @ b, inputs, "torch", widen=False, precision="fused")
    assert passes(case, to(a, "bfloat16") @ b) and not passes(case, a @ b)
    case = case_of(lambda a, b: a.exp().half().float() @ b, inputs, "torch", widen=False, precision="fused")
    assert passes(case, to(np.exp(a), "float16") @ b) and passes(case, np.exp(a) @ b)
    assert not passes(case, to(np.exp(a), "bfloat16") @ b)


def test_a_count_that_the_reference_holds_in_16_bits_does_not_round_the_golden():
    inputs = {"x": normal(2049, 5, dtype="float16")}
    labels = torch.zeros(2049, dtype=torch.int64)
    case = case_of(lambda x: F.cross_entropy(x, labels), inputs, "torch", widen=False)
    assert golden(case) == pytest.approx(
        F.cross_entropy(torch.tensor(inputs["x"].values()).double(), labels).item(), 1e-6
    )


@pytest.mark.parametrize("widen", [True, False])
def test_a_float32_output_may_be_an_eager_result(widen):
    inputs = {"x": normal(40, 100, dtype="bfloat16")}
    eager = as_written(lambda x: x.sum(-1), inputs, "torch")
    details = {"widen": widen, "dtypes": {"out": "float32"}}
    assert passes(case_of(lambda x: x.sum(-1), inputs, "torch", **details), *eager)
    assert not passes(case_of(lambda x: x.sum(-1), inputs, "torch", **details, precision="fused"), *eager)
    assert not passes(case_of(lambda x: x.float().sum(-1), inputs, "torch", **details), *eager)


@pytest.mark.parametrize("accumulator", ["hf32", "float16", "bfloat16"])
def test_a_coarse_accumulator_passes_only_where_it_is_declared(accumulator):
    inputs = {"a": normal(16, 96), "b": normal(96, 16, seed=1)}
    a, b = (tensor.values() for tensor in inputs.values())
    result = np.zeros((16, 16), f32)
    for column, row in zip(a.T, b, strict=True):
        result = to(result + np.outer(column, row), accumulator) if accumulator != "hf32" else result
    if accumulator == "hf32":
        result = (a.view("u4") >> 13 << 13).view(f32) @ (b.view("u4") >> 13 << 13).view(f32)
    assert passes(case_of(lambda a, b: a @ b, inputs, accumulator=accumulator), result)
    assert not passes(case_of(lambda a, b: a @ b, inputs), result)


@pytest.mark.parametrize(("roundings", "allowed"), [(0, 0), (2.5, 2), (6, 5.5)])
def test_roundings_are_so_many_roundoffs_of_the_output(roundings, allowed):
    case = case_of(lambda x: np.exp(x) * x, {"x": normal(3000, dtype="bfloat16")}, roundings=roundings)
    assert passes(case, golden(case) * (1 + allowed * 2.0**-8))
    assert not passes(case, golden(case) * (1 + (roundings + 1.5) * 2.0**-8))


def test_float16_intermediates_may_underflow_and_be_flushed_only_if_stated():
    inputs = {"x": normal(2000, dtype="float16", scale=0.01)}
    squares = to(inputs["x"].values() ** 2, "float16")
    flushed = np.where(squares < 2.0**-14, 0, squares)
    case, flushing = (case_of(lambda x: x * x * 900, inputs, flush=flush) for flush in (False, True))
    assert passes(case, squares * 900) and not passes(case, flushed * 900) and passes(flushing, flushed * 900)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_recurrence_whose_errors_cancel_keeps_a_useful_limit(dtype):
    def gru(x, w, u):
        return torch.gru(x, x.new_zeros(1, 4, 48), [w, u], False, 1, 0.0, False, False, False)[0]

    weights = {name: normal(144, 48, dtype=dtype, scale=0.3, seed=at) for at, name in enumerate("wu")}
    inputs = {"x": normal(30, 4, 48, dtype=dtype), **weights}
    case, wrong = case_of(gru, inputs, "torch"), as_written(gru, inputs, "torch")[0].copy()
    assert passes(case, wrong)
    wrong[-1] *= 1.0005 if dtype == "float32" else 1.25
    assert not passes(case, wrong)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_error_that_shifts_a_whole_row_does_not_cancel_with_the_signs_of_its_terms(dtype):
    def divergence(a, b):
        return (a.softmax(-1) * (a.log_softmax(-1) - b.log_softmax(-1))).sum(-1)

    inputs = {name: normal(64, 2000, dtype=dtype, scale=0.5, seed=at) for at, name in enumerate("ab")}
    case, (a, b) = case_of(divergence, inputs, "torch"), (torch.tensor(each.values()) for each in inputs.values())
    logs = [each - torch.tensor(to(each.logsumexp(-1, True).numpy(), dtype)) for each in (a, b)]
    assert passes(case, (logs[0].exp() * (logs[0] - logs[1])).sum(-1))
    assert not passes(case, golden(case) * (1.001 if dtype == "float32" else 1.25))


def test_terms_that_underflow_loosen_no_attention():
    inputs = {name: normal(70, 48, scale=30, seed=at) for at, name in enumerate("qkv")}
    case = case_of(attention, inputs)
    assert passes(case, *as_written(attention, inputs)) and not passes(case, golden(case) * 1.02)


@pytest.mark.parametrize("dtype", ["float32", *HALVES])
def test_a_recurrence_whose_errors_add_up_passes_as_written(dtype):
    def recurrence(x, z):
        h = x[0]
        for step in x[1:]:
            h = (1 - z) * h + z * np.tanh(step + h * 0.98)
        return h

    inputs = {"x": normal(40, 600, dtype=dtype, scale=0.01), "z": normal(600, dtype=dtype, scale=0.05, mean=0.5)}
    case = case_of(recurrence, inputs)
    assert passes(case, *as_written(recurrence, inputs)) and not passes(case, golden(case) * 1.25)


def test_float64_is_judged_at_its_own_precision():
    a, b, c = (normal(500, dtype="float64", seed=seed) for seed in range(3))
    fused = a.values().astype(np.longdouble) * b.values() + c.values()
    assert passes(case_of(lambda a, b, c: a * b + c, {"a": a, "b": b, "c": c}), fused.astype(float))
    inputs = {"x": normal(8, 200, dtype="float64")}
    case, x = case_of(softmax, inputs), inputs["x"].values()
    assert passes(case, np.exp(x) / np.cumsum(np.exp(x), -1)[:, -1:]) and not passes(case, softmax(x.astype(f32)))


@pytest.mark.parametrize("padding", [np.nan, 1e30])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: softmax(x[:, :50]),
        lambda x: np.where(np.arange(64) < 50, x * 1.1, 0).sum(-1),
        lambda x: softmax(np.array(x[:, :50].tolist())),
    ],
    ids=["sliced", "masked", "untraced"],
)
def test_no_limit_depends_on_padding(function, padding):
    x = normal(6, 64).values()
    padded = np.where(np.arange(64) < 50, x, f32(padding))
    clean, dirty = (case_of(function, {"x": Tensor.from_array(each)}) for each in (x, padded))
    assert np.array_equal(limits(clean), limits(dirty))


def test_a_limit_names_the_operation_and_the_line_that_it_comes_from():
    def reference(x):
        large = x * 1000.1
        return np.tanh(x) + (large - x * 1000)

    origin = bound(case_of(reference, {"x": normal(100)})).origin
    assert f"mul at test_verdicts.py:{reference.__code__.co_firstlineno + 1} (" in origin and "tanh" not in origin
