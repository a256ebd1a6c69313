"""y = gate * sigmoid(gate) * up, where each row of x is a gate and then an up half."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pipeline.ops import DType, Input, Normal, Operator, at_least, one_of


@dataclass(frozen=True, kw_only=True)
class Swiglu(Operator):
    """Multiply the SiLU of each row's first half by its second half."""

    name = "swiglu"
    vendor_api = "torch_npu.npu_swiglu"
    grows = "rows"
    example: ClassVar = {"rows": 33, "hidden": 1000, "dtype": "float16"}

    rows: int
    hidden: int  # of the output
    dtype: DType

    def __post_init__(self) -> None:
        at_least(self, 1, "rows", "hidden")
        one_of(self, "dtype", "float16", "bfloat16", "float32")

    def inputs(self) -> dict[str, Input]:
        return {"x": Input((self.rows, 2 * self.hidden), self.dtype, Normal(0, 2))}

    def output_dtypes(self) -> dict[str, DType | str]:
        return {"y": self.dtype}

    def reference(self, x: Any) -> Any:
        gate, up = x[:, : self.hidden], x[:, self.hidden :]
        return gate / (1 + np.exp(-gate)) * up

    def kernel(self, x: Any) -> Any:
        import torch

        gate, up = x.float().chunk(2, -1)
        return (torch.nn.functional.silu(gate) * up).to(x.dtype)

    def kernel_ascend(self, x: Any) -> Any:
        import torch_npu

        return torch_npu.npu_swiglu(x.contiguous(), dim=-1)  # the vendor takes no strided tensor
