"""The ways in which references are written. Each must be followed, keep its values, and be bounded from both sides."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from pipeline.core.tensors import Tensor
from pipeline.numerics.reference import Reference, evaluate
from pipeline.numerics.trace.slices import deferring, replay
from tests.numerics.helpers import as_written, bound, case_of, golden, normal, passes

# y = x * 1.1 has an error, which each line must carry to its result. x and w are [12, 20], and i picks rows.
NUMPY = """
y.T.reshape(-1)[::3]
np.asarray(y) * np.array(w, copy=True)
np.ascontiguousarray(y.T) @ w
np.array([row.sum() for row in y])
np.array([y[0], w[1]]) + [1.5]
np.array([[y[0, 0], 2.0], [w[1, 1], y[2, 2]]], dtype=x.dtype)
o = np.zeros(x.shape, x.dtype); o[2:5] = y[:3]; o[:, 1] += w[:, 0]; o
o = np.empty((12, 20), x.dtype); o[i] = 0; o[...] = y; o[y < 0] = 0.5; o
o = np.zeros_like(x); o[i[:1]] = y[:1]; o[y > 1] = w[y > 1]; o
o = np.full(x.shape, 0.3, x.dtype); np.add.at(o, i, y[:5]); o
o = np.ones_like(x); np.multiply(y, w, out=o, where=w > 0); o
o = y.copy(); np.put_along_axis(o, i[None], w[:1, :5], 1); np.put(o, [3, 7], y[0, :2]); o
o = y.copy(); np.copyto(o, w, where=w > 0); np.fill_diagonal(o, 2); np.putmask(o, x > 1, 3.0); o
y *= w; y -= y.mean(0); y /= 3; y
s = y[0, 0]; t = s; s += y[0, 1]; w * s - t
sum(y[k] * w[k] for k in range(12))
np.concatenate([y, np.zeros((12, 2), x.dtype), w], 1)
np.stack(np.split(y, 2, axis=1)) + np.hstack([y[:, :5], w[:, :5]])
np.pad(y, ((1, 1), (0, 2)), constant_values=3) + np.pad(w, ((2, 0), (1, 1)), "reflect")
np.where(w > 0, y, -7) + np.select([w > 1, w < -1], [y, w], 2.0)
np.tile(y, (2, 1)) + np.repeat(w, 2, axis=0) + np.roll(y, 3, 1)[0] + np.flip(y)[1]
np.take(y, i, axis=0) + y.take(i, 0) + np.take_along_axis(y, i[:, None], 0) + y[i, ::-1]
np.tril(y) + np.triu(w, 1) + np.diag(y[:, :12])[:, None] + np.trace(y)
np.insert(np.delete(y, 2, 0), 1, 5, 0) + np.append(y[1:], w[:1], 0)
np.einsum("ij,kj->ik", y, w) + np.einsum("ij->i", y) + np.einsum("ij,kj,j", y, w, w[0])
np.dot(y, w.T) + y.dot(w.T) + np.tensordot(y, w, (1, 1)) + np.inner(y, w) + np.outer(y[:, 0], w[:, 1])
np.kron(y[:2, :3], w[:3, :2]) + np.vdot(y, w) + np.add.outer(y[0, :6], w[0, :6])
np.convolve(y[0], w[0]) + np.correlate(y[1], w[1], "full")
np.cumsum(y, 1) + y.cumsum(0) + np.diff(y, axis=0, prepend=0) + np.add.reduceat(y, [0, 4], 1)[:, :1]
np.cumprod(1 + y / 9, 1) * np.prod(1 + y / 9, 0)
y.var(1, ddof=1) + np.std(y, axis=1) + np.linalg.norm(y, axis=1) + np.linalg.norm(y, 1, 1) + np.ptp(y, 1)
np.mean(y, 1) + np.average(y, 1, np.abs(w)) + np.sum(y, axis=1, dtype=np.float32) + np.nansum(y, 1) + np.nanmean(y, 1)
np.sum(y, 1, where=w > 0) + y.max(1, initial=0.5) + np.median(y, 1) + np.nanmax(y, 1)
np.sort(y, 1)[:, -3:] + np.take_along_axis(y, np.argsort(-x, 1)[:, :3], 1) + np.partition(y, 4, 1)[:, 4:5]
y.sort(); y[np.arange(12), x.argmax(1)]
np.clip(y, -1, 0.7) + y.clip(0) + np.maximum(y, w) + np.abs(y) + np.sign(x) + np.maximum.accumulate(y, 1)
np.logaddexp(y, w) + np.log1p(y * y) + np.tanh(y) + np.arctan2(y, w) + np.hypot(y, w) + np.sinc(y) + 2**y
np.sqrt(np.abs(y)) + np.abs(y) ** 0.3 + y**3 + np.exp(y) + np.cos(y) / np.sqrt(20)
np.abs(np.fft.rfft(y, 32)) + np.fft.fft2(y).real[:, :17]
z = (y + 1j * w).astype(np.result_type(x, np.complex64)); (z * z.conj()[0] / (z + 9)).imag + np.abs(z @ z.T)[:, :1]
sliding_window_view(y, 3, axis=1).sum(-1) + as_strided(y, (12, 18), y.strides)
np.bincount(i, y[0, :5], 12) + np.bincount(i, minlength=12)
np.linalg.solve(y[:, :12] + 9 * np.eye(12, dtype=x.dtype), w)
y * np.cos(np.arange(20) / 3).astype(x.dtype) + np.linspace(0, 1, 20, dtype=x.dtype) + np.tri(12, 20)
y * np.random.rand(20).astype(x.dtype) + np.hanning(20)
y / float(np.abs(x).max()) * (2 if (x > 9).any() else 3)
copy.deepcopy(y).flatten() + np.ravel(w, "F") + np.broadcast_to(y[0], (12, 20)).ravel()
np.interp(y, [-9, 0, 9], [1, 2, 7]) + np.nan_to_num(y)
torch.from_numpy(y).softmax(-1).numpy() * w
np.asarray(torch.tensor(y).tanh() + torch.as_tensor(w))
np.apply_along_axis(lambda row: row / np.abs(row).max(), 1, y)
"""
TORCH = """
y.t().contiguous().view(-1)[::3] + y.mT.reshape(-1)[::3]
y.float().pow(2).to(x.dtype).type_as(w) + y.double().float()
o = torch.zeros(12, 20); o[2:5] = y[:3]; o[:, 1] += w[:, 0]; o[y < 0] = 0.5; o
o = torch.empty_like(x); torch.mul(y, w, out=o); o.add_(w, alpha=2).clamp_(min=-1).masked_fill_(x > 1, 3)
o = torch.empty(0, dtype=x.dtype); torch.add(y, w, out=o); o
torch.zeros_like(x).index_add_(0, i, y[:5]).scatter_add(0, i[:, None], w).index_put((i,), y[:5], accumulate=True)
w.scatter(1, i[None], y).index_copy(0, i, y[:5]).index_fill(1, i, 2.0)
y[i] + y.index_select(0, i) + F.embedding(i, y) + y.gather(0, i[:, None])
torch.cat([y, w]).roll(2, 0).flip(1).tril() + F.pad(y, (0, 0, 6, 6), value=2) + y.repeat(2, 1)
torch.where(w > 0, y, -7.0) + y.lerp(w, 0.3) + torch.addcmul(y, y, w, value=0.5) + (1 - y)
F.linear(y, w, w[:, 0]) + torch.einsum("ij,kj->ik", y, w) + torch.cdist(y, w)
F.layer_norm(y, (20,), w[0], w[1]) + F.group_norm(y.view(12, 4, 5), 2).view(12, 20) + F.normalize(y)
F.batch_norm(y, None, None, w[0], w[1], training=True) + y.std(0) + y.logsumexp(1, True) + y.log_softmax(0)
F.gelu(y) + F.silu(y) + F.softplus(y) + F.mish(y) + F.elu(y) + F.hardswish(y) + F.leaky_relu(y) + y.erf()
F.scaled_dot_product_attention(*(each[None, None] for each in (y, w, y)), is_causal=True)
F.avg_pool2d(F.conv2d(y[None, None], w[None, None, :3, :4], w[0, :1]), 2) + F.max_pool2d(y[None, 2:, 4:], 2)
F.interpolate(y[None, None], scale_factor=2, mode="bilinear") + F.interpolate(y[None, None], scale_factor=2)
y.topk(3).values + y.sort().values[:, :3] + y.max(1, True).values + y.cummax(1).values[:, -3:] + y.median()
torch.fft.irfft(torch.fft.rfft(y) * torch.fft.rfft(w).conj())
torch.view_as_real(torch.view_as_complex(y.view(12, 10, 2)) * torch.polar(w[:, :10].abs(), w[:, 10:]))
y.requires_grad_(); F.cross_entropy(y[:5] * w[:5], i).backward(); y.grad
y.requires_grad_(); torch.autograd.grad(F.layer_norm(F.gelu(y), (20,), w[0]), y, w)[0]
v = w[None, :3].requires_grad_(); torch.autograd.grad(F.conv1d(y[None, :3], v[..., :4]).square().sum(), v)[0]
torch.inference_mode()(lambda: y.t().reshape(4, 60).to(torch.float32).softmax(-1).var(1, False))()
y * torch.tensor([0.1] * 20) + torch.linspace(0, 1, 20) + torch.arange(20) / 7 + torch.rand(20)
y / x.abs().max().item() + torch.stack([row.sum() for row in y])[:, None]
torch.from_numpy(np.tanh(y.numpy())) + torch.tensor(np.cos(np.arange(20)), dtype=x.dtype)
o = np.zeros((12, 20)); np.add.at(o, i, y[:5]); o[7] = y[7]; o / 3
torch.nn.LSTM(20, 4).to(x.dtype)(y)[0]
"""
IDIOMS = [("numpy", line) for line in NUMPY.strip().splitlines()] + [
    ("torch", line) for line in TORCH.strip().splitlines()
]
INPUTS = {"x": normal(12, 20), "w": normal(12, 20, seed=1), "i": Tensor.from_values([3, 0, 7, 11, 4], "int64")}
NAMES = {
    "copy": copy,
    "np": np,
    "torch": torch,
    "F": F,
    "as_strided": as_strided,
    "sliding_window_view": sliding_window_view,
}


def function_of(line):
    *statements, result = line.split("; ")
    exec(f"def function(x, w, i): {'; '.join(['y = x * 1.1', *statements, f'return {result}'])}", names := dict(NAMES))
    return names["function"]


@pytest.mark.parametrize("widen", [True, False], ids=["float64", "own"])
@pytest.mark.parametrize(("library", "line"), IDIOMS)
def test_an_idiom_is_followed(library, line, widen):
    function = function_of(line)
    case = case_of(function, INPUTS, library, widen=widen, dtypes={"out": "float32"})
    assert bound(case).fallback == "" and bound(case).origin
    (eager,), wrong = as_written(function, INPUTS, library), golden(case).copy()
    wrong.flat[np.abs(wrong).argmax()] *= 1.001
    assert passes(case, eager) and not passes(case, wrong)


@pytest.mark.parametrize(("library", "line"), IDIOMS)
def test_slices_change_no_result(library, line, monkeypatch):
    reference = Reference(function_of(line), library)
    whole = evaluate(reference, INPUTS).results["out"]
    for module in (deferring, replay):
        monkeypatch.setattr(module, "SLICE", 50)
    monkeypatch.setattr(deferring, "SMALLEST", 1)
    sliced = evaluate(reference, INPUTS).results["out"]
    assert sliced.fallback == ""
    np.testing.assert_allclose(sliced.values, whole.values, rtol=1e-11, atol=1e-13)
    assert ((0.5 * whole.sigma - 1e-30 <= sliced.sigma) & (sliced.sigma <= 3 * whole.sigma + 1e-30)).all()
