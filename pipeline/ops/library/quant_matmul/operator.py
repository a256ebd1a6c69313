"""out = (x @ weight) * x_scale[row] * weight_scale[column] + bias."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from pipeline.ops import DType, Input, Operator, Uniform, at_least, one_of


@dataclass(frozen=True, kw_only=True)
class QuantMatmul(Operator):
    """W8A8: multiply int8 matrices exactly, then scale each row and each column."""

    name = "quant_matmul"
    vendor_api = "torch_npu.npu_quant_matmul"
    grows = "m"
    example: ClassVar = {"m": 33, "k": 200, "n": 70, "dtype": "bfloat16"}

    m: int
    k: int  # x is [m, k] and weight [k, n]
    n: int
    dtype: DType  # of the output
    biased: bool = False  # add a float32 bias after scaling
    weight_format: Literal["FRACTAL_NZ", "ND"] = "FRACTAL_NZ"

    def __post_init__(self) -> None:
        at_least(self, 1, "m", "k", "n")
        one_of(self, "dtype", "float16", "bfloat16")

    def inputs(self) -> dict[str, Input | None]:
        whole, scales = Uniform(-128, 127), Uniform(0.001, 0.01)
        return {
            "x": Input((self.m, self.k), "int8", whole),
            "weight": Input((self.k, self.n), "int8", whole, format=self.weight_format),
            "x_scale": Input((self.m,), "float32", scales),
            "weight_scale": Input((self.n,), "float32", scales),
            "bias": Input((self.n,), "float32") if self.biased else None,
        }

    def output_dtypes(self) -> dict[str, DType | str]:
        return {"out": self.dtype}

    def reference(self, x: Any, weight: Any, x_scale: Any, weight_scale: Any, bias: Any) -> Any:
        out = (x.astype(np.int32) @ weight.astype(np.int32)) * weight_scale * x_scale[:, None]
        return out if bias is None else out + bias

    def kernel(self, x: Any, weight: Any, x_scale: Any, weight_scale: Any, bias: Any) -> Any:
        import torch

        sums = (x.double() @ weight.double()).float()  # exact until narrowed; not every device multiplies integers
        out = sums * torch.outer(x_scale, weight_scale)
        return (out if bias is None else out + bias).to(getattr(torch, self.dtype.name))

    def kernel_ascend(self, x: Any, weight: Any, x_scale: Any, weight_scale: Any, bias: Any) -> Any:
        import torch
        import torch_npu

        dtype = getattr(torch, self.dtype.name)
        return torch_npu.npu_quant_matmul(
            x, weight, weight_scale, pertoken_scale=x_scale, bias=bias, output_dtype=dtype
        )

    def unsupported(self, chip: str) -> str | None:
        if max(self.k, self.n) > 65535:
            return "npu_quant_matmul takes k and n of at most 65,535"
        if self.weight_format == "FRACTAL_NZ" and 1 in (self.k, self.n):
            return "npu_quant_matmul takes no FRACTAL_NZ weight whose k or n is 1"
        return None

    def cost(self) -> float:
        return 2.0 * self.m * self.k * self.n + super().cost()
