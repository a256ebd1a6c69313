"""Mistakes that any kernel can make, as changes to the right values."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pipeline.core.dtypes import BFLOAT16, DTYPES, FLOAT16, Array, DType, decode, rounded, spacing
from pipeline.core.judges import Output
from pipeline.core.tensors import Tensor
from pipeline.stages.compare.planted import Values

_TAIL = 16
ROUNDING_FAULTS = (_TRUNCATING := "truncating cast", "float16 precision", "bfloat16 precision")


def right_values(tensor: Tensor) -> Values:
    return lambda start, stop: decode(tensor.read(start, stop), tensor.dtype)


def value_faults(output: Output, before: Tensor | None) -> Iterator[tuple[str, Values]]:
    assert output.expected
    right, size, dtype = right_values(output.expected), output.expected.size, output.dtype

    def everywhere(change: Callable[[Array], Array]) -> Values:
        return lambda start, stop: change(right(start, stop))

    def shifted(start: int, stop: int) -> Array:
        earlier = (start - 1) % size
        return np.concatenate([right(earlier, earlier + 1), right(start, stop)])[:-1]

    yield "lost tail", replaced(right, max(size - _TAIL, size // 2), size, 0)
    typical = _typical_element(right, size)
    yield "one wrong element", replaced(right, typical, typical + 1, 0 if right(typical, typical + 1)[0] else 1)
    yield "shifted by one", shifted
    if before and not before.view and before.size == size and dtype.kind != "bool":
        yield "overwritten accumulator", lambda start, stop: right(start, stop) - right_values(before)(start, stop)
    if dtype.kind == "int":
        yield "off by one", everywhere(lambda values: values ^ 1)
    if dtype.kind == "int" and dtype.bits <= 8:  # as if quantised: half of the values had been rounded away from 0
        yield _TRUNCATING, everywhere(lambda values: values - np.sign(values) * (values & 1))
    if dtype.kind == "complex":
        yield "missing conjugate", everywhere(np.conjugate)
    if not dtype.inexact:
        return
    yield "flipped sign", everywhere(np.negative)
    if dtype.roundoff < 0.005:  # else 1% is within one rounding
        yield "1% scale", everywhere(lambda values: values * 1.01)
    for narrow in (FLOAT16, BFLOAT16):
        if narrow.precision < dtype.real.precision:
            yield f"{narrow.name} precision", everywhere(partial(rounded, dtype=_like(dtype, narrow)))
    if dtype.real.precision < output.expected.dtype.real.precision:
        yield _TRUNCATING, everywhere(partial(_truncated, dtype=dtype))


def replaced(right: Values, low: int, high: int, value: complex) -> Values:
    def values(start: int, stop: int) -> Array:
        changed = right(start, stop).copy()
        changed[max(low - start, 0) : max(high - start, 0)] = value
        return changed

    return values


def _typical_element(right: Values, size: int) -> int:
    """One of median size, from the middle."""
    start = max(0, size // 2 - 4096)
    magnitudes = np.abs(right(start, min(size, start + 8192)).astype(np.complex128))
    usable = np.flatnonzero((magnitudes > 0) & (magnitudes < math.inf))
    return start + int(usable[np.argsort(magnitudes[usable])[usable.size // 2]] if usable.size else 0)


def _like(dtype: DType, part: DType) -> DType:
    """`part`, or its complex type if `dtype` is one."""
    return next(other for other in DTYPES.values() if other.part is part) if dtype.part else part


def _truncated(values: Array, dtype: DType) -> Array:
    parts = values.view(values.real.dtype)
    step = spacing(np.abs(parts), dtype)
    return np.where(np.isfinite(parts), np.trunc(parts / step) * step, parts).view(values.dtype)
