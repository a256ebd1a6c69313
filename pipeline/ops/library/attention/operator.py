"""out = softmax(query @ key.T * scale) @ value, for each sequence and head."""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np

from pipeline.ops import DType, FieldError, Input, Operator, Tensor, at_least, default, one_of


@dataclass(frozen=True, kw_only=True)
class Attention(Operator):
    """Attention over sequences of any lengths, packed end to end; causal or not, with grouped queries."""

    name = "attention"
    vendor_api = "torch_npu.npu_fusion_attention"
    example: ClassVar = {"q_lens": [33, 1, 70], "k_lens": [33, 50, 90], "heads": 4, "kv_heads": 2, "dtype": "float16"}

    q_lens: tuple[int, ...]  # one for each sequence
    k_lens: tuple[int, ...]
    heads: int
    kv_heads: int  # neighbouring query heads share one
    dtype: DType
    head_dim: int = 128
    causal: bool = True  # a sequence's last query sees all its keys, and each earlier one a key fewer
    scale: float | None = None  # of the scores; 1 / sqrt(head_dim) if left out

    def __post_init__(self) -> None:
        at_least(self, 0, "q_lens", "k_lens")
        at_least(self, 1, "heads", "kv_heads", "head_dim")
        default(self, "scale", self.head_dim**-0.5)
        one_of(self, "dtype", "float16", "bfloat16", "float32")
        if not any(self.q_lens):
            raise FieldError("q_lens", "expected at least one query")
        if len(self.k_lens) != len(self.q_lens):
            raise FieldError("k_lens", f"expected {len(self.q_lens)} lengths like q_lens, got {len(self.k_lens)}")
        for queries, keys in zip(self.q_lens, self.k_lens, strict=True):
            if keys < (queries if self.causal else min(queries, 1)):
                raise FieldError("k_lens", f"with {queries} queries and {keys} keys, the first query sees no key")
        if max(sum(self.q_lens), sum(self.k_lens)) >= 2**31:
            raise FieldError("k_lens", "the sums of the lengths must fit in int32")
        if self.heads % self.kv_heads:
            raise FieldError("kv_heads", f"must divide the {self.heads} heads, got {self.kv_heads}")

    def inputs(self) -> dict[str, Input | Tensor]:
        keys = Input((sum(self.k_lens), self.kv_heads, self.head_dim), self.dtype)
        return {
            "query": Input((sum(self.q_lens), self.heads, self.head_dim), self.dtype),
            "key": keys,
            "value": keys,
            "q_ends": Tensor.from_values(list(accumulate(self.q_lens)), "int32"),
            "k_ends": Tensor.from_values(list(accumulate(self.k_lens)), "int32"),
        }

    def output_dtypes(self) -> dict[str, DType | str]:
        return {"out": self.dtype}

    def reference(self, query: Any, key: Any, value: Any, q_ends: Any, k_ends: Any) -> Any:
        out = np.zeros_like(query)
        for q_end, k_end, queries, keys in zip(q_ends, k_ends, self.q_lens, self.k_lens, strict=True):
            q, k = slice(q_end - queries, q_end), slice(k_end - keys, k_end)
            visible = np.tri(queries, keys, keys - queries if self.causal else keys, dtype=bool)
            for head in range(self.heads):
                shared = head * self.kv_heads // self.heads
                scores = np.where(visible, query[q, head] @ key[k, shared].T * self.scale, -np.inf)
                powers = np.exp(scores - scores.max(axis=1, keepdims=True, initial=-np.inf))
                out[q, head] = powers / powers.sum(axis=1, keepdims=True) @ value[k, shared]
        return out

    def kernel(self, query: Any, key: Any, value: Any) -> Any:
        import torch

        key, value = (x.repeat_interleave(self.heads // self.kv_heads, 1) for x in (key, value))
        outs = []
        for sequence in zip(query.split(self.q_lens), key.split(self.k_lens), value.split(self.k_lens), strict=True):
            q, k, v = (x.float().transpose(0, 1)[None] for x in sequence)
            seen = q.new_ones(q.shape[2], k.shape[2]).tril(k.shape[2] - q.shape[2]).bool() if self.causal else None
            outs.append(torch.nn.functional.scaled_dot_product_attention(q, k, v, seen, scale=self.scale)[0])
        return torch.cat(outs, 1).transpose(0, 1).to(query.dtype).contiguous()

    def kernel_ascend(self, query: Any, key: Any, value: Any) -> Any:
        import torch_npu

        return torch_npu.npu_fusion_attention(
            query,
            key,
            value,
            self.heads,
            "TND",
            atten_mask=_causal_mask(query.device) if self.causal else None,
            sparse_mode=3 if self.causal else 0,
            scale=self.scale,
            actual_seq_qlen=list(accumulate(self.q_lens)),
            actual_seq_kvlen=list(accumulate(self.k_lens)),
        )[0]

    def unsupported(self, chip: str) -> str | None:
        limits = {
            "heads": (self.heads, 256),
            "elements in a head": (self.head_dim, 768),
            "sequences": (len(self.q_lens), 1024),
            "tokens": (max(sum(self.q_lens), sum(self.k_lens)), 2**20),
        }
        over = (f"npu_fusion_attention takes at most {most:,} {what}" for what, (n, most) in limits.items() if n > most)
        return next(over, None)

    def cost(self) -> float:
        pairs = sum(queries * keys for queries, keys in zip(self.q_lens, self.k_lens, strict=True))
        return 4.0 * pairs * self.heads * self.head_dim + super().cost()


@cache
def _causal_mask(device: Any) -> Any:
    """The vendor takes this one mask for all lengths. True hides a key."""
    import torch

    return torch.ones(2048, 2048, dtype=torch.bool).triu(1).to(device)
