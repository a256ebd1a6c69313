"""What the tests for each kind of bug have to go on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.core.dtypes import Array, decode
from pipeline.core.judges import Output
from pipeline.core.tensors import SPAN_BYTES, Tensor
from pipeline.stages.compare.diagnosis.survey import Sample, Survey
from pipeline.stages.compare.tally import Tally

_TESTED = 256
_ENOUGH = 3  # fewer mismatches fit almost any story


@dataclass(frozen=True)
class Evidence:
    name: str
    output: Output
    tally: Tally
    survey: Survey
    overwritten: Tensor | None
    actual: Tensor | None  # if its elements are in the golden's order

    @cached_property
    def telling(self) -> Sample:
        """Finite mismatches from all over the output, in double precision. Zeros tell nothing of the cause."""
        sample = self.survey.sample
        sample = sample.only(np.isfinite(sample.expected) & np.isfinite(sample.actual) & (sample.actual != 0))
        if sample.position.size < max(_ENOUGH, self.survey.sample.position.size // 2):
            sample = sample.only(slice(0))
        sample = sample.only(slice(None, None, sample.position.size // _TESTED | 1))
        wide = np.result_type(sample.expected.dtype, sample.actual.dtype, np.float64)
        return sample._replace(expected=sample.expected.astype(wide), actual=sample.actual.astype(wide))

    @cached_property
    def varied(self) -> bool:
        """On constant data, one wrong value fits every pattern."""
        return np.unique(self.telling.expected).size >= _ENOUGH

    def explained_by(
        self, predicted: Array, chosen: Array | slice = slice(None), *, slack: float = 1.0, rounding: bool = False
    ) -> bool:
        """Whether the mismatches would have matched `predicted`, and are far nearer to it than to the golden."""
        sample = self.telling.only(chosen)
        residual, error = np.abs(sample.actual - predicted), np.abs(sample.actual - sample.expected)
        # The limit at the predicted value is unknown, so take the larger of the typical one and this one, rescaled.
        growth = np.abs(predicted) * 2 * self.output.dtype.roundoff if self.output.dtype.inexact else int(rounding)
        fits = residual <= slack * np.maximum(sample.limit, np.median(sample.limit)) + growth
        return bool(fits.size >= _ENOUGH and fits.mean() >= 0.9 and np.median(residual / error) < 0.3)

    def before(self, positions: Array) -> Array | None:
        """What the output's buffer held ahead of the launch."""
        old = self.overwritten
        if old is None or old.view or old.size != self.tally.elements:
            return None
        old.data.verify()
        return Lookup(old)[positions]


class Lookup:
    """A verified tensor's values at scattered flat positions."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
        self._bits = tensor.read(0, tensor.size) if tensor.nbytes <= SPAN_BYTES else None

    def __getitem__(self, positions: Array) -> Array:
        if self._bits is not None:
            return decode(self._bits[positions], self._tensor.dtype)
        bits = [self._tensor.read(0, 0), *(self._tensor.read(at, at + 1) for at in positions.tolist())]
        return decode(np.concatenate(bits), self._tensor.dtype)
