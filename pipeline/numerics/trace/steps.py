"""Operations that jump: roundings to whole numbers, comparisons and casts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.core.dtypes import Array, dtype_of
from pipeline.core.judges import SIGMAS
from pipeline.numerics.trace.call import Call
from pipeline.numerics.trace.error import Error, Value, mixed, squared, tamed
from pipeline.numerics.trace.tracer import Tracer
from pipeline.numerics.trace.widths import is_inexact, narrowed, widened

# For an edge within so many standard deviations, the chance of crossing it. The first lets one jump fit the bound.
CHANCES = ((SIGMAS, 1 / SIGMAS**2), (2.0, 0.08), (1.0, 0.32))


def stepped(tracer: Tracer, result: Array, ends: Callable[[float], tuple[Array, Array]], error: Error) -> Value:
    """`ends` gives the results for operands that are so many standard deviations low and high."""
    low, high = ends(SIGMAS)
    if np.array_equal(low, high, equal_nan=result.dtype.kind == "f"):
        return Value(result, Error(unrounded=error.unrounded, coarse=error.coarse))
    variance, exact = np.zeros(result.shape), result.astype(np.float64)
    for sigmas, chance in CHANCES:
        for other in (low, high) if sigmas == SIGMAS else ends(sigmas):
            np.fmax(variance, chance * squared(other - exact), out=variance)
    if tracer.observer and (chosen := tracer.observer.step(result, low, high)):
        result, variance = chosen.result, np.where(chosen.settled, 0.0, variance)
    return Value(result, error.sized(0.0, tamed(variance, result)))


def step(call: Call, results: list[Array]) -> list[Error]:
    """It rises or falls with its first operand, and the other way with a second."""
    terms, result = call.round_terms(), results[0]
    if call.name in ("round", "floor", "ceil", "trunc") and result.dtype.kind == "f":
        call.tracer.stepped = True
    source = call.tracer.source(call.name, result.size)
    state = Error(unrounded=source if result.dtype.kind != "b" else None, coarse=call.coarse)
    if call.name == "floor_divide" and result.dtype.kind == "f":  # of a quotient, which is rounded
        first = terms[0]
        work = call.tracer.rounding(call.tracer.narrow(call.coarse) or call.tracer.formats.work, source)
        terms[0] = Value(first.data, Error(work.relative, first.variance(), first.error.sources or work.sources))
    if all(value.error.exact for value in terms) or any(value.data.dtype.kind == "c" for value in terms):
        return [state]
    # A zero is one that a mask or a ReLU made, and no rounding moves it.
    sigmas = [np.where(value.data == 0, 0.0, np.sqrt(value.variance())) for value in terms]
    signs = (1, -np.sign(terms[0].data * terms[1].data) if call.name == "floor_divide" else -1)

    def ends(reach: float) -> tuple[Array, Array]:
        low, high = (
            call.on([np.asarray(v.data + side * sign * s) for v, s, sign in zip(terms, sigmas, signs, strict=False)])[0]
            for side in (-reach, reach)
        )
        if call.name in ("eq", "ne"):
            near = (np.abs(terms[0].data - terms[1].data) < reach * sum(sigmas)) & (terms[0].data != terms[1].data)
            return result, result ^ near
        if call.name == "sign":  # terms may also cancel to 0, which makes three results
            low, high = (np.where((low != high) & (side == result), 0, side) for side in (low, high))
        return low.astype(result.dtype), high.astype(result.dtype)

    sources = mixed([value.error for value in terms], [1.0] * len(terms))
    results[0], error = stepped(call.tracer, result, ends, state._replace(sources=sources))
    return [error]


def cast(tracer: Tracer, value: Value, before: np.dtype[Any], dtype: np.dtype[Any]) -> Value:
    """A copy of the value, which the reference sees as `before`, as one of `dtype`."""
    if before == dtype:
        return Value(value.data.copy("K"), value.error)
    data, error = widened(value.data), value.error
    target = dtype_of(dtype)
    if data.dtype.kind == "c" and target.kind != "complex" and target.kind != "bool":
        data, error = data.real, error.sized(0.0, Value(data, error).variance())
    if not target.inexact and (data.dtype.kind != "f" or target.kind == "bool"):
        return Value(narrowed(data, dtype).copy("K"), error if data.dtype.kind in "biu" else Error())
    if not target.inexact or target.bits <= 8:
        return _quantised(tracer, Value(data, error), dtype)
    narrows = target.real.roundoff > (dtype_of(before).real.roundoff if is_inexact(before) else 0)
    coarse = error.coarse or (narrows and target.real.bits == 16)
    if narrows and error.exact and error.role == "given" and is_inexact(before):  # every kernel gets the same value
        data = narrowed(data, dtype)
        unrounded = tracer.source("cast", data.size) if target.real.bits > 16 and tracer.formats.narrow else None
        return Value(data, Error(unrounded=unrounded, coarse=coarse, role="given"))
    data = data.astype(np.complex128 if target.part else np.float64)
    if error.unrounded and before.itemsize == 2 and is_inexact(before):  # the reference held it in 16 bits
        error = error._replace(cast=error.cast or tracer.narrow(coarse))
    if narrows and target.real.roundoff > (error.cast or tracer.formats.work).roundoff:
        error = error._replace(unrounded=tracer.source("cast", data.size), cast=target.real, coarse=coarse)
    return Value(data, error)


def _quantised(tracer: Tracer, value: Value, dtype: np.dtype[Any]) -> Value:
    def convert(data: Array) -> Array:
        return widened(narrowed(np.asarray(data), dtype))

    tracer.stepped |= dtype.itemsize < 8
    result, coarse = convert(value.data), value.error.coarse
    if not is_inexact(dtype) and np.array_equal(result, value.data):  # whole numbers already, as after `round`
        return Value(result, value.error.sized(0.0, value.variance()))
    value = tracer.used(value, coarse)
    if value.error.exact:
        return Value(result, Error(coarse=coarse))
    sigma, target = np.sqrt(value.variance()), dtype_of(dtype)
    inside = (value.data >= target.min) & (value.data <= target.max)

    def ends(reach: float) -> tuple[Array, Array]:
        low, high = (np.clip(value.data + side * sigma, target.min, target.max) for side in (-reach, reach))
        return np.where(inside, convert(low), result), np.where(inside, convert(high), result)

    return stepped(tracer, result, ends, Error(sources=value.error.sources, coarse=coarse))
