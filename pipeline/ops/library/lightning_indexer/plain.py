"""`lightning_indexer` in plain torch."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor

_SCORES_AT_ONCE = 1 << 22  # per head, all heads counted


def top_keys(
    query: Tensor,
    key: Tensor,
    weights: Tensor,
    actual_seq_lengths_query: Tensor | None,
    actual_seq_lengths_key: Tensor | None,
    block_table: Tensor | None,
    layout_query: str,
    layout_key: str,
    sparse_count: int,
    sparse_mode: int,
    return_value: bool,
) -> tuple[Tensor, ...]:
    shape = (*query.shape[:-2], 1, sparse_count)
    indices, values = query.new_full(shape, -1, dtype=torch.int32), query.new_full(shape, -torch.inf)
    by_query = (_batches(item, actual_seq_lengths_query, layout_query) for item in (query, weights, indices, values))
    by_key = _batches(key, actual_seq_lengths_key, layout_key, block_table)
    for queries, head_weights, top_indices, top_values, keys in zip(*by_query, by_key, strict=True):
        keys, count = keys[:, 0].float(), min(sparse_count, len(keys))
        if not count:
            continue
        positions = torch.arange(len(keys), device=key.device)
        visible = torch.full((len(queries), 1), len(keys), device=key.device)
        if sparse_mode == 3:  # causal, with the last query seeing the last key
            visible -= torch.arange(len(queries), device=key.device).flip(0)[:, None]
        step = max(1, _SCORES_AT_ONCE // (len(keys) * query.shape[-2]))
        for rows in (slice(start, start + step) for start in range(0, len(queries), step)):
            scores = (head_weights[rows, None].float() @ (queries[rows].float() @ keys.T).relu_())[:, 0]
            best = scores.masked_fill_(positions >= visible[rows], -torch.inf).topk(count)
            top_indices[rows, 0, :count] = best.indices.masked_fill(positions[:count] >= visible[rows], -1)
            top_values[rows, 0, :count] = best.values
    return (indices, values) if return_value else (indices,)


def _batches(tensor: Tensor, lengths: Tensor | None, layout: str, table: Tensor | None = None) -> Iterator[Tensor]:
    """Each batch's own tokens: views, unless they are paged."""
    sizes = [tensor.shape[1]] * len(tensor) if lengths is None else lengths.tolist()
    if layout == "TND":
        return (tensor[start:stop] for start, stop in pairwise([0, *sizes]))
    if table is None:
        return (tensor[batch, :size] for batch, size in enumerate(sizes))
    pages = (table[batch, : -(-size // tensor.shape[1])].long() for batch, size in enumerate(sizes))
    return (tensor[blocks].flatten(0, 1)[:size] for blocks, size in zip(pages, sizes, strict=True))
