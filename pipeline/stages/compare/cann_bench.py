"""The standard `cann-bench`: that benchmark's own rule, which docs/standards.md spells out."""

from collections.abc import Iterator

import numpy as np
from msgspec import structs

from pipeline.core.boxes import index_of
from pipeline.core.dtypes import Array, decode, rounded
from pipeline.core.judges import Output
from pipeline.core.results import OutputResult
from pipeline.core.tensors import Tensor, flatten
from pipeline.core.tolerance import CANN_BENCH
from pipeline.stages.compare.block import Block
from pipeline.stages.compare.faults import replaced, right_values
from pipeline.stages.compare.judge import OutputJudge, blank_result
from pipeline.stages.compare.planted import Values
from pipeline.stages.compare.standards import EPSILON, Standard
from pipeline.stages.compare.tally import Tally

# The regions, and how many errors the reference counts as having in each at least
_REGIONS = {"ordinary": 0, "small": 1, "cancelling": 1}


def as_scored(output: Output) -> Output:
    """The rule knows of one right answer only: the task's own golden."""
    if output.scoring and (golden := output.scoring.golden):
        output = structs.replace(output, expected=golden, shape=golden.shape)
    return structs.replace(output, answers=None)


class CannBench(Standard):
    """MERE and MARE are small; or else each region has at most twice as many errors as the reference's `native` run."""

    rounds_golden = True
    clamps_infinities = True
    needs_statistics = True

    def __init__(self, native: Tensor | None, **numbers: float) -> None:
        super().__init__(CANN_BENCH, **numbers)
        self._native = native
        if native:
            native.data.verify()

    def limit(self, block: Block, out: Array) -> None:
        out[...] = self._limit(block.magnitude)

    def tolerates(self, mismatches: int, elements: int) -> bool:
        return True

    def measure(self, block: Block, ratio: Array, limit: Array, tally: Tally) -> None:
        # In double precision, where 1e-7 still tells on which side of the limit a multiple of an ULP lies.
        expected = block.expected.astype(np.result_type(block.expected.dtype, np.float64))
        size, error = np.abs(expected), np.abs(block.actual - expected)
        relative, limit = error / (size + EPSILON), self._limit(size)
        counted = np.isfinite(relative) if block.settled is None else np.isfinite(relative) & ~block.settled
        tally.add_sum("count", np.count_nonzero(counted))
        tally.add_sum("rel", relative.sum(where=counted))
        tally.add_maximum("rel", relative.max(where=counted, initial=0))
        start, golden = block.piece.start, block.piece.expected
        if self._native:
            native = decode(self._native.read(start, start + size.size), self._native.dtype)
        else:
            native = rounded(golden, block.dtype)
        wrong = {"kernel": counted & (error > limit), "native": counted & (np.abs(native - expected) > limit)}
        small = size < self.numbers["small_value"]
        cancelling = ~small & (np.maximum(size, np.abs(block.actual)) < self.numbers["cancelling"])
        for region, within in zip(_REGIONS, (~small & ~cancelling, small, cancelling), strict=True):
            for who, mask in wrong.items():
                tally.add_sum(f"{who} {region}", np.count_nonzero(mask & within))

    def objection(self, tally: Tally) -> str:
        threshold, sums = self.numbers["threshold"], tally.sums
        if not sums.get("count") or (sums["rel"] / sums["count"] < threshold and tally.maxima["rel"] < 10 * threshold):
            return ""
        for region, least in _REGIONS.items():
            ours, theirs = int(sums[f"kernel {region}"]), int(sums[f"native {region}"])
            if ours > 2 * max(theirs, least):
                return f"{ours:,} {region} values are off, against {theirs:,} in the reference's run in these dtypes"
        return ""

    def _limit(self, size: Array) -> Array:
        relative = (size + EPSILON) * (10 * self.numbers["threshold"])
        return np.where(size < self.numbers["small_value"], self.numbers["small_error"], relative)


class GatherJudge(OutputJudge):
    """Indices are right if they pick the right values out of an input."""

    def result(self) -> OutputResult:
        wrong = np.flatnonzero(self._wrong())
        if not wrong.size:
            return blank_result(self.output, CANN_BENCH, passed=True)
        reason = f"{wrong.size:,} indices are out of range, or point at another value than they should"
        worst = index_of(int(wrong[0]), self.output.shape)
        return blank_result(
            self.output, CANN_BENCH, passed=False, reason=reason, mismatches=wrong.size, worst_index=worst
        )

    def passes(self) -> bool:
        return not self._wrong().any()

    def faults(self) -> Iterator[tuple[str, Values]]:
        assert self.output.expected
        yield "index out of range", replaced(right_values(self.output.expected), 0, 1, -1)

    def _wrong(self) -> Array:
        assert self.output.scoring and self.output.scoring.gather and self.output.expected
        gather = self.output.scoring.gather
        source = flatten(self.launch.case.inputs)[gather.source].values()

        def picked(indices: Tensor) -> tuple[Array, Array]:
            at = indices.values().astype(np.int64)
            at = at if at.ndim == source.ndim else np.expand_dims(at, gather.axis)
            inside = np.clip(at, 0, source.shape[gather.axis] - 1)
            return np.take_along_axis(source, inside, gather.axis), at != inside

        values, outside = picked(self.launch.actual[self.name])
        if gather.values and self.launch.misfit(gather.values):
            return np.ones_like(outside)
        due = self.launch.actual[gather.values].values() if gather.values else picked(self.output.expected)[0]
        due = due.reshape(values.shape)
        return np.asarray(outside | ((values != due) & ((values == values) | (due == due))))
