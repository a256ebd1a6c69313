"""Score the experts, keep the best groups of them, and give the k best of those with their weights."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from pipeline.ops import DType, FieldError, Input, Normal, Operator, at_least, one_of


@dataclass(frozen=True, kw_only=True)
class MoeGatingTopK(Operator):
    """Choose each token's k best experts, best first, and weigh them."""

    name = "moe_gating_top_k"
    vendor_api = "torch_npu.npu_moe_gating_top_k"
    precision = "fused"  # scores in 16 bits would tie so often that few choices could be judged
    grows = "tokens"
    example: ClassVar = {"tokens": 33, "experts": 64, "k": 6, "dtype": "float32"}

    tokens: int
    experts: int
    k: int
    dtype: DType
    scoring: Literal["softmax", "sigmoid"] = "softmax"  # the chosen sigmoid scores are divided by their sum
    biased: bool = False  # a bias moves the choice, and not the weights
    groups: int = 1  # of neighbouring experts
    kept_groups: int = 1  # the choice is made within so many best groups
    group_score: Literal["max", "top2"] = "max"  # a group's best score, or the sum of its best two
    scale: float = 1.0  # multiplies the weights

    def __post_init__(self) -> None:
        at_least(self, 1, "tokens", "experts", "k", "groups", "kept_groups")
        one_of(self, "dtype", "float16", "bfloat16", "float32")
        size, rest = divmod(self.experts, self.groups)
        if rest:
            raise FieldError("groups", f"must divide the {self.experts} experts, got {self.groups}")
        if self.kept_groups > self.groups:
            raise FieldError("kept_groups", f"there are {self.groups} groups, got {self.kept_groups}")
        if self.k > size * self.kept_groups:
            raise FieldError("k", f"the kept groups hold {size * self.kept_groups} experts, got {self.k}")
        if self.group_score == "top2" and size < 2:
            raise FieldError("group_score", "top2 needs two experts in a group")

    def inputs(self) -> dict[str, Input | None]:
        return {
            "logits": Input((self.tokens, self.experts), self.dtype),
            "bias": Input((self.experts,), self.dtype, Normal(0, 0.05)) if self.biased else None,
        }

    def output_dtypes(self) -> dict[str, DType | str]:
        return {"weights": self.dtype, "indices": "int32"}

    def reference(self, logits: Any, bias: Any) -> Any:
        if self.scoring == "sigmoid":
            scores = 1 / (1 + np.exp(-logits))
        else:
            powers = np.exp(logits - logits.max(axis=1, keepdims=True))
            scores = powers / powers.sum(axis=1, keepdims=True)
        merit = scores if bias is None else scores + bias
        if self.kept_groups < self.groups:
            grouped = merit.reshape(self.tokens, self.groups, -1)
            best = np.sort(grouped)[..., -2:].sum(axis=-1) if self.group_score == "top2" else grouped.max(axis=-1)
            kept = (np.argsort(-best)[:, : self.kept_groups, None] == np.arange(self.groups)).any(axis=1)
            merit = np.where(kept[..., None], grouped, -np.inf).reshape(merit.shape)
        indices = np.argsort(-merit)[:, : self.k]
        weights = np.take_along_axis(scores, indices, axis=1)
        if self.scoring == "sigmoid":
            weights = weights / (weights.sum(axis=1, keepdims=True) + 1e-20)
        return weights * self.scale, indices

    def kernel(self, logits: Any, bias: Any) -> Any:
        scores = logits.float().sigmoid() if self.scoring == "sigmoid" else logits.float().softmax(1)
        merit = (scores + (0 if bias is None else bias)).reshape(self.tokens, self.groups, -1)
        ranks = merit.topk(2 if self.group_score == "top2" else 1).values.sum(2)
        dropped = ranks.topk(self.groups - self.kept_groups, largest=False).indices
        penalty = ranks.new_zeros(ranks.shape).scatter_(1, dropped, float("inf"))
        indices = (merit - penalty[..., None]).flatten(1).topk(self.k).indices
        weights = scores.gather(1, indices)
        total = weights.sum(1, keepdim=True) + 1e-20 if self.scoring == "sigmoid" else 1
        return (weights * (self.scale / total)).to(logits.dtype), indices.int()

    def kernel_ascend(self, logits: Any, bias: Any) -> Any:
        import torch_npu

        return torch_npu.npu_moe_gating_top_k(
            logits,
            self.k,
            bias=bias,
            k_group=self.kept_groups,
            group_count=self.groups,
            group_select_mode=int(self.group_score == "top2"),
            norm_type=int(self.scoring == "sigmoid"),
            routed_scaling_factor=self.scale,
        )[:2]

    def unsupported(self, chip: str) -> str | None:
        size = self.experts // self.groups
        if size <= 2:
            return "npu_moe_gating_top_k needs more than 2 experts in a group"
        if (size + -size % 32) * self.groups > 2048:
            return "npu_moe_gating_top_k takes at most 2,048 experts, with each group padded to a multiple of 32"
        return None
