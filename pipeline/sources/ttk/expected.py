"""A row's outputs: from the traced golden under `auto`, and under a stated standard from the call that TTK makes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import structs

from pipeline.core.dtypes import Array, DType, decode, rounded
from pipeline.core.errors import GoldenError
from pipeline.core.judges import Bound, Elementwise, Output, Unjudged
from pipeline.core.tensors import Tensor
from pipeline.core.tolerance import Tolerance
from pipeline.numerics.outputs import finite, make_bound, make_output
from pipeline.sources.ttk.row import Shape


@dataclass(frozen=True)
class Returned:
    """The numbers that a golden gave, and the type that it gave them in."""

    values: Array
    dtype: DType

    @classmethod
    def of(cls, result: Any, wanted: DType | None = None) -> "Returned":
        result = as_array(result)
        if hasattr(result, "detach"):
            from pipeline.core.torch_tensors import from_torch

            tensor = from_torch(result)
        else:
            tensor = Tensor.from_array(as_numbers(np.asarray(result), wanted) if wanted else result)
        return cls(tensor.values(), tensor.dtype)


@dataclass(frozen=True)
class Place:
    """What a row says of one output."""

    name: str
    dtype: DType
    shape: Shape
    overwrites: str | None = None
    tolerance: Tolerance = field(default_factory=Tolerance)

    def fit(self, result: Any) -> Any:
        """Works on traced arrays too."""
        result = as_numbers(as_array(result), self.dtype)
        if "complex" in str(result.dtype) and not self.dtype.part:
            raise GoldenError(f"the golden is complex, but the output is {self.dtype}")
        if math.prod(result.shape) != math.prod(self.shape):
            raise GoldenError(f"the golden has the shape {list(result.shape)}, but {self.name} has {list(self.shape)}")
        return result.reshape(self.shape)

    def unjudged(self) -> Output:
        judge = Unjudged(why="the plugin's golden returns None for it")
        return Output(dtype=self.dtype, shape=self.shape, judge=judge, overwrites=self.overwrites)

    def stated(self, direct: Any, traced: Output | None) -> Output:
        """For a standard that has numbers of its own, which were chosen against the result of a `direct` call."""
        result = Returned.of(self.fit(direct))
        values = result.values
        if _misses_when_rounded(values, self.dtype, self.tolerance):
            result = Returned(rounded(values, self.dtype), self.dtype)
        details = {"tolerance": self.tolerance, "vendor": self.tolerance, "overwrites": self.overwrites}
        return make_output(result.values, self.dtype, _bound_about(result, traced), **details)


def as_array(result: Any) -> Any:
    """An array or a torch tensor, as it is."""
    array = result if hasattr(result, "reshape") else np.asarray(result)
    if getattr(array.dtype, "kind", "f") in "OSU":
        raise GoldenError(f"the plugin returned {type(result).__name__} where a tensor was expected")
    return array


def as_numbers(result: Any, wanted: DType) -> Any:
    """From TTK's NumPy forms of `wanted`: bit patterns as bytes, and complex32 as a last axis of 2."""
    if not isinstance(result.dtype, np.dtype):
        return result
    if wanted.kind == "float" and wanted.bits <= 8 and result.dtype in (np.uint8, np.int8):
        return decode(np.asarray(result).view(np.uint8), wanted)
    if wanted.paired and result.dtype.kind == "f" and result.shape[-1:] == (2,):
        parts = result.astype(np.promote_types(result.dtype, np.float32), order="C")
        return parts.view(f"c{2 * parts.itemsize}")[..., 0]
    return result


def _misses_when_rounded(values: Array, dtype: DType, tolerance: Tolerance) -> bool:
    """Such numbers were chosen for a golden in the output's own type: no kernel could meet them against a wider one."""
    if tolerance.standard not in ("isclose", "mere-mare"):
        return False
    rtol, atol = tolerance.options.get("rtol", 4 * dtype.roundoff), tolerance.options.get("atol", 0.0)
    return bool((finite(np.abs(rounded(values, dtype) - values)) > atol + rtol * np.abs(values)).any())


def _bound_about(golden: Returned, traced: Output | None) -> Bound:
    """A right kernel lies within the traced bound of the exact result, and this golden has an error of its own."""
    if not (traced and traced.expected and isinstance(traced.judge, Elementwise)):
        return Bound()
    bound, own = traced.judge.bound, golden.dtype.roundoff if golden.dtype.inexact else 0.0
    error = finite(np.abs(golden.values - traced.expected.values()))
    if not error.any():
        return bound
    factors: Sequence[Array] = [factor.values() for factor in bound.factors]
    if (beyond := np.maximum(error - own * finite(np.abs(golden.values)), 0)).any():
        factors = [beyond + math.prod(factors) if factors else beyond]
    widened = make_bound(*factors, relative=bound.relative + own)
    return structs.replace(widened, origin=bound.origin, fallback=bound.fallback)
