"""Run a reference in cache-sized blocks on all cores."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.core.parallel import Item, Result, one_blas_thread, parallel_map, ranges

BLOCK = 1 << 16  # float64 elements that stay in a core's own cache, with room for a temporary


def map_blocks(work: Callable[[Item], Result], blocks: Sequence[Item]) -> list[Result]:
    """Like `parallel_map`, with one BLAS thread under each block. NaN and infinities are results, not warnings."""

    def quietly(block: Item) -> Result:
        with np.errstate(all="ignore"):
            return work(block)

    if len(blocks) < 2:
        return [quietly(block) for block in blocks]
    with one_blas_thread():
        # A few runs of blocks per core: handing each small block to a thread would cost more than it does.
        runs = ranges(len(blocks), -(-len(blocks) // 64))
        results = parallel_map(lambda run: [quietly(block) for block in blocks[run[0] : run[1]]], runs)
    return [result for run in results for result in run]


def row_blocks(rows: int, width: int, size: int = BLOCK) -> list[slice]:
    """Slices of whole rows, of about `size` elements each."""
    return [slice(low, high) for low, high in ranges(rows, max(1, size // max(1, width)))]


def map_elements(convert: Callable[[Array], Array], values: Array, dtype: Any) -> Array:
    """An element-wise function over a large array."""
    if 0 < values.size <= BLOCK:
        with np.errstate(all="ignore"):
            return convert(values.reshape(-1)).astype(dtype).reshape(values.shape)
    source, result = values.reshape(-1), np.empty(values.size, dtype)

    def work(block: slice) -> None:
        result[block] = convert(source[block])

    map_blocks(work, row_blocks(values.size, 1))
    return result.reshape(values.shape)
