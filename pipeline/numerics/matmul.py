"""A float64 matrix product and its error bound, for the operators that are one."""

from dataclasses import dataclass

import numpy as np

from pipeline.core.dtypes import Array, DType, decode, rounded
from pipeline.core.tensors import Tensor
from pipeline.numerics.blocks import map_blocks, map_elements, row_blocks
from pipeline.numerics.outputs import CLOSE, LOOSEST, finite
from pipeline.numerics.sum_error import (
    NO_ERROR,
    SHORT_SUM,
    SURVEYED,
    SumError,
    constant_drift,
    spread,
    sum_error,
    sums_are_exact,
)

SMALL_OUTPUT = 4096  # elements; factoring the bound of a smaller one saves nothing


@dataclass(frozen=True)
class Product:
    values: Array
    error: SumError
    # The root of each element's sum of squared terms: [m, n], or a column and a row whose product is no less.
    norms: tuple[Array, ...]


def widen(tensor: Tensor, through: DType | None = None) -> Array:
    """The values in float64, after a cast to `through`."""

    def convert(bits: Array) -> Array:
        values = decode(bits, tensor.dtype)
        return values if through is None or through is tensor.dtype else rounded(values, through)

    return map_elements(convert, tensor.bits(), np.float64)


def multiply(
    a: Array, b: Array, accumulator: str, operands: DType, start: Array | None = None, out: Array | None = None
) -> Product:
    """`a @ b` for float64 matrices. `start` is what a kernel's accumulator may hold at first; it is not added."""
    terms = a.shape[1]
    with np.errstate(all="ignore"):
        values = np.matmul(a, b, out=out)
        if terms <= SHORT_SUM and values.size <= SMALL_OUTPUT:
            return Product(values, sum_error(terms, accumulator, operands), (_norms(a, b),))

        (a_norms, a_peaks), (b_norms, b_peaks) = _fourth_norms(a), _fourth_norms(b.T)
        rows, columns = spread(a_peaks), spread(b_peaks)
        # Terms that add up without cancelling err the most, so the survey must meet the sum where they do so best.
        loudest, quietest = _extremes(values, a_norms, b_norms)
        rows[len(rows) // 2], columns[len(rows) // 2] = loudest
        some_a, some_b = a[rows], b[:, columns]
        sample = some_a * some_b.T
        if start is not None:
            sample = np.column_stack([start[rows, columns], sample])
        largest_start = 0.0 if start is None else float(max(start.max(), -start.min()))
        if sums_are_exact(a, b, terms, accumulator, largest_start):
            error = NO_ERROR if start is None else sum_error(2, accumulator, operands)
        else:
            constant = all(array.min() == array.max() for array in (some_a, some_b, a, b))
            drift = constant_drift(a[0, 0] * b[0, 0], terms, largest_start) if constant else 1.0
            error = sum_error(terms, accumulator, operands, sample if terms > SHORT_SUM else None, drift)

        # By Cauchy and Schwarz, the product of the 4-norms is never below the true norm. Is it close?
        # It is furthest off where large operands never meet, and the result is then small.
        envelope = a_norms[rows, None] * b_norms[columns]
        quiet_norms = np.linalg.norm(a[quietest[0]] * b.T[quietest[1]], axis=1)
        close = (envelope <= CLOSE * _norms(some_a, some_b)).all() and (
            a_norms[quietest[0]] * b_norms[quietest[1]] <= LOOSEST * quiet_norms
        ).all()
        underflows = a_norms[a_norms > 0].min(initial=1) * b_norms[b_norms > 0].min(initial=1) < 16 * error.underflow
        if values.size > SMALL_OUTPUT and close and not underflows:
            return Product(values, error, (a_norms[:, None], b_norms[None, :]))
        return Product(values, error, (_norms(a, b),))


def _extremes(values: Array, a_norms: Array, b_norms: Array) -> tuple[tuple[int, int], tuple[Array, Array]]:
    """Beside their operands: the row and column of the largest element, and those of some of the smallest."""
    across = np.where(b_norms > 0, 1 / b_norms, np.nan)

    def by_row(block: slice) -> Array:
        sizes = np.abs(values[block]) * across
        return np.stack([np.fmax.reduce(sizes, axis=1), np.fmin.reduce(sizes, axis=1)])

    peaks, troughs = np.concatenate(map_blocks(by_row, row_blocks(len(values), values.shape[1])), axis=1) / a_norms
    row, quiet = int(finite(peaks).argmax()), np.argsort(troughs)[: 2 * SURVEYED]
    quiet_columns = np.nan_to_num(np.abs(values[quiet]) * across, nan=np.inf).argmin(axis=1)
    return (row, int(finite(np.abs(values[row]) * across).argmax())), (quiet, quiet_columns)


def _norms(a: Array, b: Array) -> Array:
    return np.asarray(np.sqrt(np.square(a) @ np.square(b)))


def _fourth_norms(matrix: Array) -> tuple[Array, Array]:
    """Each row's 4-norm, and that over its 2-norm: least for a constant row, most for one with a single spike."""
    across = not matrix.flags.c_contiguous
    stored = matrix.T if across else matrix

    def moments(block: slice) -> Array:
        squares = np.square(stored[block])
        return np.stack([squares.sum(axis=1 - across), np.einsum("ij,ij->" + "ij"[across], squares, squares)])

    parts = map_blocks(moments, row_blocks(len(stored), stored.shape[1], 1 << 18))
    second, fourth = np.sum(parts, axis=0) if across else np.concatenate(parts, axis=1)
    norms = finite(fourth**0.25)
    return norms, finite(norms / np.sqrt(second))
