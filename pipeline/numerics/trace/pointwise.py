"""Arithmetic, element by element."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from pipeline.core.dtypes import FLOAT32, Array
from pipeline.core.judges import SIGMAS
from pipeline.numerics.trace.call import Call
from pipeline.numerics.trace.error import (
    NEGLIGIBLE,
    SHARE,
    Error,
    Source,
    Value,
    Variance,
    combined,
    is_array,
    is_zero,
    plus,
    repeats,
    sample,
    squared,
    tamed,
)
from pipeline.numerics.trace.widths import fits

LINEAR = (0.1 / SIGMAS) ** 2  # up to this relative variance, a derivative is as good as a secant
ORDINARY_OFFSET = 16.0  # mean squared over variance, up to which a one-pass variance is a usual form
LARGEST_SHIFT = 2.0**16  # of logits that a kernel may take through their logsumexp


def most(variance: Variance) -> float:
    return float(variance.max(initial=0.0) if is_array(variance) else variance)


def exactly(call: Call, result: Array) -> Error | None:
    """The error of arithmetic that cannot round, as with small whole numbers."""
    if all(value.error.exact for value in call.terms):
        tracer, coarse = call.tracer, call.coarse
        if result.dtype.kind not in "fc" or fits(result, tracer.narrow(coarse) or FLOAT32):
            return Error(unrounded=tracer.source(call.name, result.size), coarse=coarse)
    return None


def add(call: Call, results: list[Array]) -> list[Error]:
    carried = [value.error.carried for value in reversed(call.terms)]
    (a, b), result = call.round_terms(), results[0]
    if b.error.role != "peak" and (error := exactly(call, result)):
        return [error]
    parts = [_term(value, result) for value in (a, b) * (2 if a is b else 1) if not value.error.exact]
    narrow, subtracts = call.tracer.narrow(call.coarse), call.name == "sub" and result.dtype.kind == "f" and result.size
    if subtracts and b.error.role == "peak":
        return [_below_peak(call, result, parts)]
    if subtracts and b.error.role in ("sum", "mass") and b.data.size < result.size and not narrow:
        parts.append(_one_pass(call, result))
    for start, rate in zip((a, b), carried, strict=True):
        if rate:
            source = call.tracer.source(call.name, result.size)
            parts.append(Error(0.0, tamed(rate * squared(start.data)), {source: 1.0}))
    given, other = (a, b) if a.error.exact else (b, a)
    if narrow and given.error.exact and not other.error.exact and min(given.data.size, other.data.size) > 1:
        # A kernel may group the terms otherwise, and so round a sum that holds this one.
        rounding = call.tracer.rounding(narrow, call.tracer.source(call.name, result.size))
        parts.append(Error(0.0, tamed(rounding.relative * squared(given.data), given.data), rounding.sources))
    error = call.computed(result, parts, underflows=False)
    positive = call.name == "add" and all(v.error.role == "mass" or _is_positive_constant(v) for v in (a, b))
    return [error._replace(role="mass") if positive else error]


def _term(value: Value, result: Array) -> Error:
    """The error that a value gives to a sum."""
    sources = value.error.sources
    return Error(0.0, value.variance(), shifting(sources, True) if value.data.size < result.size else sources)


def shifting(sources: Mapping[Source, float], shifts: bool) -> dict[Source, float]:
    marked: dict[Source, float] = defaultdict(float)
    for source, share in sources.items():
        marked[source._replace(shifts=shifts and source.size > 0)] += share
    return marked


def _is_positive_constant(value: Value) -> bool:
    return value.data.size == 1 and value.data.dtype.kind != "c" and value.data.item() >= 0


def _below_peak(call: Call, result: Array, parts: list[Error]) -> Error:
    """The peak cancels against itself, error and all. A softmax may as well subtract its logsumexp."""
    tracer, peak = call.tracer, call.terms[1].data
    spread = np.log(result.size / peak.size)
    shift = (np.fmin(np.abs(peak), LARGEST_SHIFT) + spread) * tracer.formats.work.roundoff
    # Computed logits may be computed anew for the second pass, and then do not cancel in float32.
    own = [Error(0.0, SHARE * (16 if parts else 6) * shift**2, {tracer.source("logsumexp", peak.size): 1.0})]
    if parts:
        error = combined(result, parts)
        variance = np.multiply(error.absolute, result != 0)
        own.append(Error(0.0, variance, error.sources))
    elif narrow := tracer.narrow(call.coarse):  # it may be the exp of a stored log_softmax
        source = tracer.source("log_softmax", repeats(result - spread, narrow.roundoff) or result.size)
        own.append(Error(0.0, SHARE / 2 * (narrow.roundoff * spread) ** 2, {source: 1.0}))
    return call.computed(result, own, underflows=False)._replace(role="gap")


def _one_pass(call: Call, result: Array) -> Error:
    """A kernel may take the variance as mean(x**2) - mean**2, which loses more the further the mean is from zero."""
    mean = call.terms[1].data
    mean = mean.reshape((1,) * (result.ndim - mean.ndim) + mean.shape)
    axes = tuple(axis for axis, length in enumerate(mean.shape) if length == 1)
    offset = np.fmin(squared(mean) / squared(result).mean(axes, keepdims=True), ORDINARY_OFFSET)
    rate = SHARE * call.tracer.formats.work.roundoff**2 * (8 + result.size / mean.size)
    return Error(rate * offset**2, 0.0, {call.tracer.source("mean", mean.size): 1.0})


def is_power_of_two(value: Value) -> bool:
    def all_are(data: Array) -> bool:
        return bool((np.abs(np.frexp(data)[0]) == 0.5).all())

    data = value.data
    return value.error.exact and data.dtype.kind in "fiu" and data.size > 0 and all_are(sample(data)) and all_are(data)


def relative_variance(value: Value) -> Variance:
    """Infinite for a zero that has an error."""
    relative, absolute = value.error.relative, value.error.absolute
    return relative if is_zero(absolute) else plus(relative, np.fmax(absolute / squared(value.data), 0.0))


def _scaled(value: Value, factor: Array, result: Array, *, divide: bool = False) -> Error:
    """The error that a value gives to its product with a factor."""
    relative, absolute, sources = value.error.relative, value.error.absolute, value.error.sources
    if is_zero(absolute):
        return value.error
    if value.data.size < result.size and most(small := relative_variance(value)) < 1:
        return Error(small, 0.0, sources)
    if not is_array(absolute) and absolute < NEGLIGIBLE and factor.dtype.kind == "f" and not divide:
        top = absolute * max(-factor.min(initial=0.0), factor.max(initial=0.0)) ** 2
        if top < NEGLIGIBLE:
            return Error(relative, top, sources)
    squares = squared(factor)
    return Error(relative, absolute / squares if divide else absolute * squares, sources)


def _prescaled(call: Call) -> list[Value]:
    """The rounded terms. A kernel may scale the operands of a matrix product instead of its result, and round those."""
    a, b = call.terms
    if a is not b and (a.error.prescaled or (b.error.prescaled and call.name == "mul")):
        place, (data, error) = (0, a) if a.error.prescaled else (1, b)
        source = call.tracer.source("the scaled operands of a matrix product", data.size)
        call.operands[place] = Value(
            data, error._replace(absolute=error.absolute * error.prescaled, sources={source: 1.0})
        )
    return call.round_terms()


def multiply(call: Call, results: list[Array]) -> list[Error]:
    result = results[0]
    if (error := _rescaled(call, result, 0, 1) or _rescaled(call, result, 1, 0)) is not None:
        return [error]
    a, b = _prescaled(call)
    if error := exactly(call, result):
        return [error]
    parts = [_scaled(a, b.data, result)] * 4 if a is b else [_scaled(a, b.data, result), _scaled(b, a.data, result)]
    products = 2 * (result.dtype.kind == "c")  # that a complex one is the sum of
    if a.error.role == b.error.role == "saturated":
        return [saturating(call, result, parts, 2, 1)]
    if is_array(a.error.absolute) and is_array(b.error.absolute):  # what is left where both are near zero
        parts.append(Error(0.0, SIGMAS**2 / 4 * a.error.absolute * b.error.absolute, a.error.sources))
    return [_keeping_role(call, call.computed(result, parts, roundings=2 + products, inner=products))]


def divide(call: Call, results: list[Array]) -> list[Error]:
    result = results[0]
    if (error := _rescaled(call, result, 0, 1, divide=True)) is not None:
        return [error]
    a, b = _prescaled(call)
    relative = relative_variance(b)
    if b.error.role != "mass" and most(relative) > LINEAR:  # it has no limit where the divisor may be zero
        relative = tamed(relative / np.maximum(1 - SIGMAS * np.sqrt(relative), 0.0) ** 2)
    parts = [_scaled(a, b.data, result, divide=True), Error(relative, 0.0, b.error.sources)]
    # A kernel may multiply by the reciprocal, which for a constant is off alike everywhere.
    if (narrow := call.tracer.narrow(call.coarse)) and b.data.size == 1 < result.size:
        parts.append(call.tracer.rounding(narrow, Source("a constant", call.tracer.line, -1)))
        return [_keeping_role(call, call.computed(result, parts, roundings=4))]
    return [_keeping_role(call, call.computed(result, parts, roundings=4 + 8 * (result.dtype.kind == "c"), inner=1))]


def _rescaled(call: Call, result: Array, scaled: int, scale: int, *, divide: bool = False) -> Error | None:
    """A power of two rounds nothing."""
    value, factor = call.terms[scaled], call.terms[scale]
    if not is_power_of_two(factor):
        return None
    error = _scaled(value, factor.data, result, divide=divide)
    unrounded = value.error.unrounded or call.tracer.source(call.name, result.size)
    return value.error.sized(error.relative, error.absolute)._replace(unrounded=unrounded, coarse=call.coarse)


def _keeping_role(call: Call, error: Error) -> Error:
    """A sum over its count is a mean."""
    a, b = call.terms
    return error._replace(role=a.error.role) if a.error.role in ("sum", "mass") and b.data.size == 1 else error


def saturating(call: Call, result: Array, parts: list[Error], roundings: float, inner: float) -> Error:
    """Rounding cannot move a value further than to 1, which matters to 1 + tanh(x) and to 1 - tanh(x)**2."""
    narrow = call.tracer.narrow(call.coarse)
    if narrow is None or result.dtype.kind == "c":
        return call.computed(result, parts, roundings)
    rounding, size = call.tracer.rounding(narrow, call.tracer.source(call.name, result.size), inner), np.abs(result)
    own = np.fmin(rounding.relative * squared(size), squared(1 - size)) + rounding.absolute
    if few := repeats(result, narrow.roundoff):
        rounding = Error(sources={next(iter(rounding.sources))._replace(size=few): 1.0})
    error = call.computed(result, [*parts, Error(0.0, own, rounding.sources)], roundings)
    return error._replace(unrounded=None, role="saturated")
