"""Functions, element by element."""

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.core.judges import SIGMAS
from pipeline.numerics.trace.call import Call
from pipeline.numerics.trace.error import (
    SHARE,
    Error,
    Source,
    Value,
    Variance,
    squared,
    tamed,
)
from pipeline.numerics.trace.pointwise import (
    LINEAR,
    exactly,
    is_power_of_two,
    most,
    relative_variance,
    saturating,
    shifting,
)
from pipeline.numerics.trace.secants import across
from pipeline.numerics.trace.widths import fits

FUNCTION = 12.0  # float32 roundings that a library's exp or sin is worth: it may be several ULPs off
SPECIAL = 400.0  # and its Bessel or gamma function, which is also that far off beside 1
GENTLE = (0.7 / SIGMAS) ** 2  # the same for exp, which has no pole
_EXPONENTS = {"square": 2.0, "sqrt": 0.5, "rsqrt": -0.5, "reciprocal": -1.0, "cbrt": 1 / 3}


def power(call: Call, results: list[Array]) -> list[Error]:
    result, exponent = results[0], _EXPONENTS.get(call.name)
    if exponent is None and (given := call.terms[1]).data.size == 1 and given.error.exact:
        exponent = abs(given.data.item())
        call.guides = frozenset({1})  # a constant exponent is the function's own
    base, *rest = call.round_terms()
    if (exponent == 2 or is_power_of_two(base)) and (error := exactly(call, result)):
        return [error]
    if exponent is not None and most(relative := relative_variance(base)) * max(exponent**2, 1) <= LINEAR:
        parts = [Error(exponent**2 * relative, 0.0, base.error.sources)]
    else:
        parts = across(call, result)
    if exponent == 2:
        return [
            saturating(call, result, parts, 2, 1) if base.error.role == "saturated" else call.computed(result, parts)
        ]
    if rest or (call.name == "pow" and exponent is not None and exponent * 2 % 1):
        parts.append(_through_exp(call, np.log(np.abs(result))))
    if (
        call.name == "pow"
        and not rest
        and (narrow := call.tracer.narrow(call.coarse))
        and not fits(call.operands[1].data, narrow)
    ):
        relative = SHARE * narrow.roundoff**2 * np.fmin(squared(np.log(np.abs(result))), 1e4)  # of a rounded exponent
        parts.append(Error(relative, 0.0, {Source(call.name, call.tracer.line, 0): 1.0}))
    return [call.computed(result, parts, FUNCTION, inner=1 + (abs(exponent or 0) > 3))]


def _through_exp(call: Call, exponent: Array) -> Error:
    """A kernel may round the exponent once more, as exp2(x * log2(e)) does."""
    if call.tracer.narrow(call.coarse):
        return Error()  # the 16-bit roundings are far larger
    relative = np.fmin(squared(exponent), 1e6) * (2 * SHARE * call.tracer.formats.work.roundoff**2)
    return Error(relative, 0.0, {call.tracer.source(call.name, exponent.size): 1.0})


def exp(call: Call, results: list[Array]) -> list[Error]:
    (x,), result = call.round_terms(), results[0]
    if call.name == "exp2" and is_power_of_two(Value(result)) and (error := exactly(call, result)):
        return [error]
    variance = x.variance()
    # Masked logits may be far from exact, and still give exactly 0.
    if most(variance) <= GENTLE or (x.error.role == "gap" and most(variance * (x.data > -1e4)) <= GENTLE):
        parts = [Error(variance, 0.0, x.error.sources)]
    elif x.error.role == "gap":  # a logit that overtakes the peak takes its share of a softmax, and no more
        reach = SIGMAS * np.sqrt(variance)
        rise = call.on([np.asarray(np.minimum(x.data + reach, 1.0))])[0] - result
        change = np.fmax(rise, result * np.minimum(reach, 1.0)) / SIGMAS
        parts = [Error(0.0, tamed(squared(change)), x.error.sources)]
    else:
        parts = across(call, result)
    error = call.computed(result, [*parts, _through_exp(call, x.data)], FUNCTION, inner=1)
    # What shifted all the exponents is now a factor.
    return [error._replace(sources=shifting(error.sources, False), role="mass" if result.dtype.kind == "f" else None)]


def function(call: Call, results: list[Array]) -> list[Error]:
    terms, result = call.round_terms(), results[0]
    error = call.computed(result, across(call, result), FUNCTION, inner=1)
    if call.name == "log2" and terms[0].error.exact:  # an exponent is read off, and a floor of it is certain
        error = error.sized(np.where(result % 1 == 0, 0.0, error.relative), 0.0)
    return [error, *[Error()] * (len(results) - 1)]


def _beside_one(call: Call, size: Variance, roundings: float) -> Error:
    variance = SHARE * roundings * call.tracer.formats.work.roundoff**2
    return Error(0.0, variance * size, {call.tracer.source(call.name, call.terms[0].data.size): 1.0})


def near_identity(call: Call, results: list[Array]) -> list[Error]:
    """Kernels get tanh, expm1, log1p and the like by adding or subtracting 1, unless all their data is tiny."""
    call.round_terms()
    result = results[0]
    largest = np.fmax.reduce(np.abs(result), axis=None, initial=0.0)
    parts = [*across(call, result), _beside_one(call, min(1.0, largest * 2.0**12) ** 2, 4)]
    if call.name in ("tanh", "erf"):
        return [saturating(call, result, parts, FUNCTION, 2)]
    return [call.computed(result, parts, FUNCTION, inner=1)]


def sigmoid(call: Call, results: list[Array]) -> list[Error]:
    (x,), result = call.round_terms(), results[0]
    parts = [*across(call, result), _through_exp(call, np.minimum(x.data.real, 0))]
    return [saturating(call, result, parts, FUNCTION, 3)]


def special(call: Call, results: list[Array]) -> list[Error]:
    """Series and recurrences lose more, and move their argument as they reduce it."""
    result, tracer = results[0], call.tracer
    moved = tracer.rounding(tracer.formats.work, tracer.source(call.name, result.size), FUNCTION)
    terms = {id(value): value for value in call.round_terms() if value.data.dtype.kind in "fc" and value.data.ndim}
    shaken = {
        key: Value(
            data, error._replace(relative=error.relative + moved.relative, sources=error.sources or moved.sources)
        )
        for key, (data, error) in terms.items()
    }
    call.operands = [shaken.get(id(value), value) for value in call.operands]
    parts = [*across(call, result), _beside_one(call, np.fmin(1.0, squared(result) * 2.0**24), FUNCTION)]
    return [call.computed(result, parts, SPECIAL, inner=8), *[Error()] * (len(results) - 1)]


def remainder(call: Call, results: list[Array]) -> list[Error]:
    """A kernel may take it as a - b * floor(a / b)."""
    (a, _), result = call.round_terms(), results[0]
    if (error := exactly(call, result)) and (result.dtype.kind != "f" or not (a.data % 1).any()):
        return [error]
    return [call.computed(result, [*across(call, result), _beside_one(call, squared(a.data - result), 2)])]
