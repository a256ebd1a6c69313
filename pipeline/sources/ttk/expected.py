"""Make one `Output` from what a golden returned, with and without promoted inputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.core.dtypes import FLOAT32, Array, DType, decode, dtype_of, rounded, spacing
from pipeline.core.errors import GoldenError
from pipeline.core.judges import Bound, Output
from pipeline.core.tensors import Tensor
from pipeline.core.tolerance import Tolerance
from pipeline.numerics.calibration import calibrate, is_cast, only_moves, usual_sizes
from pipeline.numerics.outputs import finite, make_bound, make_output

_STEPS = 4.0  # roundoffs of its neighbours' size that a few steps in 16 bits may cost an element
_MARGIN = 32.0  # over a float32 error that is inferred from a 16-bit one


@dataclass(frozen=True)
class Returned:
    """The numbers that a golden gave, and the type that it gave them in."""

    values: Array
    dtype: DType

    @classmethod
    def of(cls, result: Any, wanted: DType | None = None) -> "Returned":
        """Takes TTK's NumPy forms of `wanted` too: bit patterns as bytes, and complex32 as a last axis of 2."""
        if isinstance(result, Tensor):
            return cls(result.values(), result.dtype)
        if hasattr(result, "detach"):
            from pipeline.core.torch_tensors import from_torch

            return cls.of(from_torch(result))
        array = np.asarray(result)
        if array.dtype.kind in "OSU":
            raise GoldenError(f"the plugin returned {type(result).__name__} where a tensor was expected")
        if wanted and wanted.kind == "float" and wanted.bits <= 8 and array.dtype in (np.uint8, np.int8):
            return cls(decode(array.view(np.uint8), wanted), wanted)
        given = cls.of(Tensor.from_array(array))
        if wanted and wanted.paired and given.dtype.kind == "float" and array.shape[-1:] == (2,):
            pairs = np.ascontiguousarray(given.values)
            return cls(pairs.view(f"c{2 * pairs.itemsize}")[..., 0], dtype_of(array.dtype))
        return given


def make_expected(
    plain: Returned | None,
    promoted: Returned | None,
    nudged: Returned | None,
    dtype: DType,
    tolerance: Tolerance,
    inputs: Sequence[Array],
    overwrites: str | None,
) -> Output:
    """From the promoted result, if there is one."""
    best = promoted or plain
    assert best
    if not dtype.inexact:
        return make_output(best.values, dtype, tolerance=tolerance, overwrites=overwrites)
    if best.values.dtype.kind == "c" and not dtype.part:
        raise GoldenError(f"the golden is complex, but the output is {dtype}")
    other = plain if plain and best is not plain and plain.values.shape == best.values.shape else None
    if _misses_when_rounded(best.values, dtype, tolerance):
        best = Returned(rounded(best.values, dtype), dtype)
    bound = _bound(best, other, nudged, dtype, inputs)
    return make_output(best.values, dtype, bound, tolerance=tolerance, overwrites=overwrites)


def _misses_when_rounded(values: Array, dtype: DType, tolerance: Tolerance) -> bool:
    """Such numbers were chosen for a golden in the output's own type: no kernel could meet them against a wider one."""
    if tolerance.standard not in ("isclose", "mere-mare"):
        return False
    rtol, atol = tolerance.options.get("rtol", 4 * dtype.roundoff), tolerance.options.get("atol", 0.0)
    return bool((finite(np.abs(rounded(values, dtype) - values)) > atol + rtol * np.abs(values)).any())


def _bound(
    best: Returned, plain: Returned | None, nudged: Returned | None, dtype: DType, inputs: Sequence[Array]
) -> Bound:
    values, own = best.values, best.dtype.real
    if not values.size or is_cast(values, dtype, inputs):
        return Bound()
    coarse = own.kind == "float" and own.bits <= 16
    # A plugin may compute in float32 whatever it is given. Its two results then agree, and tell nothing of the error.
    wide = bool(finite(rounded(values, dtype) - values).any())
    if not wide and not coarse and only_moves(values, inputs):
        return Bound()
    working = plain.values if plain and wide and dtype.real is FLOAT32 and plain.dtype.real.bits >= 32 else None
    comparable = nudged.values if nudged and not coarse and nudged.dtype is best.dtype else None
    bound = calibrate(values, working, dtype, inputs=inputs, nudged=comparable)
    if not coarse and not (plain and dtype.real.bits == 16):
        return bound

    size = finite(np.abs(values))
    if coarse and own.bits < 16:
        return make_bound(spacing(size, own) / 2, relative=bound.relative)
    steps = _STEPS * (own if coarse else dtype.real).roundoff * usual_sizes(size, inputs)[0]
    if coarse:
        return _widened(bound, steps, own, relative=own.roundoff)
    # A kernel may round on the way as the plugin does at the kernel's precision. But a plugin that loses more than a
    # few steps explain, as NumPy's bfloat16 sums do, is no model of a right kernel: it tells only what float32 loses.
    assert plain
    beyond = finite(np.abs(plain.values - values)) - size * (bound.relative + dtype.roundoff)
    if (most := float(beyond.max())) <= 0:
        return bound
    room = steps + _underflow(dtype.real)
    if (beyond > room).mean() > 0.01:
        steps = steps * min(1, float((beyond / room).max()) * _MARGIN * FLOAT32.roundoff / dtype.roundoff)
    return _widened(bound, np.minimum(steps, 2 * most), dtype.real)


def _widened(bound: Bound, steps: Array, own: DType, relative: float = 0.0) -> Bound:
    """Add what steps in `own` may lose to cancellation."""
    first, *others = [factor.values().astype(np.float64) for factor in bound.factors] or [np.zeros(())]
    before = first * math.prod(factor.max() for factor in others)
    return make_bound(before + steps + _underflow(own), relative=bound.relative + relative)


def _underflow(dtype: DType) -> float:
    return 2.0**dtype.min_exponent * dtype.roundoff
