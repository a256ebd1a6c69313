"""Score and rank the keys, a few query rows at a time."""

from dataclasses import dataclass

from pipeline.core.dtypes import Array, decode
from pipeline.core.parallel import ranges
from pipeline.core.tensors import Tensor
from pipeline.numerics.blocks import BLOCK, map_blocks
from pipeline.numerics.top_keys import TopKeys
from pipeline.ops.library.lightning_indexer.scoring import Scorer

_HEADS_AT_ONCE = 512  # rows of the matrix that meets the keys; fewer would leave BLAS waiting for memory
_SCORES_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Batch:
    queries: slice  # rows of the query tensor
    keys: Array  # rows of the key tensor, in order of position


def rank(
    query: Tensor, key: Tensor, weights: Tensor, batches: list[Batch], visible: Array, count: int, accumulator: str
) -> TopKeys:
    rows, (heads, width) = visible.size, query.shape[-2:]
    query_bits, key_bits = query.bits().reshape(rows, heads, width), key.bits().reshape(-1, width)
    weight_bits = weights.bits().reshape(rows, heads)
    top = TopKeys(visible, count)
    visible = visible.reshape(-1)

    def rank_batch(batch: Batch) -> None:
        own = batch.queries
        scorer = Scorer(query_bits[own], key_bits, batch.keys, key.dtype, count, accumulator)

        def rank_rows(bounds: tuple[int, int]) -> None:
            block = slice(*bounds)
            values = decode(query_bits[block], query.dtype), decode(weight_bits[block], weights.dtype)
            for row, scored in enumerate(scorer.score(*values, visible[block]), block.start):
                top.add(row, scored.keys, scored.scores, scored.errors)

        step = max(1, min(_HEADS_AT_ONCE // heads, _SCORES_AT_ONCE // len(batch.keys)))
        map_blocks(rank_rows, ranges(own.stop, step, own.start))

    live = [batch for batch in batches if visible[batch.queries].any()]
    # Many short batches are shared out whole, a few long ones by rows.
    if len(live) >= 8 and sum(len(batch.keys) for batch in live) * width > BLOCK:
        map_blocks(rank_batch, live)
    else:
        for batch in live:
            rank_batch(batch)
    return top
