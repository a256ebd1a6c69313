"""The five operators as a device might compute them, each with the bugs that can be planted in it.

A kernel takes the case, a way to multiply, and the name of a bug or "". It gives float32 results, not yet rounded.
"""

import math

import numpy as np
import torch

from pipeline.core.dtypes import Array, get_dtype
from pipeline.core.records import GoldenCase
from scripts.tolerance_study.arithmetic import Dot, complex_dot, narrowed

Results = dict[str, Array]


def gemv(case: GoldenCase, dot: Dot, bug: str) -> Results:
    a, x, y = (case.inputs[name].values() for name in "axy")
    trans, alpha, beta = (case.params[name] for name in ("trans", "alpha", "beta"))
    a = a if trans == "N" else a.swapaxes(1, 2)
    a = a.conj() if trans == "C" and bug != "missing conjugate" else a
    product = np.complex64(alpha) * complex_dot(dot, a, _kept(x, bug)[..., None])[..., 0]
    return {"y": product if bug == "overwritten accumulator" else product + np.complex64(beta) * y}


def matmul(case: GoldenCase, dot: Dot, bug: str) -> Results:
    dtype = get_dtype(case.params["matmul_dtype"])

    def operand(name: str) -> Array:
        values = case.inputs[name].values()
        if bug == "wrong rounding mode, cast":
            values = narrowed(values, dtype, "zero") if dtype.inexact else np.rint(values)
        values = values if bug == "skipped cast" else narrowed(values, dtype)
        return (values.T if case.params[f"{name}_trans"] else values).astype(np.float32)

    a, b = _kept(operand("a"), bug), operand("b")
    return {"out": dot(a, b) if dtype.inexact else a.astype(np.float64) @ b}


def grouped(case: GoldenCase, dot: Dot, bug: str, *, from_y: bool = False) -> Results:
    """With `from_y`, the sum starts from y instead of being added to it at the end."""
    x, weight, y, ends = (case.inputs[name].values() for name in ("x", "weight", "y", "group_list"))
    y, ends = y.copy(), np.cumsum(ends) if case.params["group_list_type"] else ends.copy()
    if bug == "group boundary off by one":
        ends[np.flatnonzero(ends)[0]] -= 1
    for group, (start, end) in enumerate(zip([0, *ends[:-1]], ends, strict=True)):
        if end > start:
            a, b = _kept(x[start:end].T, bug), weight[start:end]
            if from_y:
                y[group] = dot(np.hstack([np.eye(len(a), dtype=np.float32), a]), np.vstack([y[group], b]))
            else:
                y[group] = dot(a, b) + (0 if bug == "overwritten accumulator" else y[group])
    return {"y": y}


def fft(case: GoldenCase, dot: Dot, bug: str, *, radix: int = 64) -> Results:
    """Cooley and Tukey's recursion, with DFT matrices of at most `radix` points where the factors allow."""
    y = case.inputs["x"].values()
    sign = -1 if case.params["forward"] != (bug == "wrong FFT direction") else 1
    y = _kept(y, bug)
    for axis in range(1, y.ndim):
        y = _dft(y.swapaxes(axis, -1), sign, dot, radix).swapaxes(axis, -1)
    return {"y": y}


def library_fft(case: GoldenCase, device: str) -> Results:
    x = torch.tensor(case.inputs["x"].values(), device=device)
    axes = tuple(range(1, x.ndim))
    y = torch.fft.fftn(x, dim=axes) if case.params["forward"] else torch.fft.ifftn(x, dim=axes, norm="forward")
    return {"y": y.cpu().numpy()}


def _dft(x: Array, sign: int, dot: Dot, radix: int) -> Array:
    length = x.shape[-1]
    factors = [factor for factor in range(2, min(length, max(radix, 199)) + 1) if length % factor == 0] or [1]
    first = max([factor for factor in factors if factor <= radix], default=factors[0])
    rest = length // first

    def turns(rows: int, columns: int, points: int) -> Array:
        return np.exp(sign * 2j * np.pi * np.outer(np.arange(rows), np.arange(columns)) / points).astype(np.complex64)

    columns = x.reshape(-1, first, rest).swapaxes(1, 2).reshape(-1, first)
    stage = complex_dot(dot, columns, turns(first, first, first)).reshape(-1, rest, first)
    if rest > 1:
        stage = _dft((stage * turns(rest, first, length)).swapaxes(1, 2), sign, dot, radix).swapaxes(1, 2)
    return stage.reshape(x.shape)


def indexer(case: GoldenCase, dot: Dot, bug: str, *, ties: str = "first") -> Results:
    """A tie goes to the `first` key, with the row sorted by score; or to the `last`, with the row in key order."""
    count, rows = case.params["sparse_count"], scores(case, dot, bug)
    indices, values = np.full((len(rows), count), -1), np.full((len(rows), count), -np.inf, np.float32)
    for row, seen in enumerate(rows):
        if ties == "first":
            picks = np.argsort(-seen, kind="stable")[:count]
        else:
            picks = np.sort(np.argsort(seen, kind="stable")[-count:])
        indices[row, : len(picks)], values[row, : len(picks)] = picks, seen[picks]
    if bug == "repeated index" and count > 1:
        indices[0, 1] = indices[0, 0]
    if bug == "dirty padding":
        indices[indices < 0] = 0
    results = {"indices": indices, "values": values}
    return {name: results[name].reshape(output.shape) for name, output in case.outputs.items()}


def scores(case: GoldenCase, dot: Dot, bug: str = "") -> list[Array]:
    """For each row of the query tensor, the scores of the keys that it sees."""
    params = case.params
    heads, width = params["heads"], params["head_dim"]
    query, key = case.inputs["query"].values().reshape(-1, heads, width), case.inputs["key"].values().reshape(-1, width)
    weights = case.inputs["weights"].values().reshape(-1, 1, heads)
    rows = [np.empty(0)] * len(query)
    for batch, (queries, keys) in enumerate(zip(params["q_lens"], params["k_lens"], strict=True)):
        first = batch * params["q_seq"] if params["q_seq"] else sum(params["q_lens"][:batch])
        own = slice(first, first + queries)
        dots = dot(_kept(query[own], bug), key[_key_rows(case, batch, bug)].T)
        sums = dot(weights[own], dots if bug == "missing ReLU" else np.maximum(dots, 0))[:, 0]
        for row in range(queries):
            visible = keys - queries + row + 1 if params["sparse_mode"] == 3 else keys
            visible += {"mask off by one, more": 1, "mask off by one, fewer": -1}.get(bug, 0)
            rows[first + row] = sums[row, : max(visible, 0)]
    return rows


def _key_rows(case: GoldenCase, batch: int, bug: str) -> Array:
    params = case.params
    positions, size = np.arange(params["k_lens"][batch]), params["block_size"]
    if params["layout_key"] != "PA_BSND":
        return positions + (batch * params["k_seq"] if params["k_seq"] else sum(params["k_lens"][:batch]))
    if bug == "ignored block table":
        return positions + size * sum(math.ceil(length / size) for length in params["k_lens"][:batch])
    return case.inputs["block_table"].values()[batch, positions // size] * size + positions % size


def _kept(operand: Array, bug: str) -> Array:
    """Zero the terms that a bug leaves out of the sum over the last axis."""
    terms, operand = operand.shape[-1], operand.copy()
    if bug == "lost tail of the sum" and terms > 16:
        operand[..., terms // 16 * 16 :] = 0
    if bug == "lost K tile" and terms > 16:
        tile = terms // 16 // 2
        operand[..., 16 * tile : 16 * tile + 16] = 0
    return operand
