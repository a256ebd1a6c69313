"""y[g] += x[rows of g].T @ weight[rows of g], in place."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from pipeline.dtypes import BFLOAT16, FLOAT16, FLOAT32, Array, DType
from pipeline.errors import FieldError
from pipeline.ops.blocks import map_blocks, row_blocks
from pipeline.ops.checking import at_least, default, one_of
from pipeline.ops.inputs import Input
from pipeline.ops.matmul import SMALL_OUTPUT, Product, multiply, widen
from pipeline.ops.operator import Operator
from pipeline.ops.outputs import finite, make_bound, make_output
from pipeline.records import Output
from pipeline.tensors import Tensor
from pipeline.tolerance import Tolerance

_VENDOR = Tolerance("mixed-a")  # TTK's default, by which the vendor's plugin for this operator is judged
_CLOSE = 3.0  # how far, on average, a factored bound may lie above the per-element one


@dataclass(frozen=True, kw_only=True)
class GroupedMatmulAdd(Operator):
    name = "grouped_matmul_add"

    m: int
    n: int
    group_sizes: tuple[int, ...]
    k: int | None = None  # rows past the groups' sum belong to none
    group_list_type: Literal[0, 1] = 0  # the kernel gets the groups' ends, or their sizes
    dtype: DType = FLOAT16
    y_shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        at_least(self, 1, "m", "n", "y_shape")
        at_least(self, 0, "group_sizes")
        one_of(self, "dtype", FLOAT16, BFLOAT16)
        if not self.group_sizes:
            raise FieldError("group_sizes", "expected at least one group")
        if self.k is not None and self.k < sum(self.group_sizes):
            raise FieldError("k", f"the groups need {sum(self.group_sizes)} rows, got {self.k}")
        if self.y_shape is not None and math.prod(self.y_shape) != math.prod(self._grouped_shape):
            raise FieldError("y_shape", f"must hold groups x m x n = {math.prod(self._grouped_shape)} elements")
        default(self, "k", sum(self.group_sizes))
        default(self, "y_shape", self._grouped_shape)

    @property
    def _grouped_shape(self) -> tuple[int, int, int]:
        return len(self.group_sizes), self.m, self.n

    def inputs(self) -> dict[str, Input | Tensor]:
        assert self.k is not None and self.y_shape is not None
        group_list = self.group_sizes if self.group_list_type else list(accumulate(self.group_sizes))
        return {
            "x": Input((self.k, self.m), self.dtype),
            "weight": Input((self.k, self.n), self.dtype),
            "group_list": Tensor.from_values([min(end, 2**63 - 1) for end in group_list], "int64"),
            "y": Input(self.y_shape, FLOAT32),
        }

    def output_names(self) -> tuple[str, ...]:
        return ("y",)

    def golden(self, inputs: dict[str, Any], accumulator: str) -> dict[str, Output]:
        x, weight, y = widen(inputs["x"]), widen(inputs["weight"]), widen(inputs["y"])
        shape = groups, m, n = self._grouped_shape
        values = y.reshape(shape)
        # Groups differ in length and so in rate: the part of the bound that follows the result goes in the factors too.
        rows, columns = np.zeros((groups, m, 1)), np.zeros((groups, 1, n))
        needed = np.zeros(shape)
        factored = y.shape == shape and m * n > SMALL_OUTPUT
        for group, (size, end) in enumerate(zip(self.group_sizes, accumulate(self.group_sizes), strict=True)):
            if size:
                used = slice(end - size, end)
                product = multiply(x[used].T, weight[used], accumulator, self.dtype, start=values[group])
                _add(product, values[group], needed[group])
                factored = factored and _cover(needed[group], rows[group], columns[group])
        bound = make_bound(rows, columns) if factored else make_bound(needed.reshape(y.shape))
        return {"y": make_output(y, FLOAT32, bound, overwrites="y", vendor=_VENDOR, **self._layout())}

    def _layout(self) -> dict[str, Any]:
        groups, m, n = self._grouped_shape
        if self.y_shape == (groups, m, n):
            return {"axes": ("group", "row", "column")}
        if self.y_shape == (groups * m, n):
            return {"axes": ("row", "column"), "edges": {"row": tuple(range(m, groups * m + 1, m))}}
        return {}

    def is_no_op(self) -> bool:
        return not any(self.group_sizes)

    def unsupported(self, chip: str) -> str | None:
        if not self.k:
            return "npu_grouped_matmul_add_ does not support empty x and weight"
        if chip != "950" and self.group_list_type:
            return f"on {chip}, npu_grouped_matmul_add_ silently drops group_list_type and reads sizes as offsets"
        if chip == "950" and self.y_shape != self._grouped_shape:
            return "on 950, npu_grouped_matmul_add_ needs y of shape [groups, m, n]"
        return None

    def golden_bytes(self) -> int:
        return 6 * math.prod(self._grouped_shape)

    def cost(self) -> float:
        return 2.0 * self.m * self.n * sum(self.group_sizes) + super().cost()


def _add(product: Product, y: Array, bound: Array) -> None:
    """Add the product to y and fill in the bound. A kernel may start its sum from y, which the product may cancel."""
    first, *rest = product.norms

    def work(rows: slice) -> None:
        norms = first[rows] * rest[0] if rest else first[rows]
        bound[rows] = product.error.absolute(norms)
        bound[rows] += product.error.rate * (np.abs(y[rows]) + np.abs(product.values[rows])) * (norms > 0)
        y[rows] += product.values[rows]

    map_blocks(work, row_blocks(len(y), 2 * y.shape[1]))


def _cover(needed: Array, rows: Array, columns: Array) -> bool:
    """Fill in a column and a row whose product is nowhere below `needed`, and say whether it is close."""
    some = finite(needed[:: -(-len(needed) // 256)])
    with np.errstate(all="ignore"):
        columns[:] = finite(some / some.mean(axis=1, keepdims=True)).mean(axis=0)
        if needed[:, columns[0] == 0].any():
            return False

        def work(block: slice) -> None:
            rows[block] = finite(needed[block] / columns).max(axis=1, keepdims=True)

        map_blocks(work, row_blocks(*needed.shape))
        slack = rows[:: -(-len(needed) // 256)] * columns / some
    return bool(finite(slack).mean() <= _CLOSE)
