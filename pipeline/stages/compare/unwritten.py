"""An element that the kernel left alone is wrong, even where what lay there happens to equal the golden."""

import math

import numpy as np
from msgspec import structs

from pipeline.core.boxes import index_of
from pipeline.core.judges import Output
from pipeline.core.parallel import ranges
from pipeline.core.results import OutputResult
from pipeline.core.tensors import BLOCK_BYTES, Tensor
from pipeline.stages.compare.planted import undefined


def held_to_writing(result: OutputResult, output: Output, unwritten: Tensor, *, hooked: bool) -> OutputResult:
    """A hook says for itself which elements matter, so there only an output that was never touched fails."""
    if not result.judged or unwritten.shape != output.shape:
        return result
    free, count, first = undefined(output), 0, 0
    unwritten.data.verify()
    for start, stop in ranges(unwritten.size, BLOCK_BYTES):
        due = unwritten.read(start, stop)
        due = due & ~free(start, stop) if free else due
        first = first if count else start + int(due.argmax())
        count += int(np.count_nonzero(due))
    if not count or (hooked and count < unwritten.size):
        return result
    index = index_of(first, output.shape)
    reason = f"{count:,} of {unwritten.size:,} elements were never written, from {list(index)} on"
    return structs.replace(
        result,
        passed=False,
        reason=f"{reason}; {result.reason}" if result.mismatches > count else reason,
        unwritten=count,
        mismatches=max(result.mismatches, count),
        worst_index=index if result.passed else result.worst_index,
        tolerance_used=math.inf,
    )
