"""What the error of an operand does to a result, found by running the operation again."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.core.judges import SIGMAS
from pipeline.numerics.trace.call import Call
from pipeline.numerics.trace.error import SHARE, Error, Value, Variance, noise, squared, tamed

SHAKES = 8
SHAKE_MARGIN = 4.0  # on a variance that is estimated from so few runs
INSIDE = 4.0  # float32 roundoffs of each operand, for what an operation without a rule does inside


def doubtful(call: Call) -> Iterator[tuple[Value, Callable[[Array], Array]]]:
    """Each operand that has an error, with the result as a function of it."""
    for value in {id(value): value for value in call.operands if not value.error.exact}.values():

        def result(data: Array, value: Value = value) -> Array:
            return call.run([np.asarray(data) if each is value else each.data for each in call.operands])[0]

        yield value, result


def across(call: Call, result: Array) -> list[Error]:
    """The error from each operand. A secant across its whole bound also sees kinks, poles and saturation."""
    parts = []
    for value, moved in doubtful(call):
        if value.data.dtype.kind in "fc":
            reach = value.reach()
            other = 1j * reach if value.data.dtype.kind == "c" else -reach
            change = np.fmax(*(squared(moved(value.data + side) - result) for side in (reach, other)))
            change /= SIGMAS**2
        else:
            change = flipped(value, moved, result)
        parts.append(Error(0.0, tamed(change), value.error.sources))
    return parts


def flipped(value: Value, moved: Callable[[Array], Array], result: Array) -> Variance:
    """The variance of a result whose integer or boolean operand may be one off."""
    data, variance = value.data, value.variance()
    doubt = np.broadcast_to(variance > 0, data.shape)
    change: Variance = 0.0
    for other in [data ^ doubt] if data.dtype.kind == "b" else [data + doubt, data - doubt]:
        with suppress(Exception):  # an index out of range is no answer
            if (found := moved(other)).shape == result.shape:
                change = np.fmax(change, squared(found.astype(np.result_type(found, np.float64)) - result))
    try:
        return change * np.broadcast_to(variance, result.shape)
    except ValueError:
        return change * np.max(variance, initial=0.0)


def shaken(call: Call, results: list[Array]) -> list[Error]:
    """For an operation that has no rule."""
    terms, formats = call.round_terms(), call.tracer.formats
    random = np.random.default_rng(0)
    narrow = call.tracer.narrow(call.coarse)
    inside = SHARE * narrow.roundoff**2 if narrow else (INSIDE * formats.work.roundoff) ** 2
    sigmas = [np.sqrt(v.variance() + tamed(inside * squared(v.data), v.data)) for v in terms]

    def shake(data: Array, sigma: Array) -> Array:
        return np.asarray(data + sigma * noise(random, data)) if data.dtype.kind in "fc" else data

    totals = [np.zeros(result.shape) for result in results]
    for _ in range(SHAKES):
        others = call.on([shake(value.data, sigma) for value, sigma in zip(terms, sigmas, strict=True)])
        for total, result, other in zip(totals, results, others, strict=True):
            if result.dtype.kind in "fc" and other.shape == result.shape:
                total += tamed(squared(other - result))
    sources = {call.tracer.source(call.name, results[0].size): 1.0}
    return [
        call.computed(result, [Error(0.0, total * (SHAKE_MARGIN / SHAKES), sources)], roundings=16, inner=1)
        if result.dtype.kind in "fc"
        else Error()
        for result, total in zip(results, totals, strict=True)
    ]
