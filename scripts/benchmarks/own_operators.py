"""The benchmark's plugin: plain formulas, as a user would write them."""

from typing import Any

import numpy as np

from pipeline.ops import DType, Input, Normal, Operator, Uniform


class RmsNorm(Operator):
    name = "own_rms_norm"

    rows: int
    hidden: int

    def inputs(self) -> dict[str, Any]:
        return {"x": Input((self.rows, self.hidden), "float16"), "gamma": Input((self.hidden,), "float16")}

    def reference(self, x: Any, gamma: Any) -> Any:
        return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-6) * gamma

    def kernel(self, x: Any, gamma: Any) -> Any:
        wide = x.float()
        return (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * gamma).to(x.dtype)


class TorchRmsNorm(RmsNorm):
    name = "torch_rms_norm"
    library = "torch"

    def reference(self, x: Any, gamma: Any) -> Any:
        return x * ((x * x).mean(-1, keepdim=True) + 1e-6).rsqrt() * gamma


class Attention(Operator):
    name = "own_attention"
    library = "torch"

    heads: int
    tokens: int
    depth: int

    def inputs(self) -> dict[str, Any]:
        return dict.fromkeys("qkv", Input((self.heads, self.tokens, self.depth), "float16"))

    def reference(self, q: Any, k: Any, v: Any) -> Any:
        return (q @ k.mT / self.depth**0.5).softmax(-1) @ v


class Gather(Operator):
    name = "own_gather"

    rows: int
    hidden: int

    def inputs(self) -> dict[str, Any]:
        table = Input((self.rows, self.hidden), "float16")
        return {"table": table, "indices": Input((self.rows,), "int64", Uniform(0, self.rows - 1))}

    def reference(self, table: Any, indices: Any) -> Any:
        return table[indices]


class Outer(Operator):
    """A large output from small inputs."""

    name = "outer"

    rows: int
    columns: int
    dtype: DType

    def inputs(self) -> dict[str, Any]:
        fill = Normal() if self.dtype.inexact else Uniform(-9, 9)
        shapes = {"a": (self.rows, 1), "b": (self.columns,), "c": (self.columns,)}
        return {name: Input(shape, self.dtype, fill) for name, shape in shapes.items()}

    def reference(self, a: Any, b: Any, c: Any) -> Any:
        return a * b + c

    def kernel(self, a: Any, b: Any, c: Any) -> Any:
        return (a * b).add_(c)


class Masked(Outer):
    """Half of it is -inf, as attention's scores are."""

    name = "masked"

    def reference(self, a: Any, b: Any, c: Any) -> Any:
        return np.where(c > 0, a * b + c, -np.inf)

    def kernel(self, a: Any, b: Any, c: Any) -> Any:
        return (a * b).add_(c).masked_fill_(c <= 0, -np.inf)
