"""Each operator as a plain formula in torch, which also serves as its kernels, and for most in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch


@dataclass(frozen=True)
class Task:
    inputs: dict[str, tuple]  # a shape of normal floats, or (shape, n) for integers below n
    torch: Callable
    numpy: Callable | None = None
    dtypes: dict[str, str] = field(default_factory=dict)
    quantises: bool = False  # so a right kernel works in float32
    held_out: bool = False


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def along(x, ids):
    return np.take_along_axis(x, ids, -1)


def normalised(w):
    return w / w.sum(-1)[..., None]


def top_k(x):
    return tuple(x.topk(8))


def top_k_numpy(x):
    ids = np.argsort(-x)[:, :8]
    return along(x, ids), ids


def bottom_k_columns(x):
    return tuple(x.topk(5, dim=1, largest=False))


def top_set(x):
    weights, ids = x.softmax(-1).topk(6, sorted=False)
    return normalised(weights), ids


def top_set_numpy(x):
    p = softmax(x)
    ids = np.argpartition(p, -6)[:, -6:]
    return normalised(along(p, ids)), ids


def route(x):
    weights, ids = x.softmax(-1).topk(8)
    return normalised(weights), ids


def route_numpy(x):
    p = softmax(x)
    ids = np.argsort(p)[:, ::-1][:, :8]
    return normalised(along(p, ids)), ids


def biased_route(x, bias):
    scores = x.sigmoid()
    ids = (scores + 0.1 * bias).topk(8).indices
    return normalised(scores.gather(-1, ids)) * 2.5, ids


def biased_route_numpy(x, bias):
    scores = 1 / (1 + np.exp(-x))
    keys = -(scores + 0.1 * bias)
    some = np.argpartition(keys, 8)[:, :8]
    ids = along(some, np.argsort(along(keys, some)))
    return normalised(along(scores, ids)) * 2.5, ids


def grouped_route(x, bias):
    scores = x.sigmoid()
    keys = (scores + 0.1 * bias).unflatten(-1, (8, -1))
    groups = keys.topk(2).values.sum(-1).topk(4).indices
    allowed = torch.zeros(len(x), 8, dtype=torch.bool).scatter(1, groups, True)
    ids = keys.masked_fill(~allowed[..., None], -torch.inf).flatten(1).topk(8).indices
    return normalised(scores.gather(-1, ids)), ids


def grouped_route_numpy(x, bias):
    scores = 1 / (1 + np.exp(-x))
    keys = (scores + 0.1 * bias).reshape(len(x), 8, -1)
    groups = np.argsort(np.sort(keys)[..., -2:].sum(-1))[:, -4:]
    allowed = (groups[..., None] == np.arange(8)).any(1)
    ids = np.argsort(-np.where(allowed[..., None], keys, -np.inf).reshape(len(x), -1))[:, :8]
    return normalised(along(scores, ids)), ids


def experts(x, gate, w):
    weights, ids = (x @ gate.T / 4).softmax(-1).topk(2)
    every = torch.einsum("th,eho->teo", x, w)
    return ((every.gather(1, ids[..., None].expand(-1, -1, w.shape[-1])) * normalised(weights)[..., None]).sum(1),)


def experts_numpy(x, gate, w):
    p = softmax(x @ gate.T / 4)
    ids = np.argsort(-p)[:, :2]
    return (np.einsum("tk,th,tkho->to", normalised(along(p, ids)), x, w[ids]),)


def experts_in_a_loop(x, gate, w):
    weights, ids = (x @ gate.T / 4).softmax(-1).topk(2)
    y = torch.zeros_like(x)
    for expert in range(len(w)):
        token, slot = torch.where(ids == expert)
        y.index_add_(0, token, x[token] @ w[expert] * weights[token, slot, None])
    return y, weights, ids


def route_and_count(x):
    ids = x.softmax(-1).topk(4).indices
    return ids, torch.bincount(ids.flatten(), minlength=x.shape[-1])


def nearest(x, book):
    ids = ((x[:, None] - book) ** 2).sum(-1).argmin(-1)
    return book[ids], ids


def nearest_numpy(x, book):
    ids = ((x[:, None] - book) ** 2).sum(-1).argmin(-1)
    return book[ids], ids


def permute(x, expert):
    order = expert.flatten().argsort()
    place = torch.full_like(order, -1)
    place[order] = torch.arange(len(order))
    return x[order // expert.shape[1]], place


def permute_numpy(x, expert):
    order = np.argsort(expert.reshape(-1))
    return x[order // expert.shape[1]], np.argsort(order, kind="stable")


def route_by_row(x, bias):
    rows = []
    for scores in 1 / (1 + np.exp(-x)):
        ids = np.argsort(-(scores + 0.1 * bias))[:8]
        rows.append((normalised(scores[ids]) * 2.5, ids))
    return tuple(map(np.stack, zip(*rows, strict=True)))


def top_p(x):
    ranked, order = x.sort(descending=True)
    p = (ranked * 2).softmax(-1)
    return (torch.zeros_like(x).scatter(1, order, ranked.masked_fill(p.cumsum(-1) - p > 0.6, -100)),)


def dynamic_quant(x):
    scale = x.abs().amax(-1, keepdim=True) / 127
    return (x / scale).round().to(torch.int8), scale


def dynamic_quant_numpy(x):
    scale = np.abs(x).max(-1, keepdims=True) / 127
    return np.rint(x / scale).astype(np.int8), scale


def quant_transposed(x):
    return ((x * (127 / x.abs().amax(0))).round().clamp(-127, 127).T.to(torch.int8),)


def w8a8(x, w):
    step = x.abs().amax(-1, keepdim=True) / 127
    return ((x / step).round() @ ((w - 127).to(x.dtype) / 128) * step,)


def scatter_rows(table, index, src):
    table = table.clone()
    table[index] = src
    return (table,)


def scatter_rows_numpy(table, index, src):
    table[index] = src
    return (table,)


def scatter_scaled(table, index, src):
    return ((table.scatter(1, index, src) * 3).T,)


def sparse_attention(q, k, v):
    scores, ids = (q @ k.T / 4).topk(3)
    return ((scores.softmax(-1)[..., None] * v[ids]).sum(1),)


def beam_step(x, beams):
    scores, flat = (x.log_softmax(-1) + beams[..., None]).flatten(1).topk(4)
    return scores, flat // x.shape[-1], flat % x.shape[-1]


def beam_step_numpy(x, beams):
    total = (np.log(softmax(x)) + beams[..., None]).reshape(len(x), -1)
    flat = np.argsort(-total)[:, :4]
    return along(total, flat), flat // x.shape[-1], flat % x.shape[-1]


def dense_gates(x):
    weights, ids = x.sigmoid().topk(2)
    return (torch.zeros_like(x).scatter(1, ids, normalised(weights)),)


def scaled_route(x, factor):
    weights, ids = x.softmax(-1).topk(4)
    return weights * factor[ids], ids


def norm_quant(x, gain):
    y = x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * gain
    scale = y.abs().amax(-1, keepdim=True) / 127
    return (y / scale).round().clamp(-128, 127).to(torch.int8), scale


def one_hot_route(x, gate):
    p = (x @ gate.T / 4).softmax(-1)
    weight, best = p.max(-1)
    return torch.nn.functional.one_hot(best, len(gate)), weight


def paged_write(keys, values, slots, k, v):
    keys, values = keys.clone(), values.clone()
    keys[slots // 4, slots % 4], values[slots // 4, slots % 4] = k, v
    return keys, values


_MOE = {"x": (96, 16), "gate": (8, 16), "w": (8, 16, 16)}
_QUANTISED = {"out0": "int8", "out1": "float32"}

TASKS = {
    "top_k": Task({"x": (64, 2000)}, top_k, top_k_numpy),
    "top_k_of_integers": Task({"x": ((32, 300), 100)}, top_k, top_k_numpy),
    "bottom_k_columns": Task({"x": (4, 600, 9)}, bottom_k_columns),
    "sort": Task({"x": (3, 700)}, lambda x: tuple(x.sort()), lambda x: (np.sort(x), np.argsort(x))),
    "stable_sort": Task({"x": (3, 700)}, lambda x: (x.argsort(stable=True),), lambda x: (x.argsort(kind="stable"),)),
    "arg_max": Task({"x": (200, 300)}, lambda x: (x.softmax(-1).argmax(-1),), lambda x: (softmax(x).argmax(-1),)),
    "top_set": Task({"x": (64, 160)}, top_set, top_set_numpy),
    "route": Task({"x": (64, 384)}, route, route_numpy),
    "biased_route": Task({"x": (64, 384), "bias": (384,)}, biased_route, biased_route_numpy),
    "route_by_row": Task({"x": (16, 128), "bias": (128,)}, biased_route, route_by_row),
    "top_p": Task({"x": (8, 1000)}, top_p),
    "grouped_route": Task({"x": (64, 256), "bias": (256,)}, grouped_route, grouped_route_numpy),
    "experts": Task(_MOE, experts, experts_numpy),
    "experts_in_a_loop": Task(_MOE, experts_in_a_loop),
    "route_and_count": Task({"x": (128, 64)}, route_and_count),
    "nearest": Task({"x": (200, 8), "book": (64, 8)}, nearest, nearest_numpy),
    "permute": Task({"x": (40, 8), "expert": ((40, 2), 6)}, permute, permute_numpy),
    "dynamic_quant": Task({"x": (64, 1024)}, dynamic_quant, dynamic_quant_numpy, _QUANTISED, quantises=True),
    "quant_transposed": Task({"x": (256, 96)}, quant_transposed, quantises=True),
    "w8a8": Task({"x": (32, 512), "w": ((512, 48), 255)}, w8a8),
    "scatter_rows": Task({"table": (40, 8), "index": ((64,), 40), "src": (64, 8)}, scatter_rows, scatter_rows_numpy),
    "scatter_scaled": Task({"table": (6, 30), "index": ((6, 20), 30), "src": (6, 20)}, scatter_scaled),
    "sparse_attention": Task({"q": (80, 16), "k": (64, 16), "v": (64, 8)}, sparse_attention, held_out=True),
    "beam_step": Task({"x": (24, 4, 200), "beams": (24, 4)}, beam_step, beam_step_numpy, held_out=True),
    "dense_gates": Task({"x": (128, 16)}, dense_gates, held_out=True),
    "scaled_route": Task({"x": (96, 128), "factor": (128,)}, scaled_route, held_out=True),
    "norm_quant": Task({"x": (48, 768), "gain": (768,)}, norm_quant, None, _QUANTISED, True, held_out=True),
    "one_hot_route": Task({"x": (256, 16), "gate": (8, 16)}, one_hot_route, held_out=True),
    "paged_write": Task(
        {"keys": (8, 4, 6), "values": (8, 4, 6), "slots": ((24,), 32), "k": (24, 6), "v": (24, 6)},
        paged_write,
        held_out=True,
    ),
}
