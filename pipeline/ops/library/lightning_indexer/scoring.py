"""The float64 scores of one batch's keys, and how far a right kernel's scores may be from them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.core.dtypes import FLOAT32, Array, DType, decode
from pipeline.core.parallel import ranges
from pipeline.numerics.blocks import BLOCK, map_blocks, row_blocks
from pipeline.numerics.sum_error import SHORT_SUM, sum_error


@dataclass(frozen=True)
class Scored:
    """For one query: at least every key that can be among the top `count`, or be tied with one that is."""

    keys: Array
    scores: Array
    errors: Array


class Scorer:
    def __init__(self, query_bits: Array, key_bits: Array, rows: Array, dtype: DType, count: int, accumulator: str):
        """`rows` are the batch's keys within `key_bits`."""
        _, heads, width = query_bits.shape
        # Where most keys lie far below the cut, a float32 pass at twice the speed finds the few to score in float64.
        self._screened = len(rows) >= 8 * count and len(rows) * heads >= BLOCK
        self._count = count
        self._keys = np.empty((len(rows), width), np.float32 if self._screened else np.float64)
        self._norms = np.empty(len(rows))

        def widen(block: slice) -> None:
            self._keys[block] = decode(key_bits[rows[block]], dtype)
            self._norms[block] = _fourth_norms(self._keys[block])

        map_blocks(widen, row_blocks(len(rows), width))
        sample = None
        if width > SHORT_SUM and len(rows) * heads > 1024:  # a tiny case would spend most of its time on the survey
            queries, places = query_bits.reshape(-1, width), np.arange(4) / 3
            sample = decode(queries[(places * (len(queries) - 1)).astype(int)], dtype).astype(np.float64)
            sample *= self._keys[(places * (len(rows) - 1)).astype(int)]
        self._dots, self._heads = sum_error(width, accumulator, dtype, sample), sum_error(heads, accumulator, FLOAT32)

    def score(self, queries: Array, weights: Array, visible: Array) -> Iterator[Scored]:
        """For float32 `queries` [rows, heads, width] and `weights` [rows, heads]."""
        seen = slice(int(visible.max()))
        if not self._screened:
            for scores, errors, count in zip(*self._exact(queries, weights, seen), visible, strict=True):
                near = self._near_the_top(scores[:count], errors[:count].max(initial=0))
                yield Scored(near, scores[near], errors[near])
            return
        rough = _weighted_relu(queries, weights[:, None], self._keys[seen])[:, 0]
        for row, (count, margin) in enumerate(zip(visible, self._margins(queries, weights), strict=True)):
            near = self._near_the_top(rough[row, :count], margin)
            [scores], [errors] = self._exact(queries[row : row + 1], weights[row : row + 1], near)
            yield Scored(near, scores, errors)

    def _near_the_top(self, scores: Array, margin: float) -> Array:
        if scores.size <= self._count or not np.isfinite(scores.sum() + margin):
            return np.arange(scores.size)
        cut = np.partition(scores, -self._count)[-self._count]
        return np.flatnonzero(scores >= float(cut) - 2 * margin)

    def _exact(self, queries: Array, weights: Array, keys: slice | Array) -> tuple[Array, Array]:
        weights, sizes = weights.astype(np.float64), np.abs(weights, dtype=np.float64)
        both = np.stack([weights, (self._dots.rate + self._heads.rate) * sizes], axis=1)
        scores, errors = _weighted_relu(queries.astype(np.float64), both, self._keys[keys]).swapaxes(0, 1)
        # The heads' errors are independent unless the heads are alike; the second term covers those.
        reach = sizes * _fourth_norms(queries)
        reach = np.maximum(np.sqrt(np.square(reach).sum(axis=1)), reach.sum(axis=1) / 4)
        errors += (self._dots.rate * self._dots.swing * reach)[:, None] * self._norms[keys]
        errors += self._underflow(sizes)[:, None]
        return scores, errors

    def _margins(self, queries: Array, weights: Array) -> Array:
        """For each row, the very worst error of a float32 score, plus the largest that `_exact` can allow."""
        _, heads, width = queries.shape
        sizes = np.abs(weights, dtype=np.float64)
        # No less than the sum of all terms' magnitudes, by Hölder's inequality.
        total = (sizes * _fourth_norms(queries)).sum(axis=1) * self._norms.max() * width**0.5
        rate = 2 * (width + heads) * FLOAT32.roundoff + self._dots.rate * (1 + self._dots.swing) + self._heads.rate
        return np.asarray(rate * total + 8 * self._underflow(sizes))

    def _underflow(self, sizes: Array) -> Array:
        return np.asarray((self._dots.rate * sizes.sum(axis=1) + self._heads.rate) * self._heads.underflow)


def _weighted_relu(queries: Array, weights: Array, keys: Array) -> Array:
    """`weights` [rows, sets, heads] @ relu(queries @ keys.T), in the queries' precision and a piece at a time."""
    rows, heads, width = queries.shape
    flat, sums = queries.reshape(-1, width), np.empty((*weights.shape[:2], len(keys)), queries.dtype)
    for low, high in ranges(len(keys), max(256, min(4096, 2 * BLOCK // len(flat)))):
        dots = flat @ keys[low:high].astype(flat.dtype, copy=False).T
        dots.clip(0, np.inf, out=dots)  # twice as fast as `maximum` with a scalar
        np.matmul(weights, dots.reshape(rows, heads, -1), out=sums[:, :, low:high])
    return sums


def _fourth_norms(vectors: Array) -> Array:
    squares = np.square(vectors, dtype=np.float64)
    return np.asarray(np.sqrt(np.sqrt(np.einsum("...i,...i->...", squares, squares))))
