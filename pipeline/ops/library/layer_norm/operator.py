"""y = (x - mean(x)) / sqrt(var(x) + eps) * gamma + beta, for each row."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pipeline.ops import DType, Input, Normal, Operator, at_least, one_of


@dataclass(frozen=True, kw_only=True)
class LayerNorm(Operator):
    """Give each row a mean of 0 and a variance of 1, then scale by gamma and add beta."""

    name = "layer_norm"
    vendor_api = "torch.nn.functional.layer_norm"
    grows = "rows"
    example: ClassVar = {"rows": 33, "hidden": 1000, "dtype": "float16"}

    rows: int
    hidden: int  # the length of a row
    dtype: DType
    eps: float = 1e-5  # added under the root

    def __post_init__(self) -> None:
        at_least(self, 1, "rows", "hidden")
        at_least(self, 0, "eps")
        one_of(self, "dtype", "float16", "bfloat16", "float32")

    def inputs(self) -> dict[str, Input]:
        return {
            "x": Input((self.rows, self.hidden), self.dtype, Normal(0.5, 1)),  # off centre, so that the mean matters
            "gamma": Input((self.hidden,), self.dtype, Normal(1, 0.5)),
            "beta": Input((self.hidden,), self.dtype, Normal(0, 0.5)),
        }

    def output_dtypes(self) -> dict[str, DType | str]:
        return {"y": self.dtype}

    def reference(self, x: Any, gamma: Any, beta: Any) -> Any:
        centred = x - x.mean(axis=-1, keepdims=True)
        return centred / np.sqrt(np.mean(centred * centred, axis=-1, keepdims=True) + self.eps) * gamma + beta

    def kernel(self, x: Any, gamma: Any, beta: Any) -> Any:
        import torch

        return torch.nn.functional.layer_norm(x.float(), gamma.shape, gamma.float(), beta.float(), self.eps).to(x.dtype)

    def kernel_ascend(self, x: Any, gamma: Any, beta: Any) -> Any:
        import torch

        return torch.nn.functional.layer_norm(x, gamma.shape, gamma, beta, self.eps)
