"""y[rows of g] = x[rows of g] @ weight[g]."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any, ClassVar, Literal

import numpy as np

from pipeline.ops import DType, FieldError, Input, Normal, Operator, Tensor, at_least, one_of


@dataclass(frozen=True, kw_only=True)
class GroupedMatmul(Operator):
    """Multiply each group of rows by its own matrix, as the experts of a layer do."""

    name = "grouped_matmul"
    vendor_api = "torch_npu.npu_grouped_matmul"
    example: ClassVar = {"group_sizes": [17, 0, 1, 40], "k": 200, "n": 70, "dtype": "float16"}

    group_sizes: tuple[int, ...]  # rows of x; may be 0
    k: int  # x is [rows, k] and weight [groups, k, n]
    n: int
    dtype: DType
    group_list_type: Literal[0, 1] = 0  # the kernel gets the groups' ends, or their sizes

    def __post_init__(self) -> None:
        at_least(self, 0, "group_sizes")
        at_least(self, 1, "k", "n")
        one_of(self, "dtype", "float16", "bfloat16", "float32")
        if not 0 < sum(self.group_sizes) < 2**63:
            raise FieldError("group_sizes", "expected at least one row, and a sum that fits in int64")

    def inputs(self) -> dict[str, Input | Tensor]:
        group_list = self.group_sizes if self.group_list_type else list(accumulate(self.group_sizes))
        return {
            "x": Input((sum(self.group_sizes), self.k), self.dtype),
            "weight": Input((len(self.group_sizes), self.k, self.n), self.dtype, Normal(0, self.k**-0.5)),
            "group_list": Tensor.from_values(group_list, "int64"),
        }

    def output_dtypes(self) -> dict[str, DType | str]:
        return {"y": self.dtype}

    def reference(self, x: Any, weight: Any, group_list: Any) -> Any:
        groups = np.split(x, np.cumsum(self.group_sizes)[:-1])
        return np.concatenate([rows @ matrix for rows, matrix in zip(groups, weight, strict=True)])

    def kernel(self, x: Any, weight: Any, group_list: Any) -> Any:
        y, start = x.new_empty(len(x), self.n), 0
        for group, end in enumerate((group_list.cumsum(0) if self.group_list_type else group_list).tolist()):
            y[start:end] = x[start:end].float() @ weight[group].float()
            start = end
        return y

    def kernel_ascend(self, x: Any, weight: Any, group_list: Any) -> Any:
        import torch_npu

        return torch_npu.npu_grouped_matmul(
            [x], [weight], group_list=group_list, split_item=2, group_type=0, group_list_type=self.group_list_type
        )[0]

    def unsupported(self, chip: str) -> str | None:
        if max(self.k, self.n) > 65535:
            return "npu_grouped_matmul takes k and n of at most 65,535"
        if len(self.group_sizes) > 1024:
            return "npu_grouped_matmul takes at most 1,024 groups"
        if self.group_list_type and len(self.group_sizes) == 1:
            return "npu_grouped_matmul takes no list of sizes for a single group"
        return None

    def cost(self) -> float:
        return 2.0 * sum(self.group_sizes) * self.k * self.n + super().cost()
