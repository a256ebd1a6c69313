"""What the two front ends share: from a library's call to a rule, and back to the library's arrays."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.numerics.trace.error import Value
from pipeline.numerics.trace.rules import Rule, apply
from pipeline.numerics.trace.steps import cast
from pipeline.numerics.trace.tracer import Call, Tracer

Key = int | str  # an argument's position or keyword
NUMBERS = (bool, int, float, complex, np.number, np.bool_)


class Library(NamedTuple):
    holds: Callable[[Any], bool]  # whether this is one of its arrays
    array_of: Callable[[Any], Array]  # on the same memory
    own: Callable[[Array], Any]  # the other way
    shown: Callable[[Tracer, Value, np.dtype[Any]], Any]  # a new result, for the reference
    trusted: bool  # an array that the trace did not see made cannot have come from the inputs


def perform(
    tracer: Tracer,
    library: Library,
    rule: Rule,
    name: str,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    dtype: np.dtype[Any] | None,
    guides: Collection[Key] = (),
    numbers: Collection[Key] = (),
    **options: Any,
) -> Any:
    """Call the function in float64, and give its float results as `dtype`.

    Every array among the arguments is an operand, and so is a Python number at one of the keys `numbers`.
    """
    operands: list[Value] = []
    steering: set[int] = set()
    read: dict[int, Value] = {}

    def template(argument: Any, key: Key) -> Callable[[Sequence[Array]], Any]:
        place = len(operands)
        if library.holds(argument):
            if id(argument) not in read or key in guides:
                read[id(argument)] = tracer.read(library.array_of(argument), trusted=library.trusted)
            operands.append(read[id(argument)] if key not in guides else read.pop(id(argument)))
            steering.update([place] * (key in guides))
            return lambda arrays: library.own(arrays[place])
        if key in numbers and isinstance(argument, NUMBERS):
            operands.append(tracer.number(argument))
            return lambda arrays: arrays[place].item()
        if type(argument) in (list, tuple) and not all(isinstance(each, int) for each in argument):
            members = [template(each, key) for each in argument]
            return lambda arrays: type(argument)(member(arrays) for member in members)
        return lambda _: argument

    positional = [template(argument, place) for place, argument in enumerate(args)]
    named = {key: template(argument, key) for key, argument in kwargs.items()}
    forms: list[Any] = []

    def run(arrays: Sequence[Array]) -> list[Array]:
        result = function(*(each(arrays) for each in positional), **{key: each(arrays) for key, each in named.items()})
        members = result if isinstance(result, list | tuple) else [result]
        if not forms:  # of the first run; it keeps no array alive
            forms.extend([type(result), [_RESULT if _is_result(library, each) else each for each in members]])
        return [library.array_of(each) for each in members if _is_result(library, each)]

    results = iter(apply(rule, Call(tracer, name, operands, run, frozenset(steering), options)))

    def show(value: Value, chosen: np.dtype[Any] | None) -> Any:
        return library.shown(tracer, value, _like(dtype, value.data.dtype) if chosen is None else chosen)

    kind, members = forms
    members = [show(*next(results)) if each is _RESULT else each for each in members]
    if not issubclass(kind, list | tuple):
        return members[0]
    return kind(*members) if hasattr(kind, "_fields") else kind(members)


_RESULT = object()


def _is_result(library: Library, result: Any) -> bool:
    return library.holds(result) or isinstance(result, np.generic)


def _like(dtype: np.dtype[Any] | None, wide: np.dtype[Any]) -> np.dtype[Any]:
    """`dtype`, or its real or complex fellow."""
    if dtype is None or dtype.kind in "biu":
        return wide
    if (dtype.kind == "c") == (wide.kind == "c"):
        return dtype
    return np.dtype(f"f{dtype.itemsize // 2}" if dtype.kind == "c" else f"c{max(8, 2 * dtype.itemsize)}")


def assign(tracer: Tracer, target: Array, source: Value, before: np.dtype[Any]) -> None:
    """`target[...] = source`, where the reference sees the source as `before`."""
    data, error = cast(tracer, source, before, target.dtype)
    if data.shape != target.shape:
        if not error.uniform:
            error = error.sized(0.0, _spread(Value(data, error).full_variance(), target))
        data = _spread(data, target)
    tracer.memory.write(target, Value(data, error))


def _spread(array: Array, target: Array) -> Array:
    spread = np.empty(target.shape, array.dtype)
    spread[...] = array
    return spread


class Patches:
    """Attributes of a library that are replaced while any trace runs. Each passes through for other threads."""

    def __init__(self, owner: Any, makers: Mapping[str, Callable[[Any], Any]]) -> None:
        self._owner, self._users, self._lock = owner, 0, threading.Lock()
        self._originals = {name: getattr(owner, name) for name in makers}
        self._replacements = {name: make(self._originals[name]) for name, make in makers.items()}

    @contextmanager
    def applied(self) -> Iterator[None]:
        self._count(1, self._replacements)
        try:
            yield
        finally:
            self._count(-1, self._originals)

    def _count(self, change: int, attributes: Mapping[str, Any]) -> None:
        with self._lock:
            self._users += change
            if self._users == (change > 0):
                for name, attribute in attributes.items():
                    setattr(self._owner, name, attribute)
