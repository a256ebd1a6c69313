"""The numbers behind a report's heat map and histogram."""

import math
import threading

import numpy as np

from pipeline.core.boxes import box_shape, boxes
from pipeline.core.dtypes import Array
from pipeline.core.judges import Output
from pipeline.core.results import ErrorMap, Histogram
from pipeline.stages.compare.judge import axis_names
from pipeline.stages.compare.tally import Tally

_MOST_ROWS, _MOST_COLUMNS = 48, 64
_CAP = 2.0**20
_EDGES = tuple(2.0**power for power in range(-8, 21, 1))


class Heat:
    """Error over limit, reduced by maximum so that a single bad element stays visible."""

    def __init__(self, output: Output) -> None:
        self._axes = axis_names(output) or ("element",)
        self._shape = rows, columns = math.prod(output.shape[:-1]), math.prod(output.shape[-1:])
        self._row_step, self._column_step = -(-rows // _MOST_ROWS), -(-columns // _MOST_COLUMNS)
        self._cells = np.zeros((-(-rows // self._row_step), -(-columns // self._column_step)))
        self._updating = threading.Lock()
        self._row_edges = _edges(output, 0, math.prod(output.shape[1:-1])) if len(output.shape) > 1 else ()
        self._column_edges = _edges(output, -1, 1) if output.shape else ()

    def add(self, start: int, ratio: Array) -> None:
        for box in boxes(self._shape, start, start + ratio.size):
            shape = box_shape(box)
            matrix, ratio = ratio[: math.prod(shape)].reshape(shape), ratio[math.prod(shape) :]
            rows, row_starts = _cells(box[0], self._row_step)
            columns, column_starts = _cells(box[1], self._column_step)
            if self._row_step > 1:
                matrix = np.stack([band.max(axis=0) for band in np.split(matrix, row_starts[1:])])
            largest = np.maximum.reduceat(matrix, column_starts, axis=1)
            with self._updating:
                np.maximum(self._cells[rows, columns], largest, out=self._cells[rows, columns])

    def finished(self) -> ErrorMap:
        cells = np.minimum(self._cells, _CAP)
        # Up, so that no mismatch is rounded down to the limit.
        return ErrorMap(
            row_axes=self._axes[:-1],
            column_axis=self._axes[-1],
            rows=self._shape[0],
            columns=self._shape[1],
            row_step=self._row_step,
            column_step=self._column_step,
            row_edges=self._row_edges,
            column_edges=self._column_edges,
            cells=(np.ceil(cells * 1000) / 1000).tolist(),
        )


def _edges(output: Output, axis: int, rows_each: int) -> tuple[int, ...]:
    """Where the groups along an axis end, or else the slices of a first axis that has further ones below it."""
    length = output.shape[axis]
    ends = output.edges.get(axis_names(output)[axis]) or (range(length) if rows_each > 1 else ())
    if len(ends) > _MOST_ROWS:  # they would hide the cells
        return ()
    return tuple(end * rows_each for end in sorted(set(ends)) if 0 < end < length)


def _cells(axis: slice, step: int) -> tuple[slice, Array]:
    """The cells that a range touches, and where each begins within it."""
    first, last = axis.start // step, (axis.stop - 1) // step
    return slice(first, last + 1), np.maximum(np.arange(first, last + 1) * step - axis.start, 0)


def histogram(passing: Array, failing: Array, tally: Tally) -> Histogram:
    """Each side of the limit is scaled from its own sample to its exact count."""
    counts = np.zeros(len(_EDGES) + 1, np.int64)
    for ratios, total in ((passing, tally.elements - tally.mismatches), (failing, tally.mismatches)):
        bins = np.bincount(np.searchsorted(_EDGES, ratios), minlength=counts.size) * total // max(ratios.size, 1)
        bins[bins.argmax()] += total - bins.sum()
        counts += bins
    return Histogram(edges=_EDGES, counts=tuple(counts.tolist()), sampled=passing.size + failing.size < tally.elements)
