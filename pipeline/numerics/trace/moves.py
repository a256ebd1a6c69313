"""Operations that round nothing: they move values, or choose among them."""

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.numerics.choices.observer import Ranked
from pipeline.numerics.trace.call import Call
from pipeline.numerics.trace.error import Error, Role, Value, combined, expanded, is_zero, merged
from pipeline.numerics.trace.secants import across, doubtful, flipped
from pipeline.numerics.trace.tracer import Tracer
from pipeline.numerics.trace.widths import widened


def _taken(terms: list[Value], relative: object, absolute: object) -> Error:
    return merged([value.error for value in terms], [value.data.size for value in terms], relative, absolute)


def move(call: Call, results: list[Array]) -> list[Error]:
    terms = call.terms
    errors = [value.error for value in terms]
    if all(error.exact for error in errors):
        moved = [_taken(terms, 0.0, 0.0)] * len(results)
    elif len(terms) == 1 and errors[0].uniform and not call.options.get("fills"):
        moved = errors * len(results)
    else:
        variances = call.on([value.full_variance() for value in terms])
        if call.options.get("fills"):  # with a constant that is no operand
            blanks = call.on([np.zeros(value.data.shape) for value in terms])
            variances = [np.where(each == blank, 0.0, each) for each, blank in zip(variances, blanks, strict=True)]
        moved = [_taken(terms, 0.0, np.asarray(variance.real, np.float64)) for variance in variances]
    guides = [call.operands[place] for place in call.guides]
    flips = [
        Error(0.0, flipped(value, result, results[0]), value.error.sources)
        for value, result in (doubtful(call) if guides else ())
        if any(value is guide for guide in guides)
    ]
    return [combined(results[0], [moved[0], *flips], moved[0]), *moved[1:]] if flips else moved


def choose(call: Call, results: list[Array]) -> list[Error]:
    """A maximum, a clamp, a sign change. Rounding before one or after it comes to the same."""
    terms = call.terms
    errors = [value.error for value in terms]
    if all(error.uniform for error in errors) and sum(not error.exact for error in errors) < 2:
        error = _taken(terms, max(error.relative for error in errors), max(error.absolute for error in errors))
    else:
        error = combined(results[0], across(call, results[0]), _taken(terms, 0.0, 0.0))
    return [error, *[Error()] * (len(results) - 1)]


def peak(call: Call, results: list[Array]) -> list[Error]:
    error, *rest = choose(call, results)
    return [error._replace(role="peak", cast=error.cast or call.tracer.narrow(error.coarse)), *rest]


def mirror(call: Call, results: list[Array]) -> list[Error]:
    """A negation, a conjugate or an absolute value."""
    (value,) = call.terms
    if value.data.dtype.kind == "c" and results[0].dtype.kind != "c":
        return [call.computed(results[0], [call.round_terms()[0].error], roundings=8, inner=1)]
    return [value.error]


def discrete(call: Call, results: list[Array]) -> list[Error]:
    """Logic and bit operations."""
    parts = [
        Error(0.0, flipped(value, moved, results[0]), value.error.sources)
        for value, moved in doubtful(call)
        if value.data.dtype.kind in "biu"
    ]
    return [combined(results[0], parts), *[Error()] * (len(results) - 1)]


def rank(tracer: Tracer, scores: Value, indices: Array, axis: int, **order: object) -> tuple[Value, Value]:
    """The values and the indices of a top-k, a sort or an argmax. `order` has further fields of `Ranked`."""
    data, error, places = widened(scores.data), scores.error, indices
    if tracer.observer and indices.size:
        seen = tracer.used(Value(data, error), error.coarse)
        bound = None if seen.error.exact else expanded(seen.reach(), data.shape)
        ranked = Ranked(scores=data, bound=bound, axis=axis % data.ndim, indices=indices, **order)  # type: ignore[arg-type]
        indices, places = tracer.observer.rank(ranked) or (indices, indices)
    if not error.uniform:
        error = error.sized(0.0, np.take_along_axis(Value(data, error).full_variance(), places, axis))
    role: Role | None = "peak" if indices.shape[axis] == 1 else None
    return Value(np.take_along_axis(data, places, axis), error._replace(role=role)), Value(indices)


def scatter(tracer: Tracer, target: Value, places: Array, source: Value) -> Value:
    """`target` after `source` is written at the flat `places`, which it broadcasts to."""
    terms = [Value(widened(value.data), value.error) for value in (target, source)]
    flat = places.reshape(-1)

    def each_write(array: Array) -> Array:
        return np.broadcast_to(array, places.shape).reshape(-1)

    last = None
    if tracer.observer and source.data.size > 1:
        last = tracer.observer.scatter(flat, each_write(terms[1].data))

    def written(before: Array, values: Array) -> Array:
        after, values = np.array(before, order="C"), each_write(values)
        after.reshape(-1)[flat] = values
        if last is not None:
            after.reshape(-1)[flat[last]] = values[last]
        return after

    exact = all(is_zero(value.error.relative) and is_zero(value.error.absolute) for value in terms)
    variance = 0.0 if exact else written(*(value.full_variance() for value in terms))
    return Value(written(terms[0].data, terms[1].data), _taken(terms, 0.0, variance))
