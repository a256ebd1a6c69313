"""An `auto` bound for an operator without an error model: its reference in float32 against the same in float64."""

import math
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from pipeline.core.dtypes import FLOAT32, FLOAT64, Array, DType, rounded
from pipeline.core.judges import Bound
from pipeline.core.tensors import Slot, Tensor
from pipeline.numerics.outputs import finite, make_bound

_MARGIN = 8.0  # over the reference's own error, which is one draw from one order of operations
_LEAST = 8.0  # roundoffs, for a kernel that takes a few more steps than the reference
_LONGEST_GUESS = 4096  # terms, of a sum that only an axis's length suggests
_LONGEST_RUN = 2**17  # terms; a kernel splits any longer sum into tiles, which is more accurate
_CEILING = 2.0**-7  # a reference that loses more than this in float32 says nothing about a right kernel
_COARSER = {"float32": 0.0, "hf32": 2.0**-9, "float16": 2.0**-8}


def calibrate(
    exact: Array,
    working: Array | None,
    dtype: DType,
    *,
    inputs: Sequence[Array] = (),
    nudged: Array | None = None,
    accumulator: str = "float32",
    roundings: float = 2.5,
) -> Bound:
    """The bound for an output of `dtype`.

    `exact` is the reference's result from float64 inputs, `working` that from float32 inputs, and `nudged` that from
    `nudge(inputs)`, if it has them. `inputs` are the values it was given. A kernel with an output narrower than float32
    may round to that type on the way, by `roundings` times its roundoff in all.
    """
    if not dtype.inexact or not exact.size or is_cast(exact, dtype, inputs):
        return Bound()
    with np.errstate(all="ignore"):
        given, exact = exact.dtype, exact.astype(np.result_type(exact, np.float32), copy=False)
        error = None if working is None else finite(np.abs(working - exact))
        if error is not None and not error.any():
            # The operator rounds nothing, as when it moves data. Or the reference picks a precision of its own, with
            # `.float()` or `.double()`, and its two results tell nothing.
            narrowed = given.kind in "fc" and np.finfo(given).bits < 64
            unrounded = not finite(rounded(exact, dtype) - exact).any()
            varied = np.unique(exact.flat[:256]).size > 8  # a few values may be exact by luck
            if unrounded and (given.itemsize > 2 and only_moves(exact, inputs) if narrowed else varied):
                return Bound()
            error = None
        roundoff = (FLOAT64 if dtype.real is FLOAT64 else FLOAT32).roundoff
        finer = roundoff / FLOAT32.roundoff
        floats = [array for array in inputs if array.dtype.kind in "fc" and array.size]
        size = finite(np.abs(exact))
        scales = usual_sizes(size, floats)

        level, cancels = 0.0, True
        if error is not None:
            error *= finer
            level = _typical(error, size + math.prod(scales))
            # An error that does not shrink with the value comes from cancellation, and follows the neighbours' size.
            cancels = _typical(error, size) > max(4 * level, 2 * roundoff) or size.size < 64
        # The reference adds pairwise, in blocks or in float64. A running sum loses more; the result may magnify that.
        terms, certain, repeated = _longest_sum(floats, exact)
        cancels |= certain
        drift = max((_drift(array, terms) for array in repeated), default=0.0)
        steps = min(terms, _LONGEST_GUESS)
        measured = min(max(_MARGIN, math.sqrt(steps)) * max(level - drift * finer, 0), _CEILING)
        scans = all(array.size <= size.size for array in floats)  # then the worst of all the partial sums counts
        running = roundoff * (_LEAST + 2.5 * math.sqrt(terms if scans else steps) + bool(repeated) * steps / 2)
        relative = max(measured, running, min(2 * drift * finer, _CEILING)) + _COARSER[accumulator]
        beside_one = _lost_beside_one(exact, floats, scales[0], roundoff)
        scales[0] = scales[0] * (relative if cancels else _LEAST * roundoff) + beside_one
        if dtype.roundoff > FLOAT32.roundoff:
            relative += roundings * min(dtype.roundoff, 2.0**-8)

        if nudged is not None and nudged.shape == exact.shape and repeated:
            magnified = _magnified(finite(np.abs(nudged - exact)), size, drift)
            scales = [math.prod(scales) + magnified * finer] if magnified.any() else scales
        if error is not None:
            # A few elements may be ill-conditioned (a pole, a step). They get their own bound and loosen no other.
            ill = error > (size * relative + math.prod(scales)) / 2
            if ill.any() and ill.mean() <= 0.02:
                return make_bound(np.where(ill, 4 * error, 0) + math.prod(scales), relative=relative)
        return make_bound(*scales, relative=relative)


