"""y = exp(x) / sum(exp(x)), for each row."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pipeline.ops import DType, Input, Normal, Operator, at_least, one_of


@dataclass(frozen=True, kw_only=True)
class Softmax(Operator):
    """Turn each row of logits into probabilities."""

    name = "softmax"
    vendor_api = "torch.softmax"
    grows = "rows"
    example: ClassVar = {"rows": 33, "columns": 1000, "dtype": "float16"}

    rows: int
    columns: int
    dtype: DType

    def __post_init__(self) -> None:
        at_least(self, 1, "rows", "columns")
        one_of(self, "dtype", "float16", "bfloat16", "float32")

    def inputs(self) -> dict[str, Input]:
        return {"x": Input((self.rows, self.columns), self.dtype, Normal(0, 2))}

    def output_dtypes(self) -> dict[str, DType | str]:
        return {"y": self.dtype}

    def reference(self, x: Any) -> Any:
        powers = np.exp(x - x.max(axis=-1, keepdims=True))
        return powers / powers.sum(axis=-1, keepdims=True)

    def kernel(self, x: Any) -> Any:
        return x.float().softmax(-1).to(x.dtype)

    def kernel_ascend(self, x: Any) -> Any:
        import torch

        return torch.softmax(x, -1)
