"""A case's inputs, by cann-bench's rules for shapes, dtypes and ranges."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.core.dtypes import DType, cast
from pipeline.core.tensors import Tensor
from pipeline.ops.inputs import Constant, Input, Uniform
from pipeline.ops.operator import Draw
from pipeline.sources.cann_bench.proto import read_dtype, required
from pipeline.sources.yaml.document import Node

_NOTHING = Node(None, 0, "")


@dataclass(frozen=True)
class Ranged:
    shape: tuple[int, ...]
    dtype: DType
    low: float
    high: float

    @property
    def finite(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    def wanted(self) -> Input:
        low, high = (self.low, self.high) if self.finite else (-1, 1)
        low, high = (low, high) if self.dtype.inexact else (int(low), int(high))
        return Input(self.shape, self.dtype, Constant(low) if low == high else Uniform(low, high))

    def planted(self, tensor: Tensor, name: str, draw: Draw) -> Tensor:
        """[nan, nan] makes half of the elements NaN. An infinite bound makes the first 5% -inf, and the last inf."""
        if self.finite or not self.dtype.inexact:
            return tensor
        bits = tensor.bits().copy().reshape(tensor.size, -1)
        if math.isnan(self.low) and math.isnan(self.high):
            chosen = draw(f"{name} is nan", Input((tensor.size,), "bool", Uniform(0, 1))).values()
            bits[chosen] = cast(np.nan, self.dtype)
        elif math.isinf(self.low) or math.isinf(self.high):
            count = max(1, tensor.size // 20)
            bits[:count], bits[-count:] = cast(-np.inf, self.dtype), cast(np.inf, self.dtype)
        return Tensor.from_bits(bits.reshape(tensor.bits().shape), self.dtype)


RangedSlot = Ranged | list[Ranged | None] | None


def read_inputs(case: Node, names: Sequence[str]) -> dict[str, RangedSlot]:
    stated = required(case, "input_shape")
    shapes = stated.items() if _is_nested(stated) else [stated]
    if len(shapes) > len(names):
        raise stated.problem(f"{len(shapes)} shapes, but the operator's inputs are {', '.join(names)}")
    slots = _slots(shapes, required(case, "dtype"), case.mapping().get("value_range", _NOTHING))
    return dict(zip(names, slots + [None] * (len(names) - len(slots)), strict=True))


def _slots(shapes: list[Node], dtypes: Node, ranges: Node) -> list[RangedSlot]:
    """Where dtypes or ranges run out, the last repeats."""
    each_dtype, each_range = dtypes.items() or [dtypes], ranges.items() if _is_nested(ranges) else [ranges]
    slots: list[RangedSlot] = []
    for i, shape in enumerate(shapes):
        dtype, bounds = (nodes[min(i, len(nodes) - 1)] for nodes in (each_dtype, each_range))
        if shape.value is None:
            slots.append(None)
        elif _is_nested(shape):
            members = _slots(shape.items(), dtype, bounds)
            if any(isinstance(member, list) for member in members):
                raise shape.problem("a tensor list cannot hold another")
            slots.append([member for member in members if not isinstance(member, list)])
        else:
            slots.append(_tensor(shape, (dtype.items() or [dtype])[0], bounds))
    return slots


def _tensor(shape: Node, named: Node, bounds: Node) -> Ranged:
    lengths = [length.number() for length in shape.items()]
    if not all(isinstance(length, int) and length >= 0 for length in lengths):
        raise shape.problem("lengths are whole numbers that are not negative")
    dtype = read_dtype(named.text(), named)
    ends = [end.number() for end in bounds.items()] or [0, 1 if dtype.inexact else 100]
    if len(ends) > 2:
        raise bounds.expected("a range such as [-1, 1]")
    return Ranged(tuple(map(int, lengths)), dtype, ends[0], ends[-1])


def _is_nested(node: Node) -> bool:
    return isinstance(node.value, list) and any(not isinstance(item.value, str) for item in node.value)
