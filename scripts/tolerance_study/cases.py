"""Random cases of the five operators, over scales, kinds of data and lengths of reduction."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from pipeline.core.records import GoldenCase
from pipeline.core.tensors import Tensor
from pipeline.ops.inputs import Constant, Fill, Input, Normal, Uniform
from pipeline.ops.registry import Registry
from pipeline.sources.case import Case
from pipeline.stages.generate.golden import as_record, compute

OPERATORS = ("cgemv_batched", "fft_c2c", "cast_matmul", "grouped_matmul_add", "lightning_indexer")
DATA = ("signed", "positive", "constant", "quiet rows", "signed", "positive", "constant", "outliers")


@dataclass(frozen=True)
class Trial:
    case: GoldenCase
    data: str
    scale: float

    def __str__(self) -> str:
        case = self.case
        params = " ".join(f"{name}={value}" for name, value in case.params.items() if value)
        return f"{case.id}, {self.data} x {self.scale:.2g}, {case.accumulator}: {case.op} {params}"


def make_trial(seed: int, number: int, longest: int) -> Trial:
    rng = np.random.default_rng([seed, number])
    op, data = OPERATORS[number % len(OPERATORS)], _pick(rng, *DATA)
    accumulator = _pick(rng, *["float32"] * 10, "float16", "hf32")
    # A quarter of the lengths are powers of two, the longest among them.
    terms = 2 ** int(rng.integers(longest.bit_length())) if rng.random() < 0.25 else _length(rng, longest)
    params, terms = _PARAMS[op](rng, terms)
    operator = Registry().build(op, params)

    outputs = {params.get("out_dtype"), params.get("dtype") if op != "grouped_matmul_add" else None, accumulator}
    largest = 1e3
    if outputs & {"float16", "complex32"}:  # the results must stay finite
        largest = min(largest, math.sqrt(2e3 / terms) / (30 if data == "outliers" else 1))
    if data == "outliers":
        largest = min(largest, 1e2)
    scale = math.exp(rng.uniform(math.log(1e-3), math.log(max(largest, 2e-3))))
    if params.get("matmul_dtype") == "int8":
        scale = 40.0
    scales = {"y": scale**2, "weights": 1.0}  # y is added to the products, and weights multiply them
    fills = {
        name: _fill(rng, data, scales.get(name, scale), slot)
        for name, slot in operator.inputs().items()
        if isinstance(slot, Input) and slot.dtype.inexact
    }
    case = Case(
        id=f"trial{number}", op=op, operator=operator, origin="", seed=seed, fills=fills, accumulator=accumulator
    )
    golden = compute(case)
    assert golden.error is None, golden.error
    if data in ("quiet rows", "outliers"):
        inputs = golden.inputs | {name: _uneven(rng, golden.inputs[name], data) for name in fills}
        golden = as_record(case, inputs, operator.golden(inputs, accumulator))
    return Trial(golden, data, scale)


def _fill(rng: Generator, data: str, scale: float, slot: Input) -> Fill:
    if data == "constant":
        real, imaginary = scale * rng.uniform(0.5, 1.5, 2)
        return Constant(complex(real, imaginary) if slot.dtype.part else real)
    return Uniform(0, scale) if data == "positive" else Normal(0, scale)


def _uneven(rng: Generator, tensor: Tensor, data: str) -> Tensor:
    if data == "outliers":
        factors = np.where(rng.random(tensor.shape) < 1e-3, 100.0, 1.0)
    else:
        factors = 10 ** rng.uniform(-3, 0, (*tensor.shape[:-1], 1))
    return Tensor.from_values(tensor.values() * factors, tensor.dtype)


def _pick(rng: Generator, *choices: Any) -> Any:
    return choices[rng.integers(len(choices))]


def _length(rng: Generator, longest: float) -> int:
    return round(math.exp(rng.uniform(0, math.log(max(longest, 1)))))


def _sides(rng: Generator, terms: int) -> tuple[int, int]:
    """An output as large as the simulated kernels can afford; now and then large enough for a factored bound."""
    if terms <= 1024 and rng.random() < 0.15:
        return int(rng.integers(65, 72)), int(rng.integers(65, 72))
    most = min(40, math.isqrt(2**20 // terms))
    return int(rng.integers(1, most + 1)), int(rng.integers(most // 2, most + 1))


def _gemv(rng: Generator, terms: int) -> tuple[dict[str, Any], int]:
    rows, trans = int(rng.integers(1, min(40, 2**17 // terms) + 1)), _pick(rng, "N", "T", "C")
    m, n = (rows, terms) if trans == "N" else (terms, rows)
    alpha, beta = _pick(rng, (1, 0), (1, 0), (0.7 - 0.4j, 0), (-0.3 + 1.1j, 0.6 + 0.5j))
    dtype = _pick(rng, "complex64", "complex32")
    return {
        "batch": int(rng.integers(1, 4)),
        "m": m,
        "n": n,
        "trans": trans,
        "alpha": alpha,
        "beta": beta,
        "dtype": dtype,
    }, 2 * terms


def _fft(rng: Generator, points: int) -> tuple[dict[str, Any], int]:
    lengths = []
    for axes_left in range(_pick(rng, 1, 1, 2, 3), 0, -1):
        length = points if axes_left == 1 else _length(rng, points)
        if rng.random() < 0.5:
            length = 2 ** round(math.log2(length))
        while Registry().build("fft_c2c", {"shape": [1, length]}).unsupported("a2"):
            length -= 1
        lengths.append(length)
        points = max(1, points // length)
    points = math.prod(lengths)
    batch = int(rng.integers(1, max(1, min(4, 4096 // points)) + 1))
    return {"shape": [batch, *lengths], "forward": _pick(rng, True, False)}, points**2


def _matmul(rng: Generator, terms: int) -> tuple[dict[str, Any], int]:
    a, b, matmul, out = _pick(
        rng,
        ("float16", "float32", "float16", "float16"),
        ("float32", "float32", "float16", "float32"),
        ("float32", "bfloat16", "bfloat16", "bfloat16"),
        ("float16", "float32", "bfloat16", "float32"),
        ("float16", "float16", "float32", "float32"),
        ("float32", "float32", "float32", "float32"),
        ("int8", "float32", "float16", "float32"),
        ("float16", "int8", "int8", "int32"),
    )
    m, n = _sides(rng, terms)
    dtypes = {"a_dtype": a, "b_dtype": b, "matmul_dtype": matmul, "out_dtype": out}
    transposes = {"a_trans": _pick(rng, False, True), "b_trans": _pick(rng, False, True)}
    return dict(m=m, k=terms, n=n, **dtypes, **transposes), terms * (128**2 if a == "int8" else 1)


def _grouped(rng: Generator, terms: int) -> tuple[dict[str, Any], int]:
    sizes = [terms, *(_pick(rng, 0, _length(rng, terms), _length(rng, 32)) for _ in range(rng.integers(1, 4)))]
    m, n = _sides(rng, sum(sizes))
    sizes, k = rng.permutation(sizes).tolist(), sum(sizes) + _pick(rng, 0, 5)
    kinds = {"group_list_type": _pick(rng, 0, 1), "dtype": _pick(rng, "float16", "bfloat16")}
    return dict(m=m, n=n, group_sizes=sizes, k=k, **kinds), max(sizes)


def _indexer(rng: Generator, terms: int) -> tuple[dict[str, Any], int]:
    head_dim = _pick(rng, 128, 128, terms)
    heads = min(_pick(rng, 1, 8, 16, 64), max(1, 2**13 // head_dim))
    keys = max(8, 2**19 // (heads * max(head_dim, 128)))
    batches, query = int(rng.integers(1, 3)), _pick(rng, "BSND", "TND")
    key = _pick(rng, query, "PA_BSND")
    return {
        "q_lens": rng.integers(1, 4, batches).tolist(),
        "k_lens": [int(rng.integers(keys // 4, keys + 1)), _length(rng, keys)][:batches],
        "heads": heads,
        "head_dim": head_dim,
        "dtype": _pick(rng, "float16", "bfloat16"),
        "layout_query": query,
        "layout_key": key,
        "block_size": 16,
        "sparse_count": _length(rng, keys),
        "sparse_mode": _pick(rng, 0, 3),
        "return_value": key != "PA_BSND" and rng.random() < 0.7,
    }, head_dim * heads


# Each gives the params, and about how many times a product of two inputs the result can be.
_PARAMS: dict[str, Callable[[Generator, int], tuple[dict[str, Any], int]]] = dict(
    zip(OPERATORS, (_gemv, _fft, _matmul, _grouped, _indexer), strict=True)
)
