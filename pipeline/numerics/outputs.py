"""Turn float64 results and error bounds into what a golden file stores."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.core.dtypes import BFLOAT16, FLOAT32, FLOAT64, Array, DType, round_to_odd
from pipeline.core.judges import Bound, Elementwise, Exact, Output
from pipeline.core.tensors import Tensor
from pipeline.core.tolerance import Tolerance
from pipeline.numerics.blocks import map_elements

CLOSE = 3.0  # how far a factored bound may lie above the per-element one
LOOSEST = 16.0  # and how far at its very worst element
_NO_BOUND = Bound()


def make_output(values: Array, dtype: DType, bound: Bound = _NO_BOUND, **details: Any) -> Output:
    """An output of `dtype` whose golden is `values`. `details` are further fields of `Output`."""
    judge = Elementwise(bound=bound) if dtype.inexact else Exact()
    return Output(dtype=dtype, shape=values.shape, judge=judge, expected=store_golden(values, dtype), **details)


def store_golden(values: Array, dtype: DType) -> Tensor:
    """Integers exactly. Floats as float32, unless the output is wider or a finite value would overflow it."""
    if not dtype.inexact:
        return Tensor.from_values(values, dtype)
    if dtype.real is not FLOAT64 and values.dtype == (np.complex64 if dtype.part else np.float32):
        return Tensor.from_array(values)
    wide = np.asarray(values, np.complex128 if dtype.part else np.float64, order="C")
    if dtype.real is FLOAT64:
        return Tensor.from_array(wide)
    parts = wide.reshape(-1).view(np.float64)
    overflows = []

    def narrowed(block: Array) -> Array:
        if not np.abs(block).max() <= FLOAT32.max:
            overflows.append(bool((np.abs(block[np.isfinite(block)]) > FLOAT32.max).any()))
        # Rounding to odd lets `compare` round once more, to a narrower output, without rounding twice.
        return block if dtype.real is FLOAT32 else round_to_odd(block)

    narrow = map_elements(narrowed, parts, np.float32)
    if any(overflows):
        return Tensor.from_array(wide)
    if dtype.part:
        return Tensor.from_bits(narrow.view(np.complex64).reshape(wide.shape), "complex64")
    return Tensor.from_bits(narrow.reshape(wide.shape), FLOAT32)


def make_bound(*factors: Array, relative: float = 0.0) -> Bound:
    """`relative * |expected| + product of factors`. Each factor has the output's rank and broadcasts to its shape."""
    return Bound(relative=float(relative), factors=tuple(map(store_factor, factors)))


def finite(values: Array) -> Array:
    """Zero for NaN and infinities. They only arise where the golden is not finite either, and has no tolerance."""
    return np.where(np.isfinite(values), values, 0)


def fixed(rtol: float, atol: float, **options: float) -> Tolerance:
    """A vendor test's own tolerance."""
    return Tolerance("isclose", {"rtol": rtol, "atol": atol, **options})


def store_factor(factor: Array, convert: Callable[[Array], Array] = np.asarray) -> Tensor:
    """As bfloat16, rounded up; as float64 where that lacks the range. `convert` is applied first, piece by piece."""
    out_of_range = []

    def rounded_up(block: Array) -> Array:
        block = convert(block)
        if not 2.0**-126 <= block.min() <= block.max() <= 2.0**127:
            block = finite(block)
            out_of_range.append(bool(((block > 2.0**127) | ((block > 0) & (block < 2.0**-126))).any()))
        return ((block * (1 + 2.0**-22)).astype(np.float32).view(np.uint32) + np.uint32(0xFFFF)) >> np.uint32(16)

    factor = np.asarray(factor, np.float64)
    bits = map_elements(rounded_up, factor, np.uint16)
    return Tensor.from_array(finite(convert(factor))) if any(out_of_range) else Tensor.from_bits(bits, BFLOAT16)