def is_cast(result: Array, dtype: DType, inputs: Sequence[Array]) -> bool:
    """Whether the result is a wider input, as it is or rounded to `dtype`. A kernel then has nothing else to round."""
    for array in inputs:
        if array.shape == result.shape and array.dtype.kind == result.dtype.kind == "f":
            given, ours = (each.flat[:: result.size // 4096 | 1] for each in (array, result))
            narrowed = rounded(given, dtype)
            if np.unique(given[narrowed != given]).size > 8 and any(
                np.array_equal(ours, each, equal_nan=True) for each in (given, narrowed)
            ):
                return True
    return False


def only_moves(values: Array, inputs: Sequence[Array]) -> bool:
    """Whether the values are all copies of input values or zero, as far as a sample shows."""
    sample = values.flat[:: max(values.size // 256, 1)]
    rest = sample[np.isfinite(sample) & (sample != 0)]
    telling = np.unique(rest).size > 8  # a few values, such as a range's ends, may be there by chance
    for array in inputs:
        if rest.size and array.dtype.kind in "fc" and array.size:
            ordered = np.sort(array, axis=None)
            rest = rest[ordered.take(np.searchsorted(ordered, rest), mode="clip") != rest]
    return telling and not rest.size


def nudge(inputs: Mapping[str, Slot]) -> dict[str, Slot] | None:
    """The inputs, with an ULP added or taken here and there in float32 ones that repeat; None if there are none."""
    nudged = dict(inputs)
    for name, slot in inputs.items():
        if isinstance(slot, Tensor) and slot.dtype is FLOAT32 and not slot.view and _repeats(slot.values()):
            bits = slot.bits().copy()
            bits.reshape(-1).view(np.uint32)[::3] ^= np.uint32(1)
            nudged[name] = Tensor.from_bits(bits, FLOAT32)
    return nudged if any(nudged[name] is not inputs[name] for name in inputs) else None


def usual_sizes(size: Array, inputs: Sequence[Array]) -> list[Array]:
    """Factors whose product is the usual size of the values around each element. The first is that of its row."""
    if size.ndim > 1 and size.shape[-1] >= 8:
        rows = size.mean(axis=-1, keepdims=True, dtype=np.float64)
        if rows.size < 8:
            return [rows]
        weights = finite(1 / rows).reshape(-1) / rows.size
        columns = np.einsum("i,ij->j", weights, size.reshape(rows.size, -1))
        return [rows, columns.reshape((1,) * (size.ndim - 1) + (-1,))]
    # Short rows and single values are too few to average. Their quiet rows are those of an input, as in a reduction.
    shorts = [size, size.mean(axis=-1, keepdims=True)] if size.ndim > 1 and size.shape[-1] > 1 else [size]
    for own, array in product(shorts, inputs):
        kept = [length for length in own.shape if length > 1]
        if kept and [length for length in array.shape[:-1] if length > 1] == kept and array.shape[-1] > 1:
            rows = finite(np.abs(array)).mean(axis=-1, dtype=np.float64).reshape(own.shape)
            if rows.any():
                return [np.maximum(rows * np.median((own / rows)[rows > 0]), 0 if own is size else own)]
    return [size.mean(keepdims=True, dtype=np.float64)]


def _typical(error: Array, scale: Array) -> float:
    """The largest error relative to `scale`, leaving out the worst hundredth."""
    ratios = finite(error / scale).reshape(-1)
    ratios.partition(rank := ratios.size - 1 - ratios.size // 100)
    return float(ratios[rank])


def _longest_sum(inputs: Sequence[Array], exact: Array) -> tuple[int, bool, list[Array]]:
    """How many terms a sum in the operator may have, whether there surely is one, and the inputs whose terms repeat."""
    certain = [max(array.size // exact.size, _scan_length(array, exact)) for array in inputs]
    guessed = [min(max(array.shape[-2:], default=1), _LONGEST_GUESS) for array in inputs]
    terms = max([*certain, *guessed, 1])
    longest = [array for array, *lengths in zip(inputs, certain, guessed, strict=True) if max(lengths) >= terms]
    sums = any(array.size > exact.size for array in inputs) or max(certain, default=1) > 1
    return terms if terms <= _LONGEST_RUN else _LONGEST_GUESS, sums, list(filter(_repeats, longest))


def _scan_length(array: Array, exact: Array) -> int:
    """The length of the axis along which the result is a running sum of this input, in either direction; else 0."""
    for axis, length in enumerate(array.shape if array.shape == exact.shape else ()):
        line = tuple(slice(64) if other == axis else 0 for other in range(array.ndim))
        terms, steps = finite(np.abs(array[line])), finite(np.abs(np.diff(exact[line])))
        if steps.any() and any(np.allclose(steps, each, 0, terms.max() / 64) for each in (terms[1:], terms[:-1])):
            return int(length)
    return 0


def _repeats(array: Array) -> bool:
    """The rounding errors of a sum of such values do not cancel."""
    return bool(np.unique(sample := array.flat[:64]).size <= sample.size // 8 > 0)


def _drift(array: Array, terms: int) -> float:
    """The share that one running float32 sum of so many of these values loses."""
    values = np.abs(array.flat[:terms]).astype(np.float32)
    return float(finite(np.abs(np.cumsum(values) / np.cumsum(values, dtype=np.float64) - 1)).max())


def _magnified(moved: Array, size: Array, drift: float) -> Array:
    """By row, what the result makes of a sum that is a little off, as a normalisation of equal values does."""
    axis = -1 if size.ndim > 1 else None
    moved, size = moved.max(axis, keepdims=True), size.max(axis, keepdims=True)
    steep = (moved > _LEAST * FLOAT32.roundoff * size) & (moved < _CEILING / _LEAST)  # any more is a step
    return np.where(steep, np.minimum(moved * (_LEAST + 2 * drift / FLOAT32.roundoff), _CEILING), 0)


def _lost_beside_one(exact: Array, inputs: Sequence[Array], rows: Array, roundoff: float) -> Array | float:
    """Kernels get tanh, expm1, log1p and the like, which are x near zero, by adding or subtracting 1."""
    if len(inputs) != 1 or inputs[0].shape != exact.shape:
        return 0.0
    x, y = (array.flat[:: exact.size // 4096 | 1] for array in (inputs[0], exact))
    small = np.abs(x) < 0.25
    x, gap = np.abs(x[small]), np.abs(y[small] - x[small])
    return np.minimum(4 * roundoff, rows * 2.0**-9) if gap.any() and (gap <= x * (x + 2.0**-22)).all() else 0.0
