"""Make one `Output` from what a golden returned, with and without promoted inputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.dtypes import FLOAT32, Array, DType, decode, dtype_of, rounded, spacing
from pipeline.errors import GoldenError
from pipeline.ops.calibration import calibrate
from pipeline.ops.outputs import finite, make_bound, make_output
from pipeline.records import Bound, Output
from pipeline.tensors import Tensor
from pipeline.tolerance import Tolerance

_STEPS = 4.0  # roundoffs of its neighbours' size that a few steps in 16 bits may cost an element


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
            from pipeline.ttk.torch_data import from_torch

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
    bound = _bound(best, other, dtype, inputs)
    return make_output(best.values, dtype, bound, tolerance=tolerance, overwrites=overwrites)


def _misses_when_rounded(values: Array, dtype: DType, tolerance: Tolerance) -> bool:
    """Such numbers were chosen for a golden in the output's own type: no kernel could meet them against a wider one."""
    if tolerance.standard not in ("isclose", "mere-mare"):
        return False
    rtol, atol = tolerance.options.get("rtol", 4 * dtype.roundoff), tolerance.options.get("atol", 0.0)
    return bool((finite(np.abs(rounded(values, dtype) - values)) > atol + rtol * np.abs(values)).any())


def _bound(best: Returned, plain: Returned | None, dtype: DType, inputs: Sequence[Array]) -> Bound:
    values, own = best.values, best.dtype.real
    if not values.size:
        return Bound()
    coarse = own.kind == "float" and own.bits <= 16
    # A plugin may compute in float32 whatever it is given. Its two results then agree, and tell nothing of the error.
    wide = bool(finite(rounded(values, dtype) - values).any())
    if not wide and not coarse and _only_moves(values, inputs):
        return Bound()
    working = plain.values if plain and wide and dtype.real is FLOAT32 and plain.dtype.real.bits >= 32 else None
    if working is not None and not finite(working - values).any():
        working = None
    bound = calibrate(values, working, dtype, inputs=inputs)

    size = finite(np.abs(values)).astype(np.float64)
    if coarse and own.bits < 16:
        return make_bound(spacing(size, own) / 2, relative=bound.relative)
    if coarse:
        return _widened(bound, size, own, math.inf, relative=own.roundoff)
    if plain and dtype.real.bits == 16:
        # The plugin's result at the kernel's own precision is right by definition, though it may round on the way.
        beyond = finite(np.abs(plain.values - values)) - bound.relative * size - spacing(size, dtype) / 2
        if (most := float(beyond.max())) > 0:
            return _widened(bound, size, dtype.real, 2 * most)
    return bound


def _widened(bound: Bound, size: Array, own: DType, most: float, relative: float = 0.0) -> Bound:
    """Add what steps in `own` may lose to cancellation, row by row and never more than `most`."""
    axis = -1 if size.ndim and size.shape[-1] >= 64 else None
    before = math.prod((factor.values() for factor in bound.factors), start=np.zeros_like(size) + bool(bound.factors))
    steps = np.minimum(_STEPS * own.roundoff * size.mean(axis, keepdims=True), most)
    underflow = 2.0**own.min_exponent * own.roundoff
    return make_bound(np.max(before, axis, keepdims=True) + steps + underflow, relative=bound.relative + relative)


def _only_moves(values: Array, inputs: Sequence[Array]) -> bool:
    """Whether the values are all copies of input values or zero, as far as a sample shows."""
    sample = values.flat[:: max(values.size // 256, 1)]
    rest = sample[np.isfinite(sample) & (sample != 0)]
    telling = np.unique(rest).size > 8  # a few values, such as a range's ends, may be there by chance
    for array in inputs:
        if rest.size and array.dtype.kind in "fc" and array.size:
            ordered = np.sort(array, axis=None)
            rest = rest[ordered.take(np.searchsorted(ordered, rest), mode="clip") != rest]
    return telling and not rest.size
