"""Operations that add many terms: sums, scans, products of matrices, transforms."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.core.dtypes import FLOAT16, FLOAT32, Array
from pipeline.core.judges import SIGMAS
from pipeline.numerics.sum_error import HF32_ERROR, sums_are_exact
from pipeline.numerics.trace.error import (
    NEGLIGIBLE,
    SHARE,
    Error,
    Source,
    Value,
    Variance,
    combined,
    expanded,
    is_array,
    is_zero,
    mixed,
    plus,
    repeats,
    sample,
    shared,
    squared,
    tamed,
)
from pipeline.numerics.trace.tracer import Call
from pipeline.numerics.trace.widths import fits

LONGEST_RUN = 2**17  # terms; a kernel splits a longer sum into tiles, which is more accurate
TILE = 4096
FEW_TAPS = 9  # of a convolution, or factors of a product, that a kernel may take one operation at a time
LONGEST_DFT = 4096  # points of an axis that a kernel may transform by one matrix
# Roundoffs of the sum that each addition may lose, always to the same side.
TRUNCATING = 1 / 8  # in a matrix unit
REPEATING = 1 / 2  # where the terms are equal


def _cannot_round(call: Call, factors: Sequence[Value], count: float) -> bool:
    """As with ones or small whole numbers."""
    arrays = [value.data for value in factors]
    if len(arrays) > 2 or not all(v.error.exact and v.data.size and v.data.dtype.kind != "c" for v in factors):
        return False
    if any((sample(data) * 2.0**8 % 1).any() for data in arrays):
        return False
    formats = call.tracer.formats
    accumulator = "hf32" if formats.hf32 else formats.accumulator.name
    return sums_are_exact(arrays[0], arrays[1] if arrays[1:] else np.ones(1), int(count), accumulator)


def _accumulation(call: Call, result: Array, count: Variance, drift: Variance) -> tuple[Error, Error]:
    """Relative variances, of the terms and of the sum alike: from roundings of either sign, and from one-sided ones."""
    roundoff = call.tracer.formats.accumulator.roundoff
    if np.max(count) > LONGEST_RUN:
        count = np.minimum(count, TILE + count / TILE)
    wander = Error(SHARE * roundoff**2 * count, 0.0, {call.tracer.source(call.name, result.size): 1.0})
    one_sided = (drift * roundoff * count / SIGMAS) ** 2
    return wander, Error() if is_zero(one_sided) else Error(
        one_sided, 0.0, {Source(call.name, call.tracer.line, 0): 1.0}
    )


def _signed_sigma(value: Value, variance: Array) -> Array:
    """The errors if all were one relative error, as they are for equal terms or for terms with a common factor."""
    sigma, data = np.sqrt(variance), value.data
    return np.asarray(sigma * np.exp(1j * np.angle(data)) if data.dtype.kind == "c" else np.copysign(sigma, data))


def _common(call: Call, value: Value) -> float:
    """The share of the variance that does not average out in a sum."""
    return 1.0 if repeats(value.data) else shared(value.error, value.data.size, call.tracer.calls)


def _one_rounding(call: Call, result: Array, *, matrix: bool = False) -> list[Error]:
    """The terms of a row may lie so close that they all round one way, and a sample of the whole may not show it."""
    narrow = call.tracer.narrow(call.coarse, matrix=matrix)
    if narrow is None or all(value.error.exact for value in call.terms) or result.dtype.kind not in "fc":
        return []
    return [Error(SHARE / 2 * narrow.roundoff**2, 0.0, {call.tracer.source(call.name, result.size): 1.0})]


def total(call: Call, results: list[Array]) -> list[Error]:
    """Any operation that adds its terms with weights of 1, or that takes their mean."""
    terms, result = call.round_terms(), results[0]
    mean = call.options.get("mean", False)
    if not result.size or not any(value.data.size for value in terms):
        return [Error()]
    count = terms[0].data.size / result.size if call.options.get("reduces") else call.on(_ones(terms))[0].real
    weight = 1 / count if mean else 1.0
    rounds = result.dtype.kind in "fc" and not all(_cannot_round(call, [value], np.max(count)) for value in terms)
    parts, equal = _one_rounding(call, result), bool(repeats(terms[-1].data))
    if rounds:
        squares = call.on([squared(value.data) for value in terms])[0].real * weight
        # By Cauchy and Schwarz, the two sides meet only for terms that the accumulator cannot tell apart.
        apart = np.minimum(4 * count * call.tracer.formats.accumulator.roundoff, 0.03) ** 2 + 1e-13
        equal = equal or squared(result) >= (1 - apart) * count * squares
        wander, drift = _accumulation(call, result, np.maximum(count - 1, 0), REPEATING * equal if np.any(equal) else 0)
        parts += [wander.sized(wander.relative, tamed(wander.relative * squares)), drift]
    if not all(value.error.exact for value in terms):
        variances = [value.full_variance() for value in terms]
        variance = call.on(variances)[0].real * weight
        if np.any(common := np.maximum(equal, max(_common(call, value) for value in terms))):
            together = call.on([_signed_sigma(*pair) for pair in zip(terms, variances, strict=True)])[0]
            variance = np.fmax(variance, common * squared(together))
        parts.append(Error(0.0, variance, mixed([value.error for value in terms], [1.0] * len(terms))))
    error = call.computed(result, parts, 2 * rounds + 4 * mean, inner=mean)
    positive = result.dtype.kind == "f" and all(value.data.min(initial=0) >= 0 for value in terms)
    return [replace(error, role="mass" if positive else "sum")]


def _ones(terms: Sequence[Value]) -> list[Array]:
    return [np.ones(value.data.shape) for value in terms]


def product(call: Call, results: list[Array]) -> list[Error]:
    """Of all the terms along an axis. Each may be the one that is zero, so each is moved away from it."""
    (value,), result = call.round_terms(), results[0]
    count = value.data.size / max(result.size, 1) if call.options.get("reduces") else max(value.data.shape, default=1)
    parts = []
    if not value.error.exact:
        size, variance = np.abs(value.data).astype(np.float64), value.variance()
        apart = call.on([np.asarray(size * size + variance)])[0] - squared(result)
        together = (call.on([np.asarray(size + np.sqrt(variance))])[0] - np.abs(result)) ** 2
        parts = [
            Error(0.0, tamed(together if repeats(size) or not call.coarse else apart.clip(0)), value.error.sources)
        ]
    if result.dtype.kind in "fc":
        parts += _accumulation(call, result, count, 1.0 * bool(repeats(value.data)))
    return [call.computed(result, parts, inner=min(count, FEW_TAPS) - 1)]


def contract(call: Call, results: list[Array]) -> list[Error]:
    """Any operation that is linear in each of its operands: matmul, convolution, einsum."""
    terms, result = call.round_terms(matrix=True), results[0]
    if not result.size or not all(value.data.size for value in terms):
        return [Error()]
    count = call.options["count"](result) * (2 if result.dtype.kind == "c" else 1)
    own: list[Error] = []
    if result.dtype.kind in "fc" and not _cannot_round(call, terms, count):
        drift = TRUNCATING if call.tracer.formats.accumulator is FLOAT32 else 0.0
        own += _accumulation(call, result, count, REPEATING if all(repeats(v.data) for v in terms) else drift)
        if call.tracer.formats.hf32 and not all(v.error.exact and fits(v.data, FLOAT16) for v in terms):
            own.append(Error((HF32_ERROR / 4) ** 2, 0.0, {Source("hf32", call.tracer.line, 0): 1.0}))
    if (narrow := call.tracer.narrow(call.coarse)) and call.name.startswith(("conv", "corr")) and count <= FEW_TAPS:
        own.append(
            Error(SHARE * narrow.roundoff**2 * count / 2, 0.0, {call.tracer.source(call.name, result.size): 1.0})
        )
    # A relative error that is the same for all terms may be charged to any operand: one run then serves them all.
    simple = [value.error.uniform and value.error.absolute < NEGLIGIBLE for value in terms]
    first = simple.index(False) if False in simple else 0
    others_errors = [
        Error(v.error.relative, 0.0, v.error.sources) for at, v in enumerate(terms) if simple[at] and at != first
    ]
    squares = [squared(value.data) for value in terms]
    parts = [*own, *_one_rounding(call, result, matrix=True)]
    for place, (data, error) in enumerate(terms):
        if place == first:
            error = combined(data, [error, *others_errors, *own])
        if error.exact or (simple[place] and place != first):
            continue
        others = [*squares[:place], *squares[place + 1 :]]
        variance = tamed(np.asarray(plus(error.relative * squares[place], error.absolute)), data)
        apart = call.on([*others[:place], variance, *others[place:]])[0].real
        sources = error.sources
        if not simple[place] and _is_peaked(variance):  # a row of the result then has one error, that of its main term
            rows = result.size // (result.shape or (1,))[-1]
            sources = {call.tracer.again(each, min(each.size, rows)): share for each, share in sources.items()}
        parts.append(Error(0.0, apart, sources))
    for value in terms:
        if not value.error.exact:
            parts.append(Error(_common(call, value) * _usual_relative(value), 0.0, value.error.sources))
    error = call.computed(result, parts, roundings=2 * bool(parts), inner=len(terms) - 2, underflows=False)
    narrow = call.tracer.narrow(call.coarse, matrix=True)
    if narrow and own and all(value.error.exact for value in terms):
        error = replace(error, prescaled=1 + 1.5 * SHARE * narrow.roundoff**2 / sum(each.relative for each in own))
    return [error]


def _is_peaked(variance: Array) -> bool:
    few = sample(variance)
    return bool(few.max() > 0.9 * few.sum())


def _usual_relative(value: Value) -> float:
    data, error = value
    relative, absolute = (sample(v, data.shape) if is_array(v) else v for v in (error.relative, error.absolute))
    ratios = np.sort(relative + absolute / (squares := squared(sample(data))))[: np.count_nonzero(squares > 0)]
    return min(float(ratios[len(ratios) // 2]), 1.0) if len(ratios) else 0.0


def transform(call: Call, results: list[Array]) -> list[Error]:
    """A Fourier transform spreads the error of every point evenly over all the bins."""
    (value,), result = call.round_terms(), results[0]
    if not result.size:
        return [Error()]
    axes = tuple(call.options["axes"])
    lengths = [max(value.data.shape[axis], result.shape[axis]) for axis in axes]
    power = squared(result).mean(axes, keepdims=True)
    parts = []
    if not value.error.exact:
        share = value.full_variance().sum(axes, keepdims=True) / tamed(squared(value.data)).sum(axes, keepdims=True)
        parts.append(Error(tamed(share), tamed(2 * share * power), value.error.sources))
    count = sum(min(length, LONGEST_DFT) + 16 * math.log2(length) for length in lengths)
    for part in _accumulation(call, result, count, 0.0)[:1]:
        parts.append(part.sized(part.relative, tamed(part.relative * power)))
    return [call.computed(result, parts, inner=math.log2(math.prod(lengths)))]


def weighted(call: Call, results: list[Array]) -> list[Error]:
    """A mean with weights that are not negative, as in pooling and interpolation."""
    (value,), result = call.round_terms(), results[0]
    count = max(call.options.get("count", 0), value.data.size / max(result.size, 1), 16)
    rate = _accumulation(call, result, count, 0.0)[0]
    if (narrow := call.tracer.narrow(call.coarse)) and "count" in call.options:  # the weights are rounded too
        rate = rate.sized(rate.relative + 2 * SHARE * narrow.roundoff**2, 0.0)
    variance = expanded(value.variance() + rate.relative * squared(value.data), value.data.shape)
    if narrow and "count" in call.options:  # a tiny weight may be what is left of 1 less a rounded one
        plane = tamed(squared(value.data)).mean(tuple(range(2, value.data.ndim)), keepdims=True)
        variance = variance + SHARE / 4 * narrow.roundoff**2 * plane
    spread = call.on([np.sqrt(tamed(variance))])[0]
    sources = mixed([value.error, rate], [1.0, 1e-3])
    return [call.computed(result, [Error(0.0, squared(spread), sources)] if is_array(spread) else [rate])]
