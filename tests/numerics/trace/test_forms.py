"""Other ways to compute a formula that are as right."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from pipeline.core.dtypes import get_dtype, rounded
from pipeline.core.tensors import Tensor
from tests.numerics.helpers import bound, case_of, golden, normal, passes


def to(values, dtype):
    return rounded(values, get_dtype(dtype))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("precision", ["eager", "fused"])
@pytest.mark.parametrize("spread", [0.03, 0])
def test_only_an_eager_product_may_round_at_each_factor(dtype, precision, spread):
    x = normal(6, 200, dtype=dtype, scale=spread, mean=0.99)
    case = case_of(lambda x: np.cumprod(x, 1), {"x": x}, precision=precision)
    running = x.values().copy()
    for at in range(1, 200):
        running[:, at] = to(running[:, at - 1] * running[:, at], dtype)
    assert passes(case, running) == (precision == "eager")
    assert passes(case, golden(case)) and not passes(case, golden(case) * 1.02)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_errors_along_a_scan_go_together(dtype):
    for seed in range(12):
        x = normal(8000, dtype=dtype, seed=seed)
        case, x = case_of(lambda x: np.cumsum(x * x * x), {"x": x}), x.values()
        sums = np.cumsum(to(to(x * x, dtype) * x, dtype), dtype=np.float32)
        assert passes(case, sums) and not passes(case, sums * (1.05 if dtype == "bfloat16" else 1.001))


def test_a_chain_of_matrix_products_may_be_regrouped():
    logits = normal(40, 30, dtype="bfloat16", scale=6)
    p = Tensor.from_values(torch.tensor(logits.values()).softmax(-1).numpy(), "bfloat16")
    inputs = {"p": p, "c": normal(30, 48, dtype="bfloat16"), "w": normal(48, 200, dtype="bfloat16")}
    case, (p, c, w) = case_of(lambda p, c, w: p @ (c @ w), inputs), (each.values() for each in inputs.values())
    absorbed = to(p @ c, "bfloat16") @ w
    assert passes(case, absorbed) and not passes(case, absorbed * 1.01) and not passes(case, absorbed + 0.3)


@pytest.mark.parametrize("groups", [1, 2])
def test_an_infinite_weight_may_skip_the_padding(groups):
    x, w = torch.tensor(normal(1, 2, 9, 8).values()), torch.tensor(normal(4, 2 // groups, 3, 3).values())
    finite = w.clone()
    w[0, 0, 0, 0], finite[0, 0, 0, 0] = torch.inf, 0

    def convolve(x, w):
        return F.conv2d(x, w, torch.ones(4, dtype=x.dtype), (2, 1), 2, (1, 2), groups)

    case = case_of(convolve, {"x": Tensor.from_array(x.numpy()), "w": Tensor.from_array(w.numpy())}, "torch")
    padded = torch.tensor(golden(case))
    skipped = torch.where(padded.isnan(), convolve(x, finite), padded)
    assert padded.isnan().any() and passes(case, padded) and passes(case, skipped)
    assert not passes(case, padded.nan_to_num(0, torch.inf, -torch.inf)) and not passes(case, convolve(x, finite))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("sizes", [(9, 6), (8, 1, 7)])
def test_a_nearest_sample_may_round_its_coordinates(padding, corners, sizes):
    def sample(x, grid):
        return F.grid_sample(x, grid, "nearest", padding, corners)

    grid = normal(2, *[9] * len(sizes), len(sizes), dtype="float16")
    inputs = {"x": normal(2, 3, *sizes, dtype="float16"), "grid": grid}
    case, (x, grid) = case_of(sample, inputs, "torch"), (torch.tensor(each.values()) for each in inputs.values())
    assert passes(case, sample(x, grid)) and passes(case, sample(x, (grid + 1).half().float() - 1))
    assert not passes(case, sample(x, grid + 0.02))


@pytest.mark.parametrize("name", ["sum", "mean", "max", "std"])
def test_a_list_of_arrays_is_followed_into_a_reduction(name):
    def reference(x):
        return getattr(np, name)([row * 1.1 for row in x], axis=0)

    case = case_of(reference, {"x": (x := normal(5, 60))})
    assert bound(case).traced and passes(case, reference(x.values())) and not passes(case, golden(case) * 1.0001)


def test_the_sign_of_terms_that_cancel_may_be_zero():
    inputs = {name: normal(8000, dtype="bfloat16", seed=at) for at, name in enumerate("mg")}
    case, (m, g) = case_of(lambda m, g: np.sign(0.9 * m + 0.1 * g), inputs), (each.values() for each in inputs.values())
    eager = np.sign(to(0.9 * m, "bfloat16") + to(0.1 * g, "bfloat16"))
    assert not eager.all() and passes(case, eager) and not passes(case, np.sign(0.89 * m + 0.11 * g))


@pytest.mark.parametrize("precision", ["eager", "fused", "once"])
def test_an_einsum_may_round_the_products_that_a_kernel_holds(precision):
    inputs = {name: normal(300, 64, dtype="float16", seed=at) for at, name in enumerate("ab")}
    a, b = (each.values() for each in inputs.values())
    dots = case_of(lambda a, b: np.einsum("ij,ij->i", a, b), inputs, precision=precision)
    assert passes(dots, to(a * b, "float16").sum(1)) == (precision == "eager")
    assert not passes(dots, np.cumsum((a * b).astype(np.float16), 1)[:, -1])
    three = case_of(lambda a, b: np.einsum("ij,kj,kl->il", a, b, a), inputs, precision=precision)
    assert passes(three, to(a @ b.T, "float16") @ a) == (precision != "once")
    assert not passes(three, golden(three) * 1.002)


def test_an_entropy_keeps_its_limit_where_probabilities_underflow():
    inputs = {"x": normal(20, 64, dtype="float16", scale=6)}
    case = case_of(lambda x: torch.special.entr(x.softmax(1)).sum(1), inputs, "torch")
    assert passes(case, golden(case)) and not passes(case, golden(case) * 1.05)
