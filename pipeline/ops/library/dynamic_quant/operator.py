"""scale = max(|x * smooth|) / 127 and y = round(x * smooth / scale), for each row."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pipeline.ops import DType, Input, Operator, Uniform, at_least, one_of


@dataclass(frozen=True, kw_only=True)
class DynamicQuant(Operator):
    """Quantise each row to int8, symmetrically, by a scale of its own."""

    name = "dynamic_quant"
    vendor_api = "torch_npu.npu_dynamic_quant"
    grows = "rows"
    example: ClassVar = {"rows": 33, "hidden": 1000, "dtype": "float16"}

    rows: int
    hidden: int  # the length of a row
    dtype: DType
    smoothed: bool = False  # first multiply each column by a factor

    def __post_init__(self) -> None:
        at_least(self, 1, "rows", "hidden")
        one_of(self, "dtype", "float16", "bfloat16")

    def inputs(self) -> dict[str, Input | None]:
        return {
            "x": Input((self.rows, self.hidden), self.dtype),
            "smooth": Input((self.hidden,), self.dtype, Uniform(0.25, 2)) if self.smoothed else None,
        }

    def output_dtypes(self) -> dict[str, DType | str]:
        return {"y": "int8", "scale": "float32"}

    def reference(self, x: Any, smooth: Any) -> Any:
        if smooth is not None:
            x = x * smooth
        scale = np.abs(x).max(axis=-1) / 127
        return np.rint(x / np.where(scale > 0, scale, 1)[:, None]), scale

    def kernel(self, x: Any, smooth: Any) -> Any:
        import torch

        wide = x.float() if smooth is None else x.float() * smooth
        peak = wide.abs().amax(-1)
        return (wide / peak[:, None] * 127).nan_to_num().round().to(torch.int8), peak / 127

    def kernel_ascend(self, x: Any, smooth: Any) -> Any:
        import torch_npu

        return torch_npu.npu_dynamic_quant(x, smooth_scales=smooth)
