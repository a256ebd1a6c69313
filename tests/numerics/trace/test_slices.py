"""Large results are computed in slices, with the same outcome."""

import tracemalloc

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.numerics.reference import Reference, evaluate
from pipeline.numerics.trace.slices import deferring, replay
from tests.numerics.helpers import normal


def in_numpy(q, k, v):
    scores = q @ k.swapaxes(-1, -2) / 4
    scores -= scores.max(-1, keepdims=True)
    return np.exp(scores) @ v / np.exp(scores).sum(-1, keepdims=True)


def gradient(q, k, v):
    return torch.autograd.grad(F.scaled_dot_product_attention(q.requires_grad_(), k, v), q, v)[0]


def sliced(reference, inputs, size):
    with pytest.MonkeyPatch.context() as patch:
        for module in (deferring, replay):
            patch.setattr(module, "SLICE", size)
        patch.setattr(deferring, "SMALLEST", 1)
        return evaluate(reference, inputs).results["out"]


@pytest.mark.parametrize(
    "reference",
    [
        Reference(in_numpy),
        Reference(lambda q, k, v: F.scaled_dot_product_attention(q, k, v), "torch", widen=False),
        Reference(gradient, "torch"),
    ],
    ids=["numpy", "torch", "backward"],
)
def test_attention_never_holds_its_score_matrix(reference, monkeypatch):
    inputs = {name: normal(2, 2, 512, 8, dtype="bfloat16", seed=at) for at, name in enumerate("qkv")}
    sizes, square = [], np.square
    monkeypatch.setattr(np, "square", lambda array, **more: sizes.append(np.size(array)) or square(array, **more))
    whole = sliced(reference, inputs, 1 << 30)
    assert max(sizes) == 4 * 512 * 512
    sizes.clear()
    parts = sliced(reference, inputs, 1 << 15)
    assert max(sizes) <= 1 << 15
    np.testing.assert_allclose(parts.values, whole.values, atol=1e-13)
    np.testing.assert_allclose(parts.sigma, whole.sigma, rtol=0.5)


def test_a_large_input_that_is_only_indexed_is_not_widened():
    inputs = {"table": normal(4096, 512, dtype="float16")}
    tracemalloc.start()
    result = evaluate(Reference(lambda table: table[[5, 9]] * 1.5), inputs).results["out"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(result.values, inputs["table"].values()[[5, 9]] * 1.5) and peak < inputs["table"].nbytes


STEPS = [
    lambda x: x.T,
    lambda x: x[::-1],
    lambda x: x[1:],
    lambda x: x[..., ::2],
    lambda x: x.reshape(-1, x.shape[-1]),
    lambda x: x.reshape(2, -1) if x.size % 2 == 0 else x,
    lambda x: x.reshape(-1, 3, 2) if x.size % 6 == 0 else x,
    lambda x: np.broadcast_to(x[:, None], (len(x), 2, *x.shape[1:])),
    lambda x: x.swapaxes(0, 1),
    lambda x: np.tanh(x) * 1.3,
    lambda x: x - x.mean(0),
    lambda x: x * x.max(-1, keepdims=True),
    lambda x: x + x[::-1],
    lambda x: x @ x.swapaxes(-1, -2) / 9,
    lambda x: (y := x * 1.5, z := y + 1, y.__imul__(2), z * y)[-1],
    lambda x: (y := x * 1.5, z := y + 1, y.__setitem__(0, 7), z * y)[-1],
]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(range(len(STEPS))), min_size=2, max_size=6), st.sampled_from([20, 90]))
def test_any_chain_of_views_and_operations_keeps_its_values(steps, size):
    def chain(x):
        x = x * 1.1
        for step in steps:
            x = STEPS[step](x) if x.size < 3000 and len(x) > 1 else x
        return x + 0.3

    inputs = {"x": normal(4, 6, 10)}
    result = sliced(Reference(chain), inputs, size)
    assert not result.fallback
    np.testing.assert_allclose(result.values, chain(inputs["x"].values().astype(float)), rtol=1e-9, atol=1e-9)
