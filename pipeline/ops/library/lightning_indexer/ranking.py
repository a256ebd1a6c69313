"""Keep each query's top k and the keys tied at the cut, a few query rows at a time."""

from dataclasses import dataclass

import numpy as np

from pipeline.core.dtypes import Array, decode
from pipeline.core.errors import GoldenError
from pipeline.core.parallel import ranges
from pipeline.core.tensors import Tensor
from pipeline.numerics.blocks import BLOCK, map_blocks
from pipeline.ops.library.lightning_indexer.scoring import Scored, Scorer

_HEADS_AT_ONCE = 512  # rows of the matrix that meets the keys; fewer would leave BLAS waiting for memory
_SCORES_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Batch:
    queries: slice  # rows of the query tensor
    keys: Array  # rows of the key tensor, in order of position


@dataclass(frozen=True)
class Ranking:
    """One row per query. The fields mean what they do in `records.TopK`."""

    indices: Array
    scores: Array
    errors: Array  # how far off a right kernel's scores may be; the last of a row also stands for every tied key
    band: Array
    band_floor: Array


def rank(
    query: Tensor, key: Tensor, weights: Tensor, batches: list[Batch], visible: Array, count: int, accumulator: str
) -> Ranking:
    rows, (heads, width) = len(visible), query.shape[-2:]
    query_bits, key_bits = query.bits().reshape(rows, heads, width), key.bits().reshape(-1, width)
    weight_bits = weights.bits().reshape(rows, heads)
    top = Ranking(
        indices=np.full((rows, count), -1, np.int32),
        scores=np.full((rows, count), -np.inf),
        errors=np.zeros((rows, count)),
        band=np.zeros((rows, -(-int(visible.max(initial=0)) // 8)), np.uint8),
        band_floor=np.full(rows, -np.inf),
    )

    def rank_batch(batch: Batch) -> None:
        own = batch.queries
        scorer = Scorer(query_bits[own], key_bits, batch.keys, key.dtype, count, accumulator)

        def rank_rows(bounds: tuple[int, int]) -> None:
            block = slice(*bounds)
            values = decode(query_bits[block], query.dtype), decode(weight_bits[block], weights.dtype)
            for row, scored in enumerate(scorer.score(*values, visible[block]), block.start):
                _keep_top(scored, top, row)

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


def _keep_top(scored: Scored, top: Ranking, row: int) -> None:
    if not np.isfinite(scored.scores.sum() + scored.errors.sum()):
        raise GoldenError("query, key and weights must be finite: scores with NaN or infinities have no order")
    order = np.argsort(-scored.scores)
    ranked = scored.scores[order]
    if (ranked[1:] == ranked[:-1]).any():
        order = np.argsort(-scored.scores, kind="stable")  # slower; gives a tie to the lower index
    keys, slack = scored.keys[order], scored.errors[order]
    count = min(top.indices.shape[1], len(keys))
    top.indices[row, :count], top.scores[row, :count] = keys[:count], ranked[:count]
    top.errors[row, :count] = slack[:count]
    if len(keys) > count:
        # A key outside may replace one inside exactly when their intervals of error meet.
        low, high = ranked - slack, ranked + slack
        tied = np.concatenate([low[:count] <= high[count:].max(), high[count:] >= low[:count].min()])
        if tied.any():
            band = np.zeros(top.band.shape[1] * 8, bool)
            band[keys[tied]] = True
            top.band[row], top.band_floor[row] = np.packbits(band, bitorder="little"), low[tied].min()
            top.errors[row, -1] = max(top.errors[row, -1], slack[tied].max())
