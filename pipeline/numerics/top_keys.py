"""The expected result of a top-k, with the keys that are tied at the cut."""

from typing import Any

import numpy as np

from pipeline.core.dtypes import DTYPES, Array, DType
from pipeline.core.errors import GoldenError
from pipeline.core.judges import Elementwise, Output, TopK
from pipeline.core.tensors import Tensor
from pipeline.numerics.outputs import CLOSE, make_bound, store_golden


class TopKeys:
    """`add` each row's scores, from any thread, and then take the `outputs`. The score matrix is never held."""

    def __init__(self, visible: Array, k: int) -> None:
        """A row may name the keys below its entry of `visible`, which has the outputs' shape but for the last axis."""
        self._visible, self._shape, rows = visible.astype(np.int32), (*visible.shape, k), visible.size
        self._indices, self._scores = np.full((rows, k), -1, np.int32), np.full((rows, k), -np.inf)
        self._errors = np.zeros((rows, k))  # the last of a row also stands for every tied key
        self._band = np.zeros((rows, -(-int(visible.max(initial=0)) // 8)), np.uint8)
        self._band_floor = np.full(rows, -np.inf)

    def add(self, row: int, keys: Array, scores: Array, errors: Array) -> None:
        """At least the keys that could be picked in this flat row, and how far off a right kernel's scores may be."""
        if not np.isfinite(scores.sum() + errors.sum()):
            raise GoldenError("the inputs must be finite: scores with NaN or infinities have no order")
        order = np.argsort(-scores)
        ranked = scores[order]
        if (ranked[1:] == ranked[:-1]).any():
            order = np.argsort(-scores, kind="stable")  # slower; gives a tie to the lower index
        keys, slack, count = keys[order], errors[order], min(self._shape[-1], len(keys))
        self._indices[row, :count], self._scores[row, :count] = keys[:count], ranked[:count]
        self._errors[row, :count] = slack[:count]
        if len(keys) > count:
            # A key outside may replace one inside exactly when their intervals of error meet.
            low, high = ranked - slack, ranked + slack
            tied = np.concatenate([low[:count] <= high[count:].max(), high[count:] >= low[:count].min()])
            if tied.any():
                band = np.zeros(self._band.shape[1] * 8, bool)
                band[keys[tied]] = True
                self._band[row], self._band_floor[row] = np.packbits(band, bitorder="little"), low[tied].min()
                self._errors[row, -1] = max(self._errors[row, -1], slack[tied].max())

    def outputs(self, dtype: DType, *, values: bool = True, **details: Any) -> dict[str, Output]:
        """`indices` in int32, padded with -1, and their `values` in `dtype`. `details` are fields of `Output`."""
        shape, rows = self._shape, self._visible.shape
        scores = store_golden(self._scores.reshape(shape), dtype)
        judge = TopK(
            scores=scores,
            visible=Tensor.from_array(self._visible),
            band=Tensor.from_array(self._band.reshape(*rows, self._band.shape[1])),
            band_floor=Tensor.from_array(self._band_floor.reshape(rows)),
        )
        indices = Tensor.from_array(self._indices.reshape(shape))
        outputs = {"indices": Output(dtype=DTYPES["int32"], shape=shape, judge=judge, expected=indices, **details)}
        if values:
            errors = self._errors.reshape(shape)
            by_row = errors.max(axis=-1, keepdims=True)
            close = ((by_row <= CLOSE * errors) | (errors == 0)).all()
            follower = Elementwise(bound=make_bound(by_row if close else errors), follows="indices")
            outputs["values"] = Output(dtype=dtype, shape=shape, judge=follower, expected=scores, **details)
        return outputs
