"""What a traced run tells about the choices that a reference makes, and how it is made to choose otherwise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from pipeline.core.dtypes import Array, DType


@dataclass(frozen=True, kw_only=True)
class Ranked:
    """A call of topk, sort, argsort, argmax, argmin, max(dim), min(dim), argpartition or the like."""

    scores: Array
    bound: Array | None  # how far a right kernel's scores may be off; None if they are exact
    axis: int
    indices: Array  # the library's own answer, with `axis` kept
    descending: bool  # the largest score comes first
    stable: bool = False  # the library documents that the lower index comes first among equal scores
    nan_first: bool = False  # NaN wins in either direction, as in argmin; otherwise it is the largest score
    cuts: tuple[int, ...] | None = None  # if not sorted: slots that no earlier pick is worse than. () for a mere set


class Picks(NamedTuple):
    """Both have the shape of `Ranked.indices`."""

    indices: Array  # what the call returns as indices
    values_at: Array  # where it takes the values that it returns, and their variance


class Stepped(NamedTuple):
    result: Array
    settled: Array  # where the result now has no variance


class Observer(Protocol):
    """A method returns None to leave the operation as it is. It changes no array, and copies what it keeps."""

    def rank(self, call: Ranked) -> Picks | None: ...

    def step(self, result: Array, low: Array, high: Array) -> Stepped | None:
        """An element-wise step whose input may be off: `low` and `high` are its results at both ends of the bound."""

    def scatter(self, targets: Array, values: Array) -> Array | None:
        """Writes that do not accumulate, as flat positions and values. Returns the numbers of those to be done last."""


class Traced(NamedTuple):
    """One output of one run."""

    values: Array  # as the reference gave them, not yet rounded to `dtype`
    # How far a right kernel may be off, broadcasting to the values; None if they are exact. Most runs never ask.
    bound: Callable[[], Array] | None
    dtype: DType
    undefined: Array | None = None  # True where the contract says nothing


Run = Callable[[Observer], dict[str, Traced]]


@dataclass(frozen=True)
class Undefined:
    values: Any
    where: Any


def undefined(values: Any, where: Any) -> Undefined:
    """An output of which the contract says nothing wherever `where` is true. `where` broadcasts to the values."""
    return Undefined(values, where)
