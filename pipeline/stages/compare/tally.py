"""Statistics of one output, gathered block by block."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, SupportsFloat

import numpy as np

from pipeline.core.dtypes import Array, spacing
from pipeline.stages.compare.block import Block

SHOWN = 5  # mismatches kept of the first, and of the worst


class Element(NamedTuple):
    ratio: float  # error over limit
    position: int
    expected: Any
    actual: Any
    error: float
    limit: float


class Peak(NamedTuple):
    """The largest absolute error, the size of the golden there, and where that is."""

    error: float = 0.0  # an int for integers
    magnitude: float = 0.0
    position: int = 0


@dataclass
class Tally:
    elements: int = 0
    unjudged: int = 0
    finite: int = 0  # pairs, which the error statistics cover
    nonzero: int = 0  # of those, the ones that have a relative error
    mismatches: int = 0
    nonfinite_mismatches: int = 0
    expected_nan: int = 0
    decisive: bool = False  # two goldens lie so far apart that no constant is within the limits of both
    abs_sum: float = 0.0
    rel_sum: float = 0.0
    error_squares: float = 0.0
    expected_squares: float = 0.0
    actual_squares: float = 0.0
    products: float = 0.0
    peak: Peak = field(default_factory=Peak)
    max_rel: float = 0.0
    max_ulp: float = 0.0
    first: list[Element] = field(default_factory=list)
    worst: list[Element] = field(default_factory=list)  # by falling ratio; holds one even if none mismatches
    sums: dict[str, float] = field(default_factory=dict)  # a standard's own measures
    maxima: dict[str, float] = field(default_factory=dict)

    @property
    def judged(self) -> int:
        return self.elements - self.unjudged

    @property
    def rmse(self) -> float:
        return math.sqrt(self.error_squares / self.finite) if self.finite else 0.0

    @property
    def cosine(self) -> float | None:
        norms = math.sqrt(self.expected_squares) * math.sqrt(self.actual_squares)
        if self.peak.error == 0:
            return 1.0
        return max(-1.0, min(1.0, self.products / norms)) if 0 < norms < math.inf else None

    @property
    def worst_ratio(self) -> float:
        return self.worst[0].ratio if self.worst else 0.0

    @property
    def worst_at(self) -> int:
        """By error over limit, or by error alone where that tells nothing."""
        return self.worst[0].position if self.worst_ratio else self.peak.position

    def add_sum(self, name: str, value: SupportsFloat) -> None:
        self.sums[name] = self.sums.get(name, 0.0) + float(value)

    def add_maximum(self, name: str, value: float) -> None:
        self.maxima[name] = max(self.maxima.get(name, 0.0), float(value))

    def add_verdicts(self, block: Block, ratio: Array, limit: Array, worst_at: int) -> None:
        """Uses up `ratio`."""
        self.elements += ratio.size
        if block.wrong is not None:
            self.nonfinite_mismatches += int(np.count_nonzero(block.wrong))
            self.expected_nan += int(np.count_nonzero(np.isnan(block.piece.expected)))
        if block.largest_error > self.peak.error:
            at = block.largest_at
            error = block.largest_error if block.dtype.inexact else _element(block, ratio, limit, at).error
            self.peak = Peak(error, float(block.magnitude[at]), block.piece.start + at)
        if ratio[worst_at] <= 1:
            if not self.worst or ratio[worst_at] > self.worst_ratio:
                self.worst = [_element(block, ratio, limit, worst_at)]
            return
        wrong = ratio > 1
        self.mismatches += int(np.count_nonzero(wrong))
        if missing := SHOWN - len(self.first):
            self.first += [_element(block, ratio, limit, at) for at in np.flatnonzero(wrong)[:missing]]
        if ratio[worst_at] == math.inf:  # as under a limit of 0, so the errors themselves must tell which is worst
            endless = ratio == math.inf
            errors = np.where(endless, block.error, -1)
            if block.wrong is not None:
                errors[block.wrong] = math.inf
            for _ in range(min(SHOWN, int(np.count_nonzero(endless)))):
                self._keep_worst([_element(block, ratio, limit, at := int(errors.argmax()))])
                errors[at] = -1
            ratio[endless] = 0
            worst_at = int(ratio.argmax())
        while ratio[worst_at] > (self.worst[-1].ratio if len(self.worst) == SHOWN else 1):
            self._keep_worst([_element(block, ratio, limit, worst_at)])
            ratio[worst_at] = 0
            worst_at = int(ratio.argmax())

    def add_statistics(self, block: Block) -> None:
        """Uses the scratch space of `ratio`."""
        settled = 0 if block.settled is None else int(np.count_nonzero(block.settled))
        self.finite += block.error.size - settled
        self._add_products(block)
        if block.largest_error == 0:
            self.nonzero += int(np.count_nonzero(block.magnitude != 0))
            return
        self.abs_sum += _total(block.error)
        relative, largest = self._add_relative(block)
        # An error in ULPs is at most its relative error in roundoffs.
        if block.dtype.inexact and (block.dtype.tapered or largest > self.max_ulp * block.dtype.roundoff):
            self.max_ulp = max(self.max_ulp, _largest_ulps(block, relative, self.max_ulp))

    def merge(self, later: "Tally") -> "Tally":
        for name in _ADDED:
            setattr(self, name, getattr(self, name) + getattr(later, name))
        for name in ("peak", "max_rel", "max_ulp", "decisive"):
            setattr(self, name, max(getattr(self, name), getattr(later, name)))
        for name, value in later.sums.items():
            self.add_sum(name, value)
        for name, value in later.maxima.items():
            self.add_maximum(name, value)
        self.first = (self.first + later.first)[:SHOWN]
        self._keep_worst(later.worst)
        return self

    def _keep_worst(self, candidates: list[Element]) -> None:
        ranked = sorted(self.worst + candidates, key=_worst_first)
        self.worst = [element for element in ranked[:SHOWN] if element.ratio > 1] or ranked[:1]

    def _add_products(self, block: Block) -> None:
        real = block.error.dtype
        expected, difference = block.expected.view(real), block.difference.view(real)
        squares = block.expected_squares
        error_squares = float(difference.dot(difference)) if block.largest_error else 0.0
        self.expected_squares += squares
        self.error_squares += error_squares
        if error_squares < squares / 100:
            # Through the difference, or float32's own rounding would swamp how far the cosine is from 1.
            cross = float(expected.dot(difference)) if block.largest_error else 0.0
            self.products += squares + cross
            self.actual_squares += squares + 2 * cross + error_squares
        else:
            actual = block.actual.view(real)
            self.products += float(expected.dot(actual))
            self.actual_squares += float(actual.dot(actual))

    def _add_relative(self, block: Block) -> tuple[Array | None, float]:
        """Returns the relative errors and the largest; None and infinity if a golden of 0 has an error."""
        relative = np.divide(block.error, block.magnitude, out=block.buffer("ratio"))
        total, count, bounded = _total(relative), relative.size, True
        if not math.isfinite(total):
            zero = block.magnitude == 0
            count -= int(np.count_nonzero(zero))
            total = _total(np.fmax(relative, block.zeros(), out=relative))  # of 0 / 0
            if not (bounded := math.isfinite(total)):
                relative[zero] = 0
                if not math.isfinite(_total(relative)):
                    relative = np.divide(block.error * ~zero, block.magnitude + zero, dtype=np.float64)
                total = _total(relative)
        largest = float(relative[relative.argmax()])
        self.rel_sum += total
        self.nonzero += count
        self.max_rel = max(self.max_rel, largest)
        return (relative, largest) if bounded else (None, math.inf)


_ADDED = (
    *(
        "elements",
        "unjudged",
        "finite",
        "nonzero",
        "mismatches",
        "nonfinite_mismatches",
        "expected_nan",
        "abs_sum",
        "rel_sum",
    ),
    *("error_squares", "expected_squares", "actual_squares", "products"),
)


def _worst_first(element: Element) -> tuple[float, float, int]:
    error = 0 if element.ratio < math.inf else element.error if element.error == element.error else math.inf
    return -element.ratio, -error, element.position


def _element(block: Block, ratio: Array, limit: Array, at: int) -> Element:
    piece = block.piece
    expected, actual = piece.expected[at].item(), piece.actual[at].item()
    unsettled = block.wrong is None or not block.wrong[at]
    error = block.error[at].item() if block.dtype.inexact and unsettled else abs(actual - expected)
    return Element(float(ratio[at]), piece.start + int(at), expected, actual, error, float(limit[at]))


def _total(values: Array) -> float:
    """Twice as fast as `sum`."""
    return float(np.einsum("i->", values))


def _largest_ulps(block: Block, relative: Array | None, so_far: float) -> float:
    """Where errors are of several ULPs, few are large enough beside their golden to raise it."""
    if relative is not None and so_far > 2 and not block.dtype.tapered:
        at = np.flatnonzero(relative > so_far * block.dtype.roundoff)
        error, ulp = block.error[at], spacing(block.magnitude[at], block.dtype)
    else:
        error, ulp = block.error, block.ulp()
    largest = float(np.divide(error, ulp, out=block.buffer("spare")[: error.size]).max(initial=0))
    return largest if math.isfinite(largest) else float(np.divide(error, ulp, dtype=np.float64).max())
