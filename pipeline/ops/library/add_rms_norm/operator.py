"""total = x + residual, and y = total / sqrt(mean(total^2) + eps) * gamma, for each row."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pipeline.ops import DType, Input, Normal, Operator, at_least, one_of


@dataclass(frozen=True, kw_only=True)
class AddRmsNorm(Operator):
    """Add a residual, and give the RMS norm of the sum and the sum itself."""

    name = "add_rms_norm"
    vendor_api = "torch_npu.npu_add_rms_norm"
    grows = "rows"
    example: ClassVar = {"rows": 33, "hidden": 1000, "dtype": "float16"}

    rows: int
    hidden: int  # the length of a row
    dtype: DType
    eps: float = 1e-6  # added under the root

    def __post_init__(self) -> None:
        at_least(self, 1, "rows", "hidden")
        at_least(self, 0, "eps")
        one_of(self, "dtype", "float16", "bfloat16", "float32")

    def inputs(self) -> dict[str, Input]:
        return {
            "x": Input((self.rows, self.hidden), self.dtype),
            "residual": Input((self.rows, self.hidden), self.dtype),
            "gamma": Input((self.hidden,), self.dtype, Normal(1, 0.5)),
        }

    def output_dtypes(self) -> dict[str, DType | str]:
        return {"y": self.dtype, "total": self.dtype}

    def reference(self, x: Any, residual: Any, gamma: Any) -> Any:
        total = x + residual
        return total / np.sqrt(np.mean(total * total, axis=-1, keepdims=True) + self.eps) * gamma, total

    def kernel(self, x: Any, residual: Any, gamma: Any) -> Any:
        total = x.float() + residual
        y = total * (total.square().mean(-1, keepdim=True) + self.eps).rsqrt() * gamma
        return y.to(x.dtype), total.to(x.dtype)

    def kernel_ascend(self, x: Any, residual: Any, gamma: Any) -> Any:
        import torch_npu

        y, _, total = torch_npu.npu_add_rms_norm(x, residual, gamma, self.eps)
        return y, total
