"""y[g] += x[rows of g].T @ weight[rows of g], in place."""

import math
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Literal

import numpy as np

from pipeline.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, Array, DType
from pipeline.core.errors import FieldError
from pipeline.core.judges import Output
from pipeline.core.tensors import Tensor
from pipeline.core.tolerance import Tolerance
from pipeline.numerics.blocks import map_blocks, row_blocks
from pipeline.numerics.matmul import SMALL_OUTPUT, Product, multiply, widen
from pipeline.numerics.outputs import CLOSE, LOOSEST, finite, make_bound, make_output
from pipeline.ops.checking import at_least, default, one_of
from pipeline.ops.inputs import Input
from pipeline.ops.operator import Operator


@dataclass(frozen=True, kw_only=True)
class GroupedMatmulAdd(Operator):
    """Add the product of each group of rows of x and weight to its part of y, in place."""

    name = "grouped_matmul_add"
    vendor_api = "torch_npu.npu_grouped_matmul_add_"
    no_stress = ("layout",)  # the vendor's kernel is not known to take strided tensors
    example: ClassVar = {"m": 33, "n": 70, "group_sizes": [17, 0, 40]}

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
        x, weight, y = widen(inputs["x"]), widen(inputs["weight"]), inputs["y"].bits()
        shape = groups, m, n = self._grouped_shape
        starts, values = y.reshape(shape), np.empty(shape)
        # Groups differ in length and so in rate: the part of the bound that follows the result goes in the factors too.
        bounds: dict[int, tuple[Array, ...]] = {}
        for group, (size, end) in enumerate(zip(self.group_sizes, accumulate(self.group_sizes), strict=True)):
            if size:
                used = slice(end - size, end)
                product = multiply(x[used].T, weight[used], accumulator, self.dtype, starts[group], values[group])
                bounds[group] = _add_and_bound(product, starts[group])
            else:
                values[group] = starts[group]
        factored = y.shape == shape and all(len(own) == 2 for own in bounds.values())
        factors = [np.zeros((groups, m, 1)), np.zeros((groups, 1, n))] if factored else [np.zeros(shape)]
        for group, own in bounds.items():
            for factor, part in zip(factors, own if factored else [reduce(np.multiply, own)], strict=True):
                factor[group] = part
        bound = make_bound(*factors) if factored else make_bound(factors[0].reshape(y.shape))
        details = {"overwrites": "y", **self._layout()}
        return {"y": make_output(values.reshape(y.shape), FLOAT32, bound, **details)}

    def _layout(self) -> dict[str, Any]:
        groups, m, n = self._grouped_shape
        if self.y_shape == (groups, m, n):
            return {"axes": ("group", "row", "column")}
        if self.y_shape == (groups * m, n):
            return {"axes": ("row", "column"), "edges": {"row": tuple(range(m, groups * m + 1, m))}}
        return {}

    def is_no_op(self) -> bool:
        return not any(self.group_sizes)

    def vendor_tolerance(self) -> Tolerance:
        return Tolerance("mixed-a")  # TTK's default, by which the vendor's plugin for this operator is judged

    def kernel(self, x: Any, weight: Any, group_list: Any, y: Any) -> None:
        ends = (group_list.cumsum(0) if self.group_list_type else group_list).tolist()
        for group, (start, stop) in zip(y.view(self._grouped_shape), pairwise([0, *ends]), strict=True):
            if start < stop:
                group += x[start:stop].float().T @ weight[start:stop].float()

    def kernel_ascend(self, x: Any, weight: Any, group_list: Any, y: Any) -> Any:
        import torch_npu

        # torch-npu 2.7.1 lacks the keyword, so its default goes unsaid.
        list_type = {"group_list_type": self.group_list_type} if self.group_list_type else {}
        return torch_npu.npu_grouped_matmul_add_(
            y, x, weight, group_list, transpose_x=True, transpose_weight=False, group_type=2, **list_type
        )

    def unsupported(self, chip: str) -> str | None:
        if not self.k:
            return "npu_grouped_matmul_add_ does not support empty x and weight"
        if chip != "950" and self.group_list_type:
            return f"on {chip}, npu_grouped_matmul_add_ silently drops group_list_type and reads sizes as offsets"
        if chip == "950" and self.y_shape != self._grouped_shape:
            return "on 950, npu_grouped_matmul_add_ needs y of shape [groups, m, n]"
        if chip == "950" and len(self.group_sizes) > 1024:
            return "on 950, npu_grouped_matmul_add_ takes at most 1,024 groups"
        return None

    def golden_bytes(self) -> int:
        return 6 * math.prod(self._grouped_shape)

    def cost(self) -> float:
        return 2.0 * self.m * self.n * sum(self.group_sizes) + super().cost()


def _add_and_bound(product: Product, y: Array) -> tuple[Array, ...]:
    """Add y to the product, in place. The bound is a matrix, or a column and a row whose product is no less."""
    (first, *rest), error = product.norms, product.error

    def needed(rows: slice) -> Array:
        norms = first[rows] * rest[0] if rest else first[rows]
        # A kernel may start its sum from y, which the product may cancel.
        sizes = np.abs(product.values[rows])
        sizes += np.abs(y[rows])
        sizes *= error.rate
        if not norms.all():
            sizes[norms == 0] = 0  # nothing is added here
        sizes += error.absolute(norms)
        return sizes

    columns = _column_factor(needed(slice(None, None, -(-len(y) // 64)))) if y.size > SMALL_OUTPUT else None

    def work(rows: slice) -> tuple[Array, ...]:
        bound = needed(rows)
        product.values[rows] += y[rows]
        if columns is not None:
            shares = bound / columns
            most = np.fmax.reduce(shares, axis=1, keepdims=True)
            if (most <= LOOSEST * np.fmin.reduce(shares, axis=1, keepdims=True)).all():
                return most, columns
        return (bound,)

    parts = map_blocks(work, row_blocks(len(y), 2 * y.shape[1]))
    if all(len(part) == 2 for part in parts):
        return np.concatenate([part[0] for part in parts]), parts[0][1]
    return (np.concatenate([reduce(np.multiply, part) for part in parts]),)


def _column_factor(some_rows: Array) -> Array | None:
    """The shape that these rows of a bound share, if multiples of it cover them closely enough on average."""
    with np.errstate(all="ignore"):
        some_rows = finite(some_rows)
        columns: Array = finite(some_rows / some_rows.mean(axis=1, keepdims=True)).mean(axis=0, keepdims=True)
        shares = some_rows / columns
        close = columns.all() and finite(shares.max(axis=1, keepdims=True) / shares).mean() <= CLOSE
    return columns if close else None
