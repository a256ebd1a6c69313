"""Which inputs a kind of stress may change, and within what limits."""

import math
from collections.abc import Mapping

import numpy as np

from pipeline.core.dtypes import Array, DType, decode, get_dtype
from pipeline.core.stress import KINDS
from pipeline.core.tensors import Tensor
from pipeline.ops.inputs import Given, Input, Normal, Uniform

Limits = tuple[float, float]

SHIFTING = ("offset", "negative")
_GROWING = ("large", "outliers", *SHIFTING)
_NEAR_ZERO = ("tiny", "zeros", "subnormals")
_TINY = 2.0**-10  # a range must come this near to 0


def targets(kind: str, wanted: Mapping[str, Input]) -> dict[str, Input]:
    found = {name: each for name, each in wanted.items() if math.prod(each.shape) and _may_change(kind, each)}
    matrices = {name: each for name, each in found.items() if len(each.shape) > 1}  # not a bias or a gain
    return matrices if kind == "broadcast" or (kind in _GROWING and matrices) else found


def _may_change(kind: str, wanted: Input) -> bool:
    group, dtype = KINDS[kind].group, get_dtype(wanted.dtype)
    if group in ("layout", "poison") and kind != "broadcast":
        has_nan = dtype.inexact and dtype.real.bits >= 16
        return bool(wanted.shape) and not wanted.view and wanted.format == "ND" and (group == "layout" or has_nan)
    if not (limits := limits_of(wanted)):
        return False
    reach = _TINY if kind == "tiny" else 0
    if (kind in _NEAR_ZERO and (limits[0] > reach or limits[1] < -reach)) or (kind == "negative" and limits[0] >= 0):
        return False
    if group in ("values", "layout"):
        return dtype.inexact
    if group == "masks":
        return not dtype.inexact and limits == (0, 1)
    return group == "state" or dtype.kind == "int"


def limits_of(wanted: Input) -> Limits | None:
    """What the case declares of an input's values; None if they must stay as they are."""
    dtype = get_dtype(wanted.dtype).real
    match wanted.fill:
        case Uniform(low, high):
            low, high = sorted((low, high))
        case Normal(mean, std) if dtype.kind == "bool":
            low, high = (0, 1) if abs(mean) < 4 * std else (0, 0)
        case Normal(mean, std) if abs(mean) >= 4 * std or not dtype.inexact:  # such as a variance, or a count
            low, high = mean - 3 * std, mean + 3 * std
        case Normal():
            low, high = -math.inf, math.inf
        case Given(tensor):
            low, high = _observed(real_values(tensor), dtype)
        case _:
            return None
    low, high = max(low, dtype.min), min(high, dtype.max)
    if not low < high:
        return None
    low, high = (low, high) if dtype.inexact else (math.ceil(low), math.floor(high))
    return (low, high) if low < high else None


def _observed(values: Array, dtype: DType) -> Limits:
    """A caller's floats keep their sign, if they have only one. Two values, or an infinity, make a mask."""
    low, high = values.min().item(), values.max().item()
    if not dtype.inexact:
        return (0, 1) if dtype.kind == "bool" else (low, high)
    if not math.isfinite(high - low) or ((values == low) | (values == high)).all():
        return 0, 0
    least = 2.0**dtype.min_exponent
    return (min(low, least) if low >= 0 else -math.inf), (max(high, -least) if high <= 0 else math.inf)


def real_values(tensor: Tensor) -> Array:
    """With one axis at least, and complex parts side by side along the last."""
    bits = np.atleast_1d(tensor.storage())
    if tensor.dtype.part:
        bits = bits.reshape(-1).view(tensor.dtype.part.storage).reshape(*tensor.shape[:-1], -1)
    return decode(bits, tensor.dtype.real)
