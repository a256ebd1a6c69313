"""One output of a reference with its error, and the bound that a golden file stores for it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import structs

from pipeline.core.dtypes import FLOAT32, FLOAT64, Array, DType
from pipeline.core.judges import SIGMAS, Bound, Output
from pipeline.core.tensors import Tensor
from pipeline.numerics.choices.observer import Traced
from pipeline.numerics.outputs import make_output, store_factor
from pipeline.numerics.trace.error import EXACT, Calls, Error, Value, is_array, is_zero, repeats, tamed

NEARLY_EVEN = 1.3  # a relative variance that varies by no more than this factor is stored as one number


@dataclass(frozen=True)
class Result:
    values: Array  # not yet rounded to `dtype`
    dtype: DType
    error: Error = EXACT
    undefined: Array | None = None  # True where the contract says nothing
    calls: Calls = field(default_factory=dict)
    roundoff: float = 0.0  # the coarsest on the way
    roundings: float = 0.0  # that the operator allows for, if the output is narrower than float32
    fallback: str = ""

    @property
    def sigma(self) -> Array:
        return np.asarray(np.sqrt(Value(self.values, self.error).full_variance()))

    def traced(self) -> Traced:
        reach = None if self.error.exact else lambda: np.asarray(Value(self.values, self.error).reach())
        return Traced(self.values, reach, self.dtype, self.undefined)

    def output(self, **details: Any) -> Output:
        """`details` are further fields of `Output`."""
        return make_output(self.values, self.dtype, self.bound() if self.dtype.inexact else Bound(), **details)

    def bound(self) -> Bound:
        if self.error.exact or not self.values.size:
            return Bound(traced=not self._extra(), relative=self._extra(), fallback=self.fallback)
        relative, absolute = self.error.relative, self.error.absolute
        if is_array(relative) and relative.max() <= NEARLY_EVEN * relative.min():
            relative = relative.max()
        if is_array(relative) or np.size(absolute) == self.values.size:
            relative, absolute = 0.0, Value(self.values, self.error).variance()
        shape = (1,) * (self.values.ndim - np.ndim(absolute)) + np.shape(absolute)
        factors = [] if is_zero(absolute) else [self._limits(np.reshape(absolute, shape))]
        bound = Bound(factors=tuple(factors), relative=float(SIGMAS * np.sqrt(tamed(relative)) + self._extra()))
        if self.fallback or self._extra():
            return structs.replace(bound, origin="" if self.fallback else self._origin(), fallback=self.fallback)
        # A rounded constant is off alike everywhere, and its product may be too.
        roundoff = self.roundoff * (1.5 if any(source.size < 0 for source in self.error.sources) else 1)
        return structs.replace(bound, traced=True, draws=self._draws(), roundoff=roundoff, origin=self._origin())

    def _extra(self) -> float:
        narrow = self.dtype.roundoff > FLOAT32.roundoff and self.error.unrounded is not None
        return self.roundings * min(self.dtype.roundoff, 2.0**-8) if narrow else 0.0

    def _limits(self, variance: Array) -> Tensor:
        def limits(block: Array) -> Array:
            reach = SIGMAS * np.sqrt(tamed(block))
            if self.dtype.real is FLOAT64 or 2.0**-126 <= reach.min() <= reach.max() <= 2.0**126:
                return np.asarray(reach)
            return np.where(reach > 0, np.clip(reach, 2.0**-126, 2.0**126), 0.0)  # the range of a stored factor

        return store_factor(variance, limits)

    def _draws(self) -> float:
        """How many independent errors the whole output has, in effect. Equal values have equal errors."""
        shared = sum(
            share / max(source.size * self.calls.get(source[:3], 1), 1)
            for source, share in self.error.sources.items()
            if source.size >= 0  # `roundoff` allows for a rounded constant
        )
        return float(max(min(1 / max(shared, 1e-18), repeats(self.values) or self.values.size), 1))

    def _origin(self) -> str:
        shares: Counter[str] = Counter()
        for source, share in self.error.sources.items():
            shares[f"{source.name} at {source.line}" if source.line else source.name] += share  # type: ignore[assignment]
        top = [
            f"{name} ({share:.0%})" for at, (name, share) in enumerate(shares.most_common(2)) if not at or share > 0.1
        ]
        return f"the limit comes mostly from rounding in {' and '.join(top)}"
