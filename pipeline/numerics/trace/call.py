"""One operation as the rules see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pipeline.core.dtypes import Array
from pipeline.numerics.trace.error import (
    NEGLIGIBLE,
    Error,
    Value,
    combined,
)
from pipeline.numerics.trace.tracer import Tracer


@dataclass
class Call:
    """One operation of either library."""

    tracer: Tracer
    name: str
    operands: list[Value]
    run: Callable[[Sequence[Array]], list[Array]]  # the same operation, on other arrays in place of the operands
    guides: frozenset[int] = frozenset()  # the operands that are indices or masks
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def terms(self) -> list[Value]:
        """The operands that are not guides."""
        return [value for place, value in enumerate(self.operands) if place not in self.guides]

    @property
    def coarse(self) -> bool:
        return any(value.error.coarse for value in self.terms)

    def on(self, arrays: Sequence[Array]) -> list[Array]:
        """The results for other terms, with the same guides."""
        rest = iter(arrays)
        return self.run([v.data if place in self.guides else next(rest) for place, v in enumerate(self.operands)])

    def round_terms(self, *, matrix: bool = False) -> list[Value]:
        """For an operation that computes. Terms that were one and the same stay so."""
        coarse = self.coarse
        used = {id(value): value for value in self.terms}
        used = {key: self.tracer.used(value, coarse, matrix=matrix) for key, value in used.items()}
        self.operands = [used.get(id(value), value) for value in self.operands]
        return self.terms

    def computed(
        self,
        result: Array,
        parts: Sequence[Error],
        roundings: float = 2.0,
        inner: float = 0.0,
        *,
        underflows: bool = True,
    ) -> Error:
        """The error of a result, from that of its terms, `roundings` in float32 and `inner` ones in 16 bits."""
        tracer, coarse = self.tracer, self.coarse
        source = tracer.source(self.name, result.size)
        own, depth = [], 1 + max((value.error.depth for value in self.operands), default=0)
        if result.dtype.kind in "fc":
            own = [tracer.rounding(tracer.formats.work, source, roundings)] if roundings else []
            if inner and (narrow := tracer.narrow(coarse)):
                own.append(tracer.rounding(narrow, source, inner))
        if not underflows:
            own = [part.sized(part.relative, 0.0) if part.absolute < NEGLIGIBLE else part for part in own]
        return combined(result, [*parts, *own], Error(unrounded=source, coarse=coarse, depth=depth))
