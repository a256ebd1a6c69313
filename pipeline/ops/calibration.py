"""An `auto` bound for an operator without an error model: its reference in float32 against the same in float64."""

import math
from collections.abc import Sequence

import numpy as np

from pipeline.dtypes import FLOAT32, FLOAT64, Array, DType, rounded
from pipeline.ops.outputs import finite, make_bound
from pipeline.records import Bound

_MARGIN = 8.0  # over the reference's own error, which is one draw from one order of operations
_LEAST = 8.0  # roundoffs, for a kernel that takes a few more steps than the reference
_LONGEST_SUM = 4096  # beyond this a kernel works in tiles, which is more accurate than one running sum
_CEILING = 2.0**-7  # a reference that loses more than this in float32 says nothing about a right kernel
_COARSER = {"float32": 0.0, "hf32": 2.0**-9, "float16": 2.0**-8}


def calibrate(
    exact: Array,
    working: Array | None,
    dtype: DType,
    *,
    inputs: Sequence[Array] = (),
    accumulator: str = "float32",
    roundings: float = 2.5,
) -> Bound:
    """The bound for an output of `dtype`.

    `exact` is the reference's result from float64 inputs, and `working` that from float32 inputs, if it has one.
    `inputs` are the values it was given. A kernel with an output narrower than float32 may round to that type on the
    way, by `roundings` times its roundoff in all.
    """
    if not dtype.inexact or not exact.size:
        return Bound()
    with np.errstate(all="ignore"):
        exact = np.asarray(exact, np.complex128 if exact.dtype.kind == "c" else np.float64)
        size = finite(np.abs(exact))
        error = np.zeros_like(size) if working is None else finite(np.abs(working - exact))
        unrounded = working is not None and not error.any() and not finite(rounded(exact, dtype) - exact).any()
        if unrounded and np.unique(exact.flat[:256]).size > 8:
            return Bound()  # the operator moves or selects data; a few values may be exact by luck
        roundoff = FLOAT32.roundoff
        if dtype.real is FLOAT64:
            error, roundoff = error * (FLOAT64.roundoff / roundoff), FLOAT64.roundoff
        floats = [array for array in inputs if array.dtype.kind in "fc" and array.size]
        scales = _scales(size, floats)
        scale = math.prod(scales)

        # An error that does not shrink with the value comes from cancellation, and follows the neighbours' size.
        level = _typical(error, size + scale)
        cancels = working is None or _typical(error, size) > max(4 * level, 2 * roundoff) or size.size < 64
        cancels |= any(array.size > size.size for array in floats)
        # The reference adds pairwise or in blocks. One running sum loses more, and the result may magnify that.
        terms, repeated = _longest_sum(floats, size.size)
        measured = min(max(_MARGIN, math.sqrt(terms)) * level, _CEILING)
        running = roundoff * (_LEAST + 2.5 * math.sqrt(terms) + repeated * terms / 2)
        relative = max(measured, running) + _COARSER[accumulator]
        absolute = relative if cancels else _LEAST * roundoff
        if dtype.roundoff > FLOAT32.roundoff:
            relative += roundings * min(dtype.roundoff, 2.0**-8)

        # A few elements may be ill-conditioned (a pole, a step). They get their own bound and loosen no other.
        ill = 2 * error > relative * size + absolute * scale
        if ill.any() and ill.mean() <= 0.02:
            return make_bound(np.where(ill, 4 * error, 0) + absolute * scale, relative=relative)
        return make_bound(absolute * scales[0], *scales[1:], relative=relative)


def _typical(error: Array, scale: Array) -> float:
    """The largest error relative to `scale`, leaving out the worst hundredth."""
    ratios = finite(error / scale).reshape(-1)
    return float(np.partition(ratios, rank := ratios.size - 1 - ratios.size // 100)[rank])


def _scales(size: Array, inputs: Sequence[Array]) -> list[Array]:
    """Factors whose product is the usual size of the values around each element."""
    if size.ndim > 1 and size.shape[-1] >= 8:
        rows = size.mean(axis=-1, keepdims=True)
        if rows.size < 8:
            return [rows]
        return [rows, finite(size / rows).mean(axis=tuple(range(size.ndim - 1)), keepdims=True)]
    kept = [length for length in size.shape if length > 1]
    for array in inputs:
        # One value per row of an input: a reduction, whose quiet rows are those of that input.
        if kept and [length for length in array.shape[:-1] if length > 1] == kept and array.shape[-1] > 1:
            rows = finite(np.abs(array).astype(np.float64)).mean(axis=-1).reshape(size.shape)
            if rows.any():
                return [rows * np.median((size / rows)[rows > 0])]
    return [size.mean(keepdims=True)]


def _longest_sum(inputs: Sequence[Array], outputs: int) -> tuple[int, bool]:
    """How many terms a sum in the operator may have, and whether they repeat, so that their errors do not cancel."""
    lengths = [max(array.size // outputs, *array.shape[-2:] * (array.ndim > 1), 1) for array in inputs]
    terms = min(max(lengths, default=1), _LONGEST_SUM)
    longest = [array for array, length in zip(inputs, lengths, strict=True) if length >= terms]
    return terms, any(np.unique(sample := array.flat[:64]).size <= sample.size // 8 for array in longest)
