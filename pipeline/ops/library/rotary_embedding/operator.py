"""y = x * cos + turned(x) * sin, where each pair (a, b) of a head turns into (-b, a)."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from pipeline.ops import DType, FieldError, Input, Operator, Uniform, at_least, one_of


@dataclass(frozen=True, kw_only=True)
class RotaryEmbedding(Operator):
    """Rotate pairs of each head's elements, by tables of cosines and sines that the heads share."""

    name = "rotary_embedding"
    vendor_api = "torch_npu.npu_rotary_mul"
    grows = "tokens"
    example: ClassVar = {"tokens": 33, "heads": 3, "dtype": "float16"}

    tokens: int
    heads: int
    dtype: DType
    head_dim: int = 128
    pairing: Literal["half", "interleave"] = "half"  # i with i + head_dim / 2, or 2i with 2i + 1

    def __post_init__(self) -> None:
        at_least(self, 1, "tokens", "heads", "head_dim")
        one_of(self, "dtype", "float16", "bfloat16", "float32")
        if self.head_dim % 2:
            raise FieldError("head_dim", f"must be even, got {self.head_dim}")

    def inputs(self) -> dict[str, Input]:
        table = Input((self.tokens, 1, self.head_dim), self.dtype, Uniform(-1, 1))
        return {"x": Input((self.tokens, self.heads, self.head_dim), self.dtype), "cos": table, "sin": table}

    def output_dtypes(self) -> dict[str, DType | str]:
        return {"y": self.dtype}

    def reference(self, x: Any, cos: Any, sin: Any) -> Any:
        if self.pairing == "half":
            a, b = np.split(x, 2, axis=-1)
            turned = np.concatenate([-b, a], axis=-1)
        else:
            turned = np.stack([-x[..., 1::2], x[..., ::2]], axis=-1).reshape(x.shape)
        return x * cos + turned * sin

    def kernel(self, x: Any, cos: Any, sin: Any) -> Any:
        half = self.head_dim // 2
        a, b = (slice(half), slice(half, None)) if self.pairing == "half" else (slice(0, None, 2), slice(1, None, 2))
        wide = x.float()
        y = wide * cos
        y[..., a] -= wide[..., b] * sin[..., a]
        y[..., b] += wide[..., a] * sin[..., b]
        return y.to(x.dtype)

    def kernel_ascend(self, x: Any, cos: Any, sin: Any) -> Any:
        import torch_npu

        # As one batch of layout BSND, which older releases need.
        return torch_npu.npu_rotary_mul(x[None], cos[None], sin[None], rotary_mode=self.pairing)[0]

    def unsupported(self, chip: str) -> str | None:
        widest = 1024 if chip == "950" else 894
        if self.head_dim > widest:
            return f"on {chip}, npu_rotary_mul takes a head_dim of at most {widest}"
        if chip != "950" and self.heads >= 1000:
            return f"on {chip}, npu_rotary_mul takes fewer than 1,000 heads"
        return None
