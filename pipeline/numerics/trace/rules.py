"""Which rule each operation has. The names are torch's; `arrays` translates NumPy's."""

import math
from collections.abc import Callable

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.numerics.trace import functions, linear, moves, pointwise, steps, sums
from pipeline.numerics.trace.call import Call
from pipeline.numerics.trace.error import Error, Value
from pipeline.numerics.trace.secants import shaken
from pipeline.numerics.trace.widths import WIDE, is_inexact, widened

# A rule gives each result its error. One that offers a choice to the observer may replace a result in the list.
Rule = Callable[[Call, list[Array]], list[Error]]


def drawn(call: Call, results: list[Array]) -> list[Error]:
    """Random numbers, which a kernel must reproduce or an operator's own check must judge."""
    return [Error(unrounded=call.tracer.source("a constant", result.size)) for result in results]


_NAMES: dict[Rule, str] = {
    pointwise.add: "add sub",
    pointwise.multiply: "mul",
    pointwise.divide: "div",
    functions.power: "pow square sqrt rsqrt reciprocal cbrt",
    functions.exp: "exp exp2",
    functions.sigmoid: "sigmoid",
    functions.near_identity: "tanh erf expm1 log1p sinh asinh atanh",
    functions.function: "log log2 log10 sin cos tan asin acos atan atan2 cosh hypot angle deg2rad rad2deg frexp ldexp",
    functions.remainder: "remainder fmod",
    moves.mirror: "neg abs conj_physical positive",
    moves.choose: "relu clamp clamp_min clamp_max maximum minimum fmax fmin hardtanh copysign nan_to_num cummax cummin"
    " max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d nextafter",
    moves.peak: "amax amin",
    moves.discrete: "logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor bitwise_not"
    " bitwise_left_shift bitwise_right_shift __lshift__ __rshift__ any all isnan isinf isfinite isposinf isneginf"
    " signbit gcd lcm count_nonzero",
    steps.step: "round floor ceil trunc sign floor_divide lt le gt ge eq ne",
    sums.product: "prod cumprod",
}
RULES = {name: rule for rule, names in _NAMES.items() for name in names.split()}

_MAY_WRAP = (pointwise.add, pointwise.multiply, functions.power, sums.total, sums.product, linear.contract)


def apply(rule: Rule, call: Call) -> list[tuple[Value, np.dtype[np.generic] | None]]:
    """Each result, and its dtype if the library chose that for integer operands."""
    terms = call.terms
    # Exact values move fastest in their own dtype.
    natively = rule is moves.move and not call.options.get("fills")
    if rule is not drawn and not (
        natively and all(v.error.exact and v.data.dtype == terms[0].data.dtype for v in terms)
    ):
        _convert(call, widened)
    results = _whole_product(call) if rule is linear.contract else []
    results = results or call.run([value.data for value in call.operands])
    dtypes = [
        None if result.dtype in WIDE or (natively and is_inexact(result.dtype)) else result.dtype for result in results
    ]
    if not results:
        return []
    if rule not in (drawn, moves.move) and results[0].dtype.kind in "fc" and dtypes[0] is not None:
        _convert(call, lambda data: data.astype(np.result_type(data, np.float64)))
        results = [widened(result) for result in call.run([value.data for value in call.operands])]
    elif rule in _MAY_WRAP and results[0].dtype.kind in "iu" and results[0].itemsize < 8:
        results[0] = _unwrapped(call, results[0])
        dtypes[0] = results[0].dtype
    if rule is shaken and not any(result.dtype.kind in "fc" for result in results):
        rule = moves.discrete
    if call.tracer.ceiling and rule.__module__ != moves.__name__:
        count = call.terms[0].data.size / max(results[0].size, 1) if call.options.get("mean") else 1
        results = [call.tracer.ceiling.cut(result, count) for result in results]
    errors = rule(call, results)
    return [(Value(*pair), dtype) for *pair, dtype in zip(results, errors, dtypes, strict=True)]  # type: ignore[arg-type]


def _convert(call: Call, convert: Callable[[Array], Array]) -> None:
    terms = {id(value): value for value in call.terms}
    converted = {key: Value(convert(value.data), value.error) for key, value in terms.items()}
    call.operands = [converted.get(id(value), value) for value in call.operands]


def _whole_product(call: Call) -> list[Array]:
    """Of integers, through float64 where that is exact: the libraries' own loops are a hundred times slower."""
    arrays = [value.data for value in call.terms]
    if not all(array.dtype.kind in "iu" and array.size > 4096 for array in arrays):
        return []
    if math.prod(max(-float(a.min()), float(a.max())) for a in arrays) * min(a.size for a in arrays) >= 2**53:
        return []
    (result,) = call.on([array.astype(np.float64) for array in arrays])
    return [result.astype(np.int64).astype(np.result_type(*arrays))]


def _unwrapped(call: Call, result: Array) -> Array:
    """Integer arithmetic must not wrap before the output's dtype does. Which that is, the first run finds out."""
    tracer, bits = call.tracer, 8 * result.itemsize
    rough = call.on([value.data.astype(np.float64) for value in call.terms])[0]
    if np.array_equal(rough, result):
        return result
    if bits >= tracer.widen_below:
        tracer.wrapped = min(tracer.wrapped, bits)
        return result
    if np.abs(rough).max() < 2**53:
        return rough.astype(np.int64)
    return call.on([value.data.astype(np.int64) for value in call.terms])[0]
