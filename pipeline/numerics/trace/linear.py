"""Sums with weights: products of matrices, convolutions, Fourier transforms, pooling."""

import math

import numpy as np

from pipeline.core.dtypes import FLOAT16, FLOAT32, Array
from pipeline.numerics.sum_error import HF32_ERROR
from pipeline.numerics.trace.call import Call
from pipeline.numerics.trace.error import (
    NEGLIGIBLE,
    SHARE,
    Error,
    Source,
    Value,
    combined,
    expanded,
    is_array,
    mixed,
    plus,
    repeats,
    sample,
    squared,
    tamed,
)
from pipeline.numerics.trace.sums import (
    FEW_TAPS,
    REPEATING,
    TRUNCATING,
    accumulation,
    cannot_round,
    common_share,
    one_rounding,
    underflow,
)
from pipeline.numerics.trace.widths import fits

LONGEST_DFT = 4096  # points of an axis that a kernel may transform by one matrix
REGROUPED = 1 / 4  # of what rounding both operands costs; the rounding of the product itself allows for the rest


def contract(call: Call, results: list[Array]) -> list[Error]:
    """Any operation that is linear in each of its operands: matmul, convolution, einsum."""
    call.operands = [_regrouped(call, value) for value in call.operands]
    terms, result = call.round_terms(matrix=True), results[0]
    if not result.size or not all(value.data.size for value in terms):
        return [Error()]
    count = call.options["count"](result) * (2 if result.dtype.kind == "c" else 1)
    own: list[Error] = []
    carried = 0.0
    if result.dtype.kind in "fc" and not cannot_round(call, terms, count):
        drift = TRUNCATING if call.tracer.formats.accumulator is FLOAT32 else 0.0
        own += accumulation(call, result, count, REPEATING if all(repeats(v.data) for v in terms) else drift)
        carried = 4 * sum(each.relative for each in own)  # it is there at full size from the first addition on
        if call.tracer.formats.hf32 and not all(v.error.exact and fits(v.data, FLOAT16) for v in terms):
            own.append(Error((HF32_ERROR / 4) ** 2, 0.0, {Source("hf32", call.tracer.line, 0): 1.0}))
        own += _rounded_terms(call, result, count)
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
    parts = [*own, *one_rounding(call, result, matrix=True), *(underflow(call, result, count) if own else ())]
    for place, (data, error) in enumerate(terms):
        if simple[place] and not error.exact:  # what the terms have in common reaches the sum whole
            parts.append(Error(common_share(call, terms[place]) * error.relative, 0.0, error.sources))
        if place == first:
            error = combined(data, [error, *others_errors, *own])
        if error.exact or (simple[place] and place != first):
            continue
        others = [*squares[:place], *squares[place + 1 :]]
        variance = tamed(np.asarray(plus(error.relative * squares[place], error.absolute)), data)
        apart = call.on([*others[:place], variance, *others[place:]])[0].real
        sources = error.sources
        if not simple[place] and (common := common_share(call, terms[place])):
            parts.append(Error(common * _usual_relative(variance, squares[place]), 0.0, sources))
        if not simple[place] and _is_peaked(variance):  # a row of the result then has one error, that of its main term
            rows = result.size // (result.shape or (1,))[-1]
            sources = {call.tracer.again(each, min(each.size, rows)): share for each, share in sources.items()}
        parts.append(Error(0.0, apart, sources))
    error = call.computed(result, parts, roundings=2 * bool(parts), underflows=False)
    narrow = call.tracer.narrow(call.coarse, matrix=True)
    if narrow and own and all(value.error.exact for value in terms):
        error = error._replace(prescaled=1 + 1.5 * SHARE * narrow.roundoff**2 / sum(each.relative for each in own))
    return [error._replace(carried=carried)]


def _rounded_terms(call: Call, result: Array, count: float) -> list[Error]:
    """Three operands are multiplied two at a time. Dot products that share no operand may be `(a * b).sum(-1)`."""
    dots = count > 1 and all(value.data.size == count * result.size for value in call.terms)
    roundings = len(call.terms) - 2 + (dots and bool(call.tracer.narrow(call.coarse)))
    if not roundings or (narrow := call.tracer.narrow(call.coarse, matrix=True)) is None:
        return []
    return [Error(roundings * SHARE * narrow.roundoff**2, 0.0, {call.tracer.source(call.name, result.size): 1.0})]


def _regrouped(call: Call, value: Value) -> Value:
    """A kernel may take `a @ (b @ c)` as `(a @ b) @ c`, whose rounding stays where the terms of `b @ c` cancel."""
    data, error = value
    if not error.prescaled:
        return value
    source = call.tracer.source("a regrouped matrix product", data.size)
    more = Error(0.0, error.absolute * (error.prescaled * REGROUPED), {source: 1.0})
    return Value(data, combined(data, [error, more], error))


def _is_peaked(variance: Array) -> bool:
    few = sample(variance)
    return bool(few.max() > 0.9 * few.sum())


def _usual_relative(variance: Array, squares: Array) -> float:
    """In the median row, whose large terms count the most."""
    ratios = np.sort(np.atleast_1d(variance).sum(-1) / np.atleast_1d(squares).sum(-1), axis=None)
    ratios = ratios[np.isfinite(ratios)]
    return min(float(ratios[(len(ratios) - 1) // 2]), 1.0) if len(ratios) else 0.0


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
    # Where one bin holds the energy, its terms are alike: they drift, and their errors reach the other bins.
    peak = squared(result).max(axes, keepdims=True)
    focus = tamed(np.minimum(peak / power / math.prod(lengths), 1.0))
    count = sum(2 * min(length, LONGEST_DFT) + 16 * math.log2(length) for length in lengths)
    wander, drift = accumulation(call, result, count, REPEATING * focus)
    if call.tracer.formats.hf32:
        wander = wander.sized(wander.relative + len(axes) * (HF32_ERROR / 4) ** 2, 0.0)
    parts += [wander.sized(wander.relative, tamed(wander.relative * (power + peak * focus / 16))), drift]
    return [call.computed(result, parts, inner=math.log2(math.prod(lengths)))]


def weighted(call: Call, results: list[Array]) -> list[Error]:
    """A mean with weights that are not negative, as in pooling and interpolation."""
    (value,), result = call.round_terms(), results[0]
    count = max(call.options.get("count", 0), value.data.size / max(result.size, 1), 16)
    rate = accumulation(call, result, count, 0.0)[0]
    if (narrow := call.tracer.narrow(call.coarse)) and "count" in call.options:  # the weights are rounded too
        rate = rate.sized(rate.relative + 2 * SHARE * narrow.roundoff**2, 0.0)
    variance = expanded(value.variance() + rate.relative * squared(value.data), value.data.shape)
    if narrow and "count" in call.options:  # a tiny weight may be what is left of 1 less a rounded one
        plane = tamed(squared(value.data)).mean(tuple(range(2, value.data.ndim)), keepdims=True)
        variance = variance + SHARE / 4 * narrow.roundoff**2 * plane
    spread = call.on([np.sqrt(tamed(variance))])[0]
    sources = mixed([value.error, rate], [1.0, 1e-3])
    return [call.computed(result, [Error(0.0, squared(spread), sources)] if is_array(spread) else [rate])]
