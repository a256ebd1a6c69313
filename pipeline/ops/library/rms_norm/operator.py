"""y = x / sqrt(mean(x^2) + eps) * gamma, for each row."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pipeline.ops import DType, Input, Normal, Operator, at_least, one_of


@dataclass(frozen=True, kw_only=True)
class RmsNorm(Operator):
    """Divide each row by its root mean square, and scale it by gamma."""

    name = "rms_norm"
    vendor_api = "torch_npu.npu_rms_norm"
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
            "gamma": Input((self.hidden,), self.dtype, Normal(1, 0.5)),
        }

    def output_dtypes(self) -> dict[str, DType | str]:
        return {"y": self.dtype}

    def reference(self, x: Any, gamma: Any) -> Any:
        return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + self.eps) * gamma

    def kernel(self, x: Any, gamma: Any) -> Any:
        wide = x.float()
        return (wide * (wide.square().mean(-1, keepdim=True) + self.eps).rsqrt() * gamma).to(x.dtype)

    def kernel_ascend(self, x: Any, gamma: Any) -> Any:
        import torch_npu

        return torch_npu.npu_rms_norm(x, gamma, self.eps)[0]
