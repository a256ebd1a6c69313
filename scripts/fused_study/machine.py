"""The arithmetic of a tiled kernel, and the one fault that may be planted in it."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

TILE = 32


def tiles(length: int, size: int = TILE) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


@dataclass
class Machine:
    """Works in float32, and rounds a product's operands to `dtype` as a matrix unit does."""

    dtype: torch.dtype
    planted: str = ""
    offered: dict[str, None] = field(default_factory=dict)  # every fault that the kernel asked about, in order

    def fault(self, name: str) -> bool:
        self.offered[name] = None
        return name == self.planted

    def narrow(self, x: Tensor) -> Tensor:
        return x.to(self.dtype).float()

    def dot(self, a: Tensor, b: Tensor) -> Tensor:
        a, b = self.narrow(a), self.narrow(b)
        return self._accumulate([a[..., tile] @ b[..., tile, :] for tile in tiles(a.shape[-1], 16)], "a product")

    def sum(self, x: Tensor) -> Tensor:
        """Over the last axis, which stays."""
        return self._accumulate([x[..., tile].sum(-1, keepdim=True) for tile in tiles(x.shape[-1], 8)], "a sum")

    def mean(self, x: Tensor) -> Tensor:
        count = x.shape[-1]
        return self.sum(x) * (1 / (count + -count % TILE if self.fault("padding counted in a mean") else count))

    def log_sum_exp(self, x: Tensor) -> Tensor:
        """Online, over the last axis, which stays."""
        peak, total = torch.full_like(x[..., :1], -1e30), torch.zeros_like(x[..., :1])
        for tile in tiles(x.shape[-1]):
            higher = torch.maximum(peak, x[..., tile].amax(-1, keepdim=True))
            kept = 1 if self.fault("sum not rescaled to a new maximum") else (peak - higher).exp()
            peak, total = higher, total * kept + (x[..., tile] - higher).exp().sum(-1, keepdim=True)
        if self.fault("zero padding in a softmax"):
            total = total + -x.shape[-1] % TILE * (-peak).exp()
        return peak + total.log()

    def _accumulate(self, parts: list[Tensor], what: str) -> Tensor:
        if len(parts) > 1 and self.fault(f"lost tail of {what}"):
            parts = parts[:-1]
        coarse = self.fault(f"16-bit accumulator in {what}")
        total = torch.zeros_like(parts[0])
        for part in parts:
            total = total + part
            if coarse:
                total = total.to(torch.float16 if self.dtype is torch.float32 else self.dtype).float()
        return total
