"""Look up a kernel's top-k picks among the expected ones, a few rows at a time."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pipeline.core.dtypes import Array, decode
from pipeline.core.judges import Output, TopK
from pipeline.core.parallel import ranges
from pipeline.core.tensors import Tensor
from pipeline.stages.compare.pairs import PIECE_ELEMENTS, Pairs, Piece, Span

_TABLE_ENTRIES = 1 << 20


class Rows:
    """Consecutive rows of picks. All arrays are `[rows, k]`."""

    def __init__(self, first: int, expected: Array, picks: Array, visible: Array, band: Array) -> None:
        self.first, self.expected, self.picks, self.visible, self._band = first, expected, picks, visible, band
        count, k = picks.shape
        self.identical = np.array_equal(expected, picks)
        self._slots: Array = np.tile(np.arange(k, dtype=np.int16 if k < 2**14 else np.int32), (count, 1))
        # The slots that must name a key; the rest are padding.
        self.due = self._slots < np.minimum(visible, k).astype(self._slots.dtype)[:, None]
        if self.identical:
            self.valid, self.rank = self.due, np.where(self.due, self._slots, -1)
            return
        self.valid = self.due & (picks >= 0) & (picks < visible[:, None])
        # A table by row and key. Column 0 takes whatever names no key.
        width = int(visible.max()) + 1
        key_0 = np.arange(count)[:, None] * width + 1
        self._expected_at = expected.astype(np.intp)
        self._picked_at = (picks if self.valid.all() else np.where(self.valid, picks, -1)).astype(np.intp)
        self._expected_at += key_0
        self._picked_at += key_0
        self._table = np.full(count * width, -1, self._slots.dtype)
        self._table[self._expected_at.ravel()] = self._slots.ravel()  # flat, which is twice as fast
        self._table[::width] = -1
        self.rank = self._table.take(self._picked_at)  # of each pick among the expected keys, else -1

    def tied(self, mask: Array, keys: Array) -> Array:
        """Those of the `keys` under `mask` that lie in the tie band."""
        where = np.flatnonzero(mask)
        chosen, tied = keys.reshape(-1)[where], np.zeros(mask.size, bool)
        tied[where] = (self._band[where // mask.shape[1], chosen >> 3] >> (chosen & 7)) & 1
        return tied.reshape(mask.shape)

    def repeated_and_untaken(self) -> tuple[Array, Array]:
        """Picks that occur again in their row, and expected keys that were not picked. Uses up the table."""
        k = self._slots.shape[1]
        marks = self._slots + k
        self._table[self._picked_at.ravel()] = marks.ravel()
        repeated = self.valid & (self._table.take(self._picked_at) != marks)
        return repeated, self.due & (self._table.take(self._expected_at) < k)


class Ranking:
    """A kernel's indices beside the expected ones. Spans count rows."""

    def __init__(self, output: Output, picks: Tensor) -> None:
        assert isinstance(output.judge, TopK) and output.expected
        self.output, self.judge, self.expected, self.picks = output, output.judge, output.expected, picks
        self.k, self._band_bytes = output.shape[-1], self.judge.band.shape[-1]
        self.step = max(1, min(PIECE_ELEMENTS // 4 // max(self.k, 1), _TABLE_ENTRIES // (8 * self._band_bytes + 1)))
        self.tensors = (self.expected, picks, self.judge.visible, self.judge.band)
        for tensor in (self.expected, self.judge.visible):
            tensor.data.verify()  # before they are used to size and index arrays

    def spans(self) -> list[Span]:
        rows = self.judge.visible.size if self.k else 0
        return ranges(rows, self.step * max(8, rows // self.step // 16))

    def rows(self, span: Span) -> Iterator[Rows]:
        streams = (
            ranges(span[1], self.step, span[0]),
            self.stream(self.expected, span),
            self.stream(self.picks, span),
        )
        for (first, last), expected, picks in zip(*streams, strict=True):
            band = self.judge.band.read(first * self._band_bytes, last * self._band_bytes)
            visible = self.judge.visible.read(first, last)
            yield Rows(first, expected, picks, visible, band.reshape(last - first, self._band_bytes))

    def stream(self, tensor: Tensor, span: Span) -> Iterator[Array]:
        """The values of a `[..., k]` tensor, in step with `rows`."""
        for bits in tensor.stream(span[0] * self.k, span[1] * self.k, self.step * self.k):
            yield decode(bits, tensor.dtype).reshape(-1, self.k)


class ByKey(Pairs):
    """Top-k values, each against the score of the key that the kernel put beside it."""

    def __init__(self, output: Output, actual: Tensor, ranking: Ranking) -> None:
        super().__init__(output, actual, ranking.judge.band_floor, *ranking.tensors)
        self._actual, self._ranking = actual, ranking

    def spans(self) -> list[Span]:
        return self._ranking.spans()

    def pieces(self, span: Span) -> Iterator[Piece]:
        ranking, k = self._ranking, self._ranking.k
        streams = ranking.rows(span), ranking.stream(self.expected, span), ranking.stream(self._actual, span)
        for rows, scores, actual in zip(*streams, strict=True):
            start, stop = rows.first * k, (rows.first + len(scores)) * k
            if rows.identical:
                yield Piece(start, scores.ravel(), actual.ravel(), partial(self.factors.add, start, stop))
                continue
            unranked = rows.rank < 0
            # A key that was not expected is held to the last expected one, at the cut.
            row, slot = np.divmod(np.flatnonzero(unranked), k)
            source = rows.rank.astype(np.intp)
            source[row, slot] = k - 1
            source += np.arange(0, scores.size, k)[:, None]
            expected = scores.take(source)
            floor = ranking.judge.band_floor
            floors = decode(floor.read(rows.first, rows.first + len(scores)), floor.dtype)
            given = actual[row, slot]
            # Of a tied key only the band is known. A wrong key has no score here, and fails as an index.
            within_band = np.minimum(np.fmax(given, floors[row]), scores[row, -1])
            score = np.where(rows.tied(unranked & rows.valid, rows.picks)[row, slot], within_band, given)
            expected[row, slot] = np.where(rows.due[row, slot], score, -np.inf)
            yield Piece(start, expected.ravel(), actual.ravel(), partial(self._add_factors, start, source.ravel()))

    def _add_factors(self, start: int, source: Array, total: Array) -> None:
        by_row = all(factor.shape[-1] == 1 for factor in self.bound.factors)
        by_rank = total if by_row else np.zeros_like(total)
        self.factors.add(start, start + total.size, by_rank)
        if not by_row:
            total += by_rank.take(source)
