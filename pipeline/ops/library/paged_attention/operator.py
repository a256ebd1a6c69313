"""out = softmax(query @ key.T * scale) @ value for one query a sequence, whose keys lie in the blocks of a table."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pipeline.ops import DType, FieldError, Input, Operator, Tensor, Uniform, at_least, default, one_of


@dataclass(frozen=True, kw_only=True)
class PagedAttention(Operator):
    """One step of decoding: each sequence's query attends to keys that a block table finds in a cache."""

    name = "paged_attention"
    vendor_api = "torch_npu.npu_fused_infer_attention_score"
    example: ClassVar = {"k_lens": [1, 129, 300], "heads": 4, "kv_heads": 2, "dtype": "float16"}

    k_lens: tuple[int, ...]  # one for each sequence
    heads: int
    kv_heads: int  # neighbouring query heads share one
    dtype: DType
    head_dim: int = 128
    block_size: int = 128  # keys in a block
    scale: float | None = None  # of the scores; 1 / sqrt(head_dim) if left out

    def __post_init__(self) -> None:
        at_least(self, 1, "k_lens", "heads", "kv_heads", "head_dim", "block_size")
        default(self, "scale", self.head_dim**-0.5)
        one_of(self, "dtype", "float16", "bfloat16", "float32")
        if not self.k_lens:
            raise FieldError("k_lens", "expected at least one sequence")
        if max(self.k_lens) >= 2**31:
            raise FieldError("k_lens", "must fit in int32")
        if self.heads % self.kv_heads:
            raise FieldError("kv_heads", f"must divide the {self.heads} heads, got {self.kv_heads}")

    @property
    def _blocks(self) -> list[int]:
        return [-(-length // self.block_size) for length in self.k_lens]

    def inputs(self) -> dict[str, Input | Tensor | None]:
        cache = Input((sum(self._blocks) + 1, self.block_size, self.kv_heads, self.head_dim), self.dtype)
        return {
            "query": Input((len(self.k_lens), self.heads, self.head_dim), self.dtype),
            "key_cache": cache,
            "value_cache": cache,
            "block_table": self._table(np.arange(sum(self._blocks) + 1)),
            "lengths": Tensor.from_values(self.k_lens, "int32"),
        }

    def _table(self, order: Any) -> Tensor:
        """The last block belongs to no sequence, and fills the entries past a sequence's end."""
        table = np.full((len(self.k_lens), max(self._blocks)), order[-1])
        table[np.arange(table.shape[1]) < np.array(self._blocks)[:, None]] = order[:-1]
        return Tensor.from_values(table, "int32")

    def arrange(self, inputs: dict[str, Any], draw: Any) -> dict[str, Any]:
        """Shuffle the blocks so that none keeps its place, and a kernel that ignores the table cannot pass."""
        lots = draw("block_table", Input((sum(self._blocks) + 1,), "int32", Uniform(0, 2**31 - 1)))
        cycle = np.argsort(lots.values(), kind="stable")
        return inputs | {"block_table": self._table(np.roll(cycle, 1)[np.argsort(cycle)])}

    def output_dtypes(self) -> dict[str, DType | str]:
        return {"out": self.dtype}

    def reference(self, query: Any, key_cache: Any, value_cache: Any, block_table: Any, lengths: Any) -> Any:
        outs = []
        for q, table, length in zip(query, block_table, lengths, strict=True):
            block, slot = np.divmod(np.arange(length), self.block_size)
            key, value = key_cache[table[block], slot], value_cache[table[block], slot]  # [length, kv_heads, head_dim]
            scores = q.reshape(self.kv_heads, -1, self.head_dim) @ key.transpose(1, 2, 0) * self.scale
            powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
            outs.append(powers / powers.sum(axis=-1, keepdims=True) @ value.transpose(1, 0, 2))
        return np.stack(outs).reshape(query.shape)

    def kernel(self, query: Any, key_cache: Any, value_cache: Any, block_table: Any) -> Any:
        import torch

        out = torch.empty_like(query, memory_format=torch.contiguous_format)
        for row, length in enumerate(self.k_lens):
            k, v = (
                cache[block_table[row].long()].flatten(0, 1)[:length].repeat_interleave(self.heads // self.kv_heads, 1)
                for cache in (key_cache, value_cache)
            )
            weights = torch.einsum("hd,khd->hk", query[row].float() * self.scale, k.float()).softmax(-1)
            out[row] = torch.einsum("hk,khd->hd", weights, v.float())
        return out

    def kernel_ascend(self, query: Any, key_cache: Any, value_cache: Any, block_table: Any) -> Any:
        import torch_npu

        out, _ = torch_npu.npu_fused_infer_attention_score(
            query.flatten(1)[:, None].contiguous(),  # the vendor takes no strided tensor
            key_cache.flatten(2).contiguous(),
            value_cache.flatten(2).contiguous(),
            input_layout="BSH",
            num_heads=self.heads,
            num_key_value_heads=self.kv_heads,
            scale=self.scale,
            block_table=block_table,
            block_size=self.block_size,
            actual_seq_lengths_kv=list(self.k_lens),
        )
        return out.view(query.shape)

    def unsupported(self, chip: str) -> str | None:
        limits = {
            "float32": self.dtype.name == "float32",
            "more than 256 heads, or 64 to a key head": self.heads > min(256, 64 * self.kv_heads),
            "a head_dim other than a multiple of 16 up to 512": self.head_dim % 16 or self.head_dim > 512,
            "a block_size other than a multiple of 16 up to 512": self.block_size % 16 or self.block_size > 512,
            "more than 65,535 elements in a token's keys": self.kv_heads * self.head_dim > 65535,
            "more than 65,536 sequences": len(self.k_lens) > 65536,
            "more than 262,144 keys": max(self.k_lens) > 262144,
        }
        return next((f"npu_fused_infer_attention_score refuses {what}" for what, met in limits.items() if met), None)
