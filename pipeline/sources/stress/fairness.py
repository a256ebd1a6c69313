"""Whether a golden made from harsh inputs is one that a right kernel must meet."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
from msgspec.structs import replace

from pipeline.core.dtypes import Array
from pipeline.core.judges import Elementwise, Output
from pipeline.core.tensors import Tensor

_EQUAL_TERMS = 4  # how much wider the bound is; what this kind looks for is NaN, or a wrong choice


def unrepresentable(output: Output | None, *, infinities: bool) -> int:
    """How many true values the dtype cannot hold. `infinities` counts those as held."""
    if not output or not output.expected or not output.dtype.inexact:
        return 0
    sizes = _sizes(output)
    return int(np.count_nonzero(~(sizes <= output.dtype.real.max) & ~(infinities & np.isinf(sizes))))


def is_vague(output: Output | None) -> bool:
    """Whether most values that are not 0 may be off by half."""
    if not output or not output.expected or not output.dtype.inexact:
        return False
    sizes = _sizes(output)
    return bool(np.count_nonzero((2 * _limits(output) > sizes) & (sizes > 0)) > 0.75 * np.count_nonzero(sizes))


def agree(true: Mapping[str, Output], other: Mapping[str, Output]) -> bool:
    """Whether the other results lie well within the true ones' limits."""
    for name, output in true.items():
        if output.expected and (theirs := other[name].expected):
            expected, actual = output.expected.values(), theirs.values()
            if expected.shape != actual.shape:
                return False
            same = (expected == actual) | (expected != expected)
            if not (same | (np.abs(actual - expected) <= _limits(output) / 2) if output.dtype.inexact else same).all():
                return False
    return True


def as_correlated(output: Output, *, equal: bool) -> Output:
    """Errors need not average out over a stressed tensor. Those of `equal` values do not within a sum, either."""
    if not isinstance(judge := output.judge, Elementwise) or not (bound := judge.bound).traced:
        return output
    if equal and bound.factors:
        first, *rest = bound.factors
        bound = replace(bound, factors=(Tensor.from_values(first.values() * _EQUAL_TERMS, first.dtype), *rest))
    return replace(output, judge=replace(judge, bound=replace(bound, draws=1.0)))


def _sizes(output: Output) -> Array:
    assert output.expected
    sizes: Array = np.abs(output.expected.values())
    return sizes


def _limits(output: Output) -> Array:
    """About what `auto` allows."""
    dtype, bound = output.dtype.real, output.judge.bound if isinstance(output.judge, Elementwise) else None
    limits = _sizes(output).astype(np.float64) * (dtype.roundoff + (bound.relative if bound else 0))
    if bound and bound.factors:
        limits = limits + reduce(np.multiply, (factor.values() for factor in bound.factors))
    return limits + 2.0 ** (dtype.min_exponent - dtype.precision)
