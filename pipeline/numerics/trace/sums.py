"""Operations that add many terms: sums, means and scans."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.core.judges import SIGMAS
from pipeline.numerics.sum_error import sums_are_exact
from pipeline.numerics.trace.call import Call
from pipeline.numerics.trace.error import (
    NEGLIGIBLE,
    SHARE,
    Error,
    Source,
    Value,
    Variance,
    is_zero,
    mixed,
    repeats,
    sample,
    shared,
    squared,
    tamed,
)

LONGEST_RUN = 2**17  # terms; a kernel splits a longer sum into tiles, which is more accurate
TILE = 4096
FEW_TAPS = 9  # of a convolution, that a kernel may take one operation at a time
# Roundoffs of the sum that each addition may lose, always to the same side.
TRUNCATING = 1 / 6  # in a matrix unit
REPEATING = 1 / 2  # where the terms are equal


def cannot_round(call: Call, factors: Sequence[Value], count: float) -> bool:
    """As with ones or small whole numbers."""
    arrays = [value.data for value in factors]
    if len(arrays) > 2 or not all(v.error.exact and v.data.size and v.data.dtype.kind != "c" for v in factors):
        return False
    if any((sample(data) * 2.0**8 % 1).any() for data in arrays):
        return False
    formats = call.tracer.formats
    accumulator = "hf32" if formats.hf32 else formats.accumulator.name
    return sums_are_exact(arrays[0], arrays[1] if arrays[1:] else np.ones(1), int(count), accumulator)


def accumulation(call: Call, result: Array, count: Variance, drift: Variance) -> tuple[Error, Error]:
    """Relative variances, of the terms and of the sum alike: from roundings of either sign, and from one-sided ones."""
    roundoff = call.tracer.formats.accumulator.roundoff
    if np.max(count) > LONGEST_RUN:
        count = np.minimum(count, TILE + count / TILE)
    wander = Error(SHARE * roundoff**2 * count, 0.0, {call.tracer.source(call.name, result.size): 1.0})
    one_sided = (drift * roundoff * count / SIGMAS) ** 2
    sources = {} if is_zero(one_sided) else {Source(call.name, call.tracer.line, 0): 1.0}
    return wander, Error(one_sided, 0.0, sources)


def underflow(call: Call, result: Array, count: Variance) -> list[Error]:
    """Of each addition, where the sums are small enough for that to matter."""
    error = call.tracer.rounding(call.tracer.formats.accumulator, call.tracer.source(call.name, result.size))
    sizes = squared(sample(result))
    matters = error.absolute > NEGLIGIBLE or sizes[sizes > 0].min(initial=1.0) * error.relative < error.absolute * 2**20
    return [error.sized(0.0, error.absolute * count)] * bool(matters)


def _signed_sigma(value: Value, variance: Array) -> Array:
    """The errors if all were one relative error, as they are for equal terms or for terms with a common factor."""
    sigma, data = np.sqrt(variance), value.data
    return np.asarray(sigma * np.exp(1j * np.angle(data)) if data.dtype.kind == "c" else np.copysign(sigma, data))


def common_share(call: Call, value: Value) -> float:
    """The share of the variance that does not average out in a sum."""
    return 1.0 if repeats(value.data) else shared(value.error, value.data.size, call.tracer.calls)


def one_rounding(call: Call, result: Array, *, matrix: bool = False) -> list[Error]:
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
    rounds = result.dtype.kind in "fc" and not all(cannot_round(call, [value], np.max(count)) for value in terms)
    parts, equal = one_rounding(call, result), bool(repeats(terms[-1].data))
    if rounds:
        squares = call.on([squared(value.data) for value in terms])[0].real * weight
        # By Cauchy and Schwarz, the two sides meet only for terms that the accumulator cannot tell apart.
        apart = np.minimum(4 * count * call.tracer.formats.accumulator.roundoff, 0.03) ** 2 + 1e-13
        equal = equal or squared(result) >= (1 - apart) * count * squares
        wander, drift = accumulation(call, result, np.maximum(count - 1, 0), REPEATING * equal if np.any(equal) else 0)
        parts += [
            wander.sized(wander.relative, tamed(wander.relative * squares)),
            drift,
            *underflow(call, result, count),
        ]
    if not all(value.error.exact for value in terms):
        variances = [value.full_variance() for value in terms]
        variance = call.on(variances)[0].real * weight
        if np.any(common := np.maximum(equal, max(common_share(call, value) for value in terms))):
            together = call.on([_signed_sigma(*pair) for pair in zip(terms, variances, strict=True)])[0]
            variance = np.fmax(variance, common * squared(together))
        shifts = [
            sum(share for each, share in v.error.sources.items() if each.shifts and each.size < v.data.size)
            for v in terms
        ]
        if max(shifts) * np.max(count) > 1:
            variance = variance + squared(
                call.on([np.asarray(np.sqrt(each * share)) for each, share in zip(variances, shifts, strict=True)])[0]
            )
        parts.append(Error(0.0, variance, mixed([value.error for value in terms], [1.0] * len(terms))))
    error = _scanned(call, call.computed(result, parts, 2 * rounds + 4 * mean, inner=mean), result, count)
    positive = result.dtype.kind == "f" and all(value.data.min(initial=0) >= 0 for value in terms)
    return [error._replace(role="mass" if positive else "sum")]


def _ones(terms: Sequence[Value]) -> list[Array]:
    return [np.ones(value.data.shape) for value in terms]


def _scanned(call: Call, error: Error, result: Array, count: Variance) -> Error:
    """Each result of a scan inherits the error of the one before, so a whole row is off together."""
    if len(call.terms) > 1 or result.size != call.terms[0].data.size or np.max(count) < 2:
        return error
    rows = max(int(result.size / np.max(count)), 1)
    sources: dict[Source, float] = defaultdict(float)
    for source, share in error.sources.items():
        sources[call.tracer.again(source, min(source.size, rows))] += share
    return error._replace(sources=sources)


def _factors(call: Call, which: Array) -> Array:
    """How many of those under the mask each product has."""
    tick = 2.0**-30
    return np.asarray(np.round(np.log(call.on([np.asarray(1 + tick * which)])[0].real) / tick))


def product(call: Call, results: list[Array]) -> list[Error]:
    """Of all the terms along an axis. Each may be the one that is zero, so each is moved away from it."""
    (value,), result = call.round_terms(), results[0]
    if not (result.size and value.data.size):
        return [Error()]
    count = _factors(call, np.ones(value.data.shape)).max()
    parts = []
    if not value.error.exact:
        size, variance = np.abs(value.data).astype(np.float64), value.variance()
        apart = call.on([np.asarray(size * size + variance)])[0] - squared(result)
        together = (call.on([np.asarray(size + np.sqrt(variance))])[0] - np.abs(result)) ** 2
        parts = [
            Error(0.0, tamed(together if repeats(size) or not call.coarse else apart.clip(0)), value.error.sources)
        ]
    if result.dtype.kind in "fc":
        parts += accumulation(call, result, count, 1.0 * bool(repeats(value.data)))
        if narrow := call.tracer.narrow(call.coarse):  # there is no accumulator: each factor but a 1 may round
            steps = np.maximum(_factors(call, value.data != 1) - 1, 0)
            rounding = call.tracer.rounding(narrow, call.tracer.source(call.name, result.size))
            drift = (REPEATING * narrow.roundoff * steps / SIGMAS) ** 2 * bool(repeats(value.data, narrow.roundoff))
            parts.append(rounding.sized(rounding.relative * steps + drift, rounding.absolute * count))
    return [_scanned(call, call.computed(result, parts), result, count)]
