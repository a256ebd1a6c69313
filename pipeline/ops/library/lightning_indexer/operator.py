"""For each query, the keys with the highest score = sum over heads of weight * relu(query . key)."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, ClassVar, Literal

import numpy as np

from pipeline.core.dtypes import BFLOAT16, DTYPES, FLOAT16, FLOAT32, Array, DType, decode
from pipeline.core.errors import FieldError
from pipeline.core.judges import Output
from pipeline.core.tensors import Slot, Tensor
from pipeline.core.tolerance import Tolerance
from pipeline.numerics.outputs import fixed
from pipeline.ops.checking import at_least, default, one_of
from pipeline.ops.inputs import Input, Uniform
from pipeline.ops.library.lightning_indexer.batches import Batch, rank
from pipeline.ops.operator import Draw, Operator

INT32 = DTYPES["int32"]
_KEYWORDS = (
    *("actual_seq_lengths_query", "actual_seq_lengths_key", "block_table"),
    *("layout_query", "layout_key", "sparse_count", "sparse_mode", "return_value"),
)


@dataclass(frozen=True, kw_only=True)
class LightningIndexer(Operator):
    """Find the keys that score highest for each query."""

    name = "lightning_indexer"
    vendor_api = "torch_npu.npu_lightning_indexer"
    no_stress = ("layout",)  # the vendor's kernel is not known to take strided tensors
    example: ClassVar = {"q_lens": [3, 1], "k_lens": [200, 70], "heads": 8, "sparse_count": 64}

    q_lens: tuple[int, ...]
    k_lens: tuple[int, ...]
    heads: int
    head_dim: int = 128
    dtype: DType = BFLOAT16
    layout_query: Literal["BSND", "TND"] = "BSND"
    layout_key: Literal["BSND", "TND", "PA_BSND"] = "BSND"
    block_size: int = 128
    sparse_count: int = 2048
    sparse_mode: Literal[0, 3] = 3  # every key is visible; or causal, aligned at the last query and key
    return_value: bool = False
    weights_dtype: DType | None = None
    q_seq: int | None = None  # the padded lengths of a BSND query and key
    k_seq: int | None = None
    block_num: int | None = None  # blocks of paged keys, and columns of their table
    table_width: int | None = None
    pass_lengths: bool = True  # false leaves out the lengths of BSND tensors

    def __post_init__(self) -> None:
        at_least(self, 0, "q_lens", "k_lens")
        at_least(self, 1, "heads", "head_dim", "block_size", "sparse_count")
        default(self, "weights_dtype", self.dtype)
        one_of(self, "dtype", BFLOAT16, FLOAT16)
        one_of(self, "weights_dtype", self.dtype, FLOAT32)
        if not self.q_lens:
            raise FieldError("q_lens", "expected at least one batch")
        if len(self.k_lens) != len(self.q_lens):
            raise FieldError("k_lens", f"expected {len(self.q_lens)} lengths like q_lens, got {len(self.k_lens)}")
        if self.layout_key not in (self.layout_query, "PA_BSND"):
            raise FieldError("layout_key", f"must be {self.layout_query} like layout_query, or PA_BSND")
        self._padded("q_seq", "layout_query", "BSND", max(self.q_lens))
        self._padded("k_seq", "layout_key", "BSND", max(self.k_lens))
        self._padded("table_width", "layout_key", "PA_BSND", max(self._blocks))
        self._padded("block_num", "layout_key", "PA_BSND", sum(self._blocks), spare=1)
        for name, lengths, padded in (("q_lens", self.q_lens, self.q_seq), ("k_lens", self.k_lens, self.k_seq)):
            if sum(lengths) > INT32.max:
                raise FieldError(name, "the sum must fit in int32")
            if not self.pass_lengths and padded is not None and set(lengths) != {padded}:
                raise FieldError("pass_lengths", f"without lengths, all {name} must equal the padded length, {padded}")
        if len(self.k_lens) * (self.table_width or 0) > 2**26:
            raise FieldError("table_width", "the block table may have at most 2^26 entries")

    def _padded(self, name: str, layout: str, wanted: str, needed: int, spare: int = 0) -> None:
        """Check or fill in a size that only one layout has."""
        if getattr(self, layout) == wanted:
            default(self, name, max(1, needed + spare))
            at_least(self, max(1, needed), name)
        elif getattr(self, name) is not None:
            raise FieldError(name, f"applies only where {layout} is {wanted}")

    @property
    def _blocks(self) -> list[int]:
        return [-(-length // self.block_size) for length in self.k_lens]

    @property
    def _query_shape(self) -> tuple[int, ...]:
        """Up to the heads."""
        return (len(self.q_lens), self.q_seq) if self.q_seq else (sum(self.q_lens),)

    @property
    def _key_shape(self) -> tuple[int, ...]:
        if self.block_num:
            return self.block_num, self.block_size
        return (len(self.k_lens), self.k_seq) if self.k_seq else (sum(self.k_lens),)

    def inputs(self) -> dict[str, Input | Tensor | None]:
        return {
            "query": Input((*self._query_shape, self.heads, self.head_dim), self.dtype, Uniform()),
            "key": Input((*self._key_shape, 1, self.head_dim), self.dtype, Uniform()),
            "weights": Input((*self._query_shape, self.heads), self.weights_dtype or self.dtype, Uniform()),
            "actual_seq_lengths_query": self._lengths(self.q_lens, self.layout_query),
            "actual_seq_lengths_key": self._lengths(self.k_lens, self.layout_key),
            "block_table": self._table(np.arange(sum(self._blocks))) if self.block_num else None,
        }

    def _lengths(self, lengths: tuple[int, ...], layout: str) -> Tensor | None:
        if layout == "BSND" and not self.pass_lengths:
            return None
        return Tensor.from_array(np.array(list(accumulate(lengths)) if layout == "TND" else lengths, np.int32))

    def _table(self, blocks: Array) -> Tensor:
        table = np.full((len(self.k_lens), self.table_width or 0), -1, np.int32)
        table[np.arange(table.shape[1]) < np.array(self._blocks)[:, None]] = blocks[: sum(self._blocks)]
        return Tensor.from_array(table)

    def arrange(self, inputs: dict[str, Any], draw: Draw) -> dict[str, Slot]:
        inputs = dict(inputs)
        if self.block_num:
            lots = draw("block_table", Input((self.block_num,), INT32, Uniform(0, INT32.max))).bits()
            order = np.argsort(lots, kind="stable")
            in_order = (order == np.arange(self.block_num))[: sum(self._blocks)].all()
            inputs["block_table"] = self._table(np.roll(order, 1) if in_order else order)
        if math.prod(self._key_shape) > sum(self.k_lens):
            keys = inputs["key"].bits().reshape(-1, self.head_dim).copy()
            unused = np.ones(len(keys), bool)
            unused[np.concatenate(self._key_rows(inputs))] = False
            # Keys that no row may see are large and lean positive, to outscore signed and positive data alike.
            magnitudes = keys.view(np.uint16) & np.uint16(0x7FFF)  # the bit patterns are ordered like the values
            largest = float(decode(np.array([magnitudes.max()]).view(keys.dtype), self.dtype)[0])
            limit = min(8 * largest if largest > 0 else 1.0, self.dtype.max)
            padding = Input((int(unused.sum()), self.head_dim), self.dtype, Uniform(-limit / 2, limit))
            keys[unused] = draw("key.padding", padding).bits()
            inputs["key"] = Tensor.from_bits(keys.reshape(inputs["key"].shape), self.dtype)
        return inputs

    def _key_rows(self, inputs: dict[str, Any]) -> list[Array]:
        """For each batch, where its keys lie among the key tensor's rows."""
        positions = [np.arange(length) for length in self.k_lens]
        if not self.block_num:
            return [start + j for start, j in zip(_starts(self.k_lens, self.k_seq), positions, strict=True)]
        size, table = self.block_size, inputs["block_table"].bits().astype(np.int64)
        return [blocks[j // size] * size + j % size for blocks, j in zip(table, positions, strict=True)]

    def output_names(self) -> tuple[str, ...]:
        return ("indices", "values") if self.return_value else ("indices",)

    def golden(self, inputs: dict[str, Any], accumulator: str) -> dict[str, Output]:
        visible = np.zeros(self._query_shape, np.int32).reshape(-1)
        starts, batches = _starts(self.q_lens, self.q_seq), []
        for start, queries, keys, rows in zip(starts, self.q_lens, self.k_lens, self._key_rows(inputs), strict=True):
            causal = np.maximum(np.arange(keys - queries, keys) + 1, 0)
            visible[start : start + queries] = causal if self.sparse_mode == 3 else keys
            batches.append(Batch(slice(start, start + queries), rows))
        visible = visible.reshape(*self._query_shape, 1)
        top = rank(inputs["query"], inputs["key"], inputs["weights"], batches, visible, self.sparse_count, accumulator)
        axes = ("batch", "query", "key_head", "slot")[-1 - visible.ndim :]
        edges = {} if self.q_seq else {"query": tuple(accumulate(self.q_lens))}
        return top.outputs(self.dtype, values=self.return_value, axes=axes, edges=edges)

    def is_no_op(self) -> bool:
        return not any(self.q_lens)

    def vendor_tolerance(self) -> Tolerance:
        return fixed(5e-3, 2.5e-5, share=0.05, max_rel_error=0.1, rel_floor=2.0**-14 / 0.01)

    def kernel(self, **case: Any) -> Any:
        from pipeline.ops.library.lightning_indexer.plain import top_keys

        return top_keys(case["query"], case["key"], case["weights"], **{name: case[name] for name in _KEYWORDS})

    def kernel_ascend(self, query: Any, key: Any, weights: Any, **case: Any) -> Any:
        import torch_npu

        indices, values = torch_npu.npu_lightning_indexer(
            query, key, weights, **{name: case[name] for name in _KEYWORDS}
        )
        return (indices, values) if self.return_value else indices

    def unsupported(self, chip: str) -> str | None:
        count, paged = self.sparse_count, self.layout_key == "PA_BSND"
        limits = {
            "a head_dim other than 128": self.head_dim != 128,
            "more than 64 heads": self.heads > 64,
            "heads other than 8, 16, 24, 32 and 64": chip == "950" and self.heads not in (8, 16, 24, 32, 64),
            "float32 weights": chip == "950" and self.weights_dtype is FLOAT32,
            "a sparse_count above 2048 other than a multiple of 1024 up to 8192": (
                count > 2048 and (count % 1024 or count > 8192)
            ),
            "a block_size other than a multiple of 16 up to 1024": (
                paged and (self.block_size % 16 or self.block_size > 1024)
            ),
            "return_value with paged keys": paged and self.return_value,
            "an empty query or key tensor": 0 in (*self._query_shape, *self._key_shape),
        }
        return next((f"on {chip}, npu_lightning_indexer refuses {what}" for what, met in limits.items() if met), None)

    def golden_bytes(self) -> int:
        rows = len(self.q_lens) * self.q_seq if self.q_seq else sum(self.q_lens)
        return rows * (self.sparse_count * (12 if self.return_value else 8) + max(self.k_lens) // 8 + 16)

    def cost(self) -> float:
        pairs = sum(queries * keys for queries, keys in zip(self.q_lens, self.k_lens, strict=True))
        return 2.0 * pairs * self.heads * self.head_dim + super().cost()


def _starts(lengths: tuple[int, ...], padded: int | None) -> list[int]:
    """The first row of each batch, in a tensor that is padded (BSND) or packed (TND)."""
    return [padded * batch for batch in range(len(lengths))] if padded else [0, *accumulate(lengths[:-1])]
