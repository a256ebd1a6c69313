"""Ways to run an operator's reference that answer a question about its inputs, and give no golden."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from pipeline.core.dtypes import Array

Setting = TypeVar("Setting")


@dataclass
class Ceiling:
    limit: float
    hit: bool = False
    nan: bool = False  # an operation computed a NaN

    def cut(self, values: Array, terms: float = 1) -> Array:
        """A mean of so many `terms` overflows where their sum does."""
        self.nan |= values.dtype.kind in "fc" and bool(np.isnan(values).any())
        if values.dtype.kind != "f" or not (over := np.isfinite(values) & (np.abs(values) * terms > self.limit)).any():
            return values
        self.hit = True
        return np.where(over, values * np.inf, values)


CEILING: ContextVar[Ceiling | None] = ContextVar("ceiling", default=None)
VALUES_ONLY = ContextVar("values_only", default=False)


@contextmanager
def setting(variable: ContextVar[Setting], value: Setting) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def ceiling(limit: float) -> Iterator[Ceiling]:
    """What a traced operation computes beyond the limit becomes infinite, as in a kernel of that range."""
    with setting(CEILING, seen := Ceiling(limit)):
        yield seen


@contextmanager
def values_only() -> Iterator[None]:
    """A reference runs once, untraced, and its outputs have no bound."""
    with setting(VALUES_ONLY, True):
        yield
