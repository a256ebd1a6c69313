"""Score the keys in float64, a few query rows at a time, and keep the top k and the keys tied at the cut."""

from dataclasses import dataclass

import numpy as np

from pipeline.dtypes import FLOAT32, Array, DType, decode
from pipeline.errors import GoldenError
from pipeline.ops.blocks import BLOCK, map_blocks, row_blocks
from pipeline.ops.rounding import SHORT_SUM, SumError, sum_error
from pipeline.parallel import ranges
from pipeline.tensors import Tensor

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
    errors: Array  # the most that the score of a key which the row may hold can be off
    band: Array
    band_floor: Array


@dataclass(frozen=True)
class _Keys:
    values: Array
    norms: Array
    error: SumError  # of the dot products with this batch's queries


def rank(
    query: Tensor, key: Tensor, weights: Tensor, batches: list[Batch], visible: Array, count: int, accumulator: str
) -> Ranking:
    rows, (heads, width) = len(visible), query.shape[-2:]
    query_bits, key_bits = query.bits().reshape(rows, heads, width), key.bits().reshape(-1, width)
    weight_bits = weights.bits().reshape(rows, heads)
    over_heads = sum_error(heads, accumulator, FLOAT32)
    top = Ranking(
        indices=np.full((rows, count), -1, np.int32),
        scores=np.full((rows, count), -np.inf),
        errors=np.zeros(rows),
        band=np.zeros((rows, -(-int(visible.max(initial=0)) // 8)), np.uint8),
        band_floor=np.full(rows, -np.inf),
    )

    def rank_batch(batch: Batch) -> None:
        own = batch.queries
        keys = _prepare(key_bits, batch.keys, query_bits[own], key.dtype, accumulator)

        def rank_rows(block: slice) -> None:
            block = slice(own.start + block.start, own.start + block.stop)
            if seen := int(visible[block].max()):
                some_queries = decode(query_bits[block], query.dtype).astype(np.float64)
                some_weights = decode(weight_bits[block], weights.dtype).astype(np.float64)
                scores, errors = _score(some_queries, some_weights, keys, seen, over_heads)
                _keep_top(scores, errors, visible[block], top, block)

        step = min(_HEADS_AT_ONCE // heads, _SCORES_AT_ONCE // len(batch.keys))
        map_blocks(rank_rows, row_blocks(own.stop - own.start, 1, step))

    live = [batch for batch in batches if visible[batch.queries].any()]
    # Many short batches are shared out whole, a few long ones by rows.
    if len(live) >= 8 and sum(len(batch.keys) for batch in live) * width > BLOCK:
        map_blocks(rank_batch, live)
    else:
        for batch in live:
            rank_batch(batch)
    return top


def _prepare(key_bits: Array, rows: Array, query_bits: Array, dtype: DType, accumulator: str) -> _Keys:
    width = key_bits.shape[1]
    values, norms = np.empty((len(rows), width)), np.empty(len(rows))

    def widen(block: slice) -> None:
        narrow = decode(key_bits[rows[block]], dtype)
        values[block] = narrow
        squares = np.square(values[block])
        norms[block] = np.sqrt(np.sqrt(np.einsum("ij,ij->i", squares, squares)))

    map_blocks(widen, row_blocks(len(rows), width))
    sample = None
    if width > SHORT_SUM:
        some = np.arange(4) / 3
        queries = query_bits.reshape(-1, width)
        with np.errstate(all="ignore"):
            sample = decode(queries[(some * (len(queries) - 1)).astype(int)], dtype)
            sample = sample * values[(some * (len(rows) - 1)).astype(int)]
    return _Keys(values, norms, sum_error(width, accumulator, dtype, sample))


def _score(queries: Array, weights: Array, keys: _Keys, seen: int, over_heads: SumError) -> tuple[Array, Array]:
    """The scores of the first `seen` keys, and how far a right kernel's may be from each."""
    rows, heads, width = queries.shape
    sizes = np.abs(weights)
    both = np.stack([weights, (keys.error.rate + over_heads.rate) * sizes], axis=1)
    sums = np.empty((rows, 2, seen))
    flat = queries.reshape(-1, width)
    for low, high in ranges(seen, max(256, 2 * BLOCK // len(flat))):
        dots = flat @ keys.values[low:high].T
        np.maximum(dots, 0.0, out=dots)
        np.matmul(both, dots.reshape(rows, heads, -1), out=sums[:, :, low:high])
    scores, errors = sums[:, 0], sums[:, 1]

    # The heads' errors are independent unless the heads are alike; the second term covers those.
    reach = sizes * np.sqrt(np.sqrt(np.square(np.square(queries)).sum(axis=2)))
    reach = np.maximum(np.sqrt(np.square(reach).sum(axis=1)), reach.sum(axis=1) / 4)
    errors += np.outer(keys.error.rate * keys.error.swing * reach, keys.norms[:seen])
    errors += (keys.error.rate * sizes.sum(axis=1, keepdims=True) + over_heads.rate) * over_heads.underflow
    return scores, errors


def _keep_top(scores: Array, errors: Array, visible: Array, top: Ranking, block: slice) -> None:
    seen = scores.shape[1]
    count = min(top.indices.shape[1], seen)
    first_hidden = int(visible.min())
    hidden = np.arange(first_hidden, seen) >= visible[:, None]
    scores[:, first_hidden:][hidden] = errors[:, first_hidden:][hidden] = 0
    if not np.isfinite(scores.sum() + errors.sum()):
        raise GoldenError("query, key and weights must be finite: scores with NaN or infinities have no order")
    scores[:, first_hidden:][hidden] = -np.inf

    for row, (row_scores, row_errors) in enumerate(zip(scores, errors, strict=True), block.start):
        own = row_scores[: visible[row - block.start]]
        if not own.size:
            continue
        # Only a key within two errors of the cut can be taken or be tied.
        cut = np.partition(own, -count)[-count] if own.size > count else -np.inf
        near = np.flatnonzero(own >= cut - 2 * row_errors.max())
        order = np.argsort(falling := -own[near])
        if (np.diff(falling[order]) == 0).any():
            order = np.argsort(falling, kind="stable")  # slower; gives a tie to the lower index
        keys = near[order]
        ranked, slack = own[keys], row_errors[keys]
        taken = min(count, len(keys))
        top.indices[row, :taken], top.scores[row, :taken] = keys[:taken], ranked[:taken]
        top.errors[row] = slack[:taken].max()
        if len(keys) > count:
            # A key outside may replace one inside exactly when their intervals of error meet.
            low, high = ranked - slack, ranked + slack
            tied = np.concatenate([low[:count] <= high[count:].max(), high[count:] >= low[:count].min()])
            if tied.any():
                band = np.zeros(top.band.shape[1] * 8, bool)
                band[keys[tied]] = True
                top.band[row], top.band_floor[row] = np.packbits(band, bitorder="little"), low[tied].min()
                top.errors[row] = max(top.errors[row], slack[tied].max())
