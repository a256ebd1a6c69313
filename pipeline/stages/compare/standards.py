"""The rules that an output's values can be judged by; docs/standards.md gives their sources."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from pipeline.core.dtypes import Array, DType, rounded, spacing
from pipeline.stages.compare.block import Block
from pipeline.stages.compare.tally import Tally

EPSILON = 1e-7  # Huawei's relative error is |error| / (|expected| + 1e-7)


class Standard(ABC):
    """A limit for each element, and what is asked of the output as a whole."""

    rounds_golden = False
    any_nonfinite = False
    needs_statistics = False  # for its verdict
    signed_zeros = False
    clamps_infinities = False
    usual_ratio = 1.0  # of error to limit, that a right kernel's misses may have

    def __init__(self, name: str, **numbers: float) -> None:
        self.name, self.numbers = name, numbers
        self.share = numbers.get("share", 0.0)  # of the elements, that may miss their limit

    @property
    def excuses(self) -> bool:
        """Whether some elements may miss their limit, whatever they hold."""
        return self.share > 0

    @abstractmethod
    def limit(self, block: Block, out: Array) -> None: ...

    def measure(self, block: Block, ratio: Array, limit: Array, tally: Tally) -> None:  # noqa: B027
        """Gather whatever else `objection` needs."""

    def tolerates(self, mismatches: int, elements: int) -> bool:
        """Whether the output can still pass with this many elements over their limit."""
        return not mismatches or mismatches / max(elements, 1) <= self.share

    def objection(self, tally: Tally) -> str:
        """Why the output fails; empty if it passes. NaN and infinities have been dealt with."""
        if self.tolerates(tally.mismatches, tally.judged):
            return ""
        allowed = f"; {100 * self.share:g}% may be" if self.share else ""
        return f"{tally.mismatches:,} of {tally.elements:,} elements are over the limit{allowed}"

    def used(self, tally: Tally) -> float:
        """How much of the tolerance the output takes."""
        return tally.worst_ratio

    def for_showing(self, tally: Tally) -> "Standard":
        """The standard whose limits show where a failed output is wrong."""
        return self


class Within(Standard):
    """A fixed distance: 0 for exact integers, 1 for quantised ones."""

    def limit(self, block: Block, out: Array) -> None:
        out.fill(self.numbers.get("atol", 0))


class Bitwise(Within):
    rounds_golden = True
    signed_zeros = True


class Requant(Standard):
    """The rounded golden or a neighbour of it."""

    rounds_golden = True

    def limit(self, block: Block, out: Array) -> None:
        spacing(np.minimum(block.magnitude, np.abs(block.actual)), block.dtype, out=out)


class IsClose(Standard):
    def limit(self, block: Block, out: Array) -> None:
        np.multiply(block.magnitude, self.numbers["rtol"], out=out)
        out += self.numbers["atol"]

    def measure(self, block: Block, ratio: Array, limit: Array, tally: Tally) -> None:
        if "max_rel_error" in self.numbers and (missed := np.flatnonzero(ratio > 1)).size:
            scale = np.maximum(block.magnitude[missed], np.abs(block.actual[missed]))
            scale = np.maximum(scale, max(self.numbers.get("rel_floor", 0.0), 1e-37))
            tally.add_maximum("rel", (block.error[missed] / scale).max())

    def objection(self, tally: Tally) -> str:
        cap, largest = self.numbers.get("max_rel_error", math.inf), tally.maxima.get("rel", -1.0)
        too_far = f"a relative error of {largest:.3g} reaches the cap of {cap:g}" if largest >= cap else ""
        return super().objection(tally) or too_far


class Mixed(IsClose):
    """Most elements are close, and none is further off than a floor or 32 ULP."""

    def __init__(self, name: str, dtype: DType, **numbers: float) -> None:
        super().__init__(name, **numbers)
        self._dtype = dtype.real

    def objection(self, tally: Tally) -> str:
        golden = rounded(np.array([tally.peak.magnitude]), self._dtype, saturate=True).astype(np.float64)
        cap = self.numbers.get("max_abs_error", max(self.numbers["floor"], 32 * spacing(golden, self._dtype).item()))
        too_far = f"an error of {tally.peak.error:.3g} is over the cap of {cap:.3g}" if tally.peak.error > cap else ""
        return super().objection(tally) or too_far


class MereMare(Standard):
    """The mean relative error is below a threshold, and the largest below ten times that."""

    needs_statistics = True

    def limit(self, block: Block, out: Array) -> None:
        np.add(block.magnitude, EPSILON, out=out)
        out *= 10 * self.numbers["threshold"]

    def measure(self, block: Block, ratio: Array, limit: Array, tally: Tally) -> None:
        tally.add_sum("rel", (block.error / (block.magnitude + EPSILON)).sum(dtype=np.float64))

    def objection(self, tally: Tally) -> str:
        threshold, mere = self.numbers["threshold"], tally.sums.get("rel", 0.0) / max(tally.finite, 1)
        if tally.worst_ratio >= 1:
            return f"MARE is {tally.worst_ratio * 10 * threshold:.3g}, not below {10 * threshold:.3g}"
        return f"MERE is {mere:.3g}, not below {threshold:.3g}" if mere >= threshold and mere else ""

    def used(self, tally: Tally) -> float:
        allowed = self.numbers["threshold"] * tally.finite
        return max(tally.worst_ratio, tally.sums["rel"] / allowed if allowed else 0.0)


class NoBaseline(Exception):
    """A three-way standard has nothing to compare with."""


class Metrics(NamedTuple):
    mare: float = 0.0
    mere: float = 0.0
    rmse: float = 0.0
    small_errors: float = 0.0
    largest_small_error: float = 0.0


class ThreeWay(Standard):
    """The errors are at most so many times those of a baseline. Small goldens count errors instead."""

    baseline = Metrics()
    excuses = True

    def set_baseline(self, tally: Tally) -> None:
        self.baseline = self.metrics(tally)
        self.usual_ratio = max(1.0, self.baseline.largest_small_error / max(self.numbers["small_error"], 1e-300))

    def limit(self, block: Block, out: Array) -> None:
        np.add(block.magnitude, EPSILON, out=out)
        out *= self.numbers["mare_ratio"] * max(self.baseline.mare, self.numbers["small_value"])
        out[block.magnitude < self.numbers["small_value"]] = self.numbers["small_error"]

    def measure(self, block: Block, ratio: Array, limit: Array, tally: Tally) -> None:
        large = block.magnitude >= self.numbers["small_value"]
        error = block.error[large].astype(np.float64)
        relative = error / (block.magnitude[large] + EPSILON)
        tally.add_sum("count", error.size)
        tally.add_sum("rel", relative.sum())
        tally.add_sum("squares", error @ error)
        tally.add_sum("small", np.count_nonzero(block.error[~large] > self.numbers["small_error"]))
        tally.add_maximum("rel", relative.max(initial=0.0))
        tally.add_maximum("small", block.error.max(where=~large, initial=0.0))

    def tolerates(self, mismatches: int, elements: int) -> bool:
        return True

    @staticmethod
    def metrics(tally: Tally) -> Metrics:
        if not tally.sums:
            return Metrics()
        sums, count = tally.sums, max(tally.sums["count"], 1)
        rmse = math.sqrt(sums["squares"] / count)
        return Metrics(tally.maxima["rel"], sums["rel"] / count, rmse, sums["small"], tally.maxima["small"])

    def objection(self, tally: Tally) -> str:
        ours = self.metrics(tally)
        for metric in ("mare", "mere", "rmse"):
            times = getattr(ours, metric) / max(getattr(self.baseline, metric), self.numbers["small_value"], 1e-300)
            if times > (allowed := self.numbers[f"{metric}_ratio"]):
                return f"{metric.upper()} is {times:.3g} times the baseline's; {allowed:g} is allowed"
        if ours.small_errors > 2 * max(self.baseline.small_errors, 1):
            return f"{ours.small_errors:,.0f} small values are off, over twice the baseline's {self.baseline[3]:,.0f}"
        return ""


class Cosine(Standard):
    needs_statistics = True

    def limit(self, block: Block, out: Array) -> None:
        out.fill(np.inf)

    def used(self, tally: Tally) -> float:
        if tally.cosine is None or tally.nonfinite_mismatches:
            return math.inf
        return (1 - tally.cosine) / max(self.numbers["rtol"], 1e-300)

    def for_showing(self, tally: Tally) -> Standard:
        """The error that would just fail if every element had it."""
        return Within(self.name, atol=math.sqrt(2 * self.numbers["rtol"] * tally.expected_squares / tally.elements))

    def objection(self, tally: Tally) -> str:
        if tally.cosine is None:
            return "there is no cosine, since one side is all zero or too large to square"
        least = 1 - self.numbers["rtol"]
        return f"the cosine is {tally.cosine:.6g}, below {least:g}" if tally.cosine < least else ""
