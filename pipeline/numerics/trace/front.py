"""What the two front ends share: from a library's call to a rule, and back to the library's arrays."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.numerics.trace.call import Call
from pipeline.numerics.trace.error import Value
from pipeline.numerics.trace.memory import layout_of
from pipeline.numerics.trace.rules import Rule, apply
from pipeline.numerics.trace.slices.axes import broadcast
from pipeline.numerics.trace.slices.deferring import Operand, defer, deferred, is_large, widened_later
from pipeline.numerics.trace.slices.graph import Window
from pipeline.numerics.trace.steps import cast
from pipeline.numerics.trace.tracer import Tracer

Key = int | str  # an argument's position or keyword
NUMBERS = (bool, int, float, complex, np.number, np.bool_)


class Library(NamedTuple):
    holds: Callable[[Any], bool]  # whether this is one of its arrays
    array_of: Callable[[Any], Array]  # on the same memory
    own: Callable[[Array], Any]  # the other way
    given: Callable[[Array], Any]  # the same, for the reference
    shown: Callable[[Tracer, Value, np.dtype[Any]], Any]  # a new result, for the reference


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
    given = _Operands(tracer, library, guides, numbers)
    positional = [given.template(argument, place) for place, argument in enumerate(args)]
    named = {key: given.template(argument, key) for key, argument in kwargs.items()}
    form: list[Any] = []  # the type of what the function returns, and its members that are no arrays

    def run(arrays: Sequence[Array]) -> list[Array]:
        result = function(*(each(arrays) for each in positional), **{key: each(arrays) for key, each in named.items()})
        members = result if isinstance(result, list | tuple) else [result]
        form[:] = form or [type(result), [_RESULT if _is_result(library, each) else each for each in members]]
        return [library.array_of(each) for each in members if _is_result(library, each)]

    call = Call(tracer, name, [], run, frozenset(given.steering), options)
    if tracer.defers and is_large(given.operands):
        later = deferred(rule, call, given.operands, partial(_like, dtype))
        if later is not None:
            _feed(tracer, given.arrays)
            return library.given(later)
    call.operands = given.values()

    def show(value: Value, chosen: np.dtype[Any] | None) -> Any:
        seen = _like(dtype, value.data.dtype) if chosen is None else chosen
        later = widened_later(tracer, value) if seen == np.float64 and value.data.itemsize < 8 else None
        return library.shown(tracer, value, seen) if later is None else library.given(later)

    shown = (show(*each) for each in apply(rule, call))
    kind, members = form[0], [next(shown) if each is _RESULT else each for each in form[1]]
    if not issubclass(kind, list | tuple):
        return members[0]
    return kind(*members) if hasattr(kind, "_fields") else kind(members)


_RESULT = object()


class _Operands:
    """Collects the operands of one call."""

    def __init__(self, tracer: Tracer, library: Library, guides: Collection[Key], numbers: Collection[Key]) -> None:
        self._tracer, self._library, self._guides, self._numbers = tracer, library, guides, numbers
        self.operands: list[Operand] = []
        self.arrays: list[Array] = []  # as the reference sees them
        self.steering: set[int] = set()
        self._terms: dict[int, Operand] = {}  # an array that is given twice is one term

    def template(self, argument: Any, key: Key) -> Callable[[Sequence[Array]], Any]:
        """Makes the argument again, from arrays in place of the operands."""
        place, library = len(self.operands), self._library
        if library.holds(argument):
            self.arrays.append(array := library.array_of(argument))
            operand = self._tracer.peek(array)
            self.operands.append(operand if key in self._guides else self._terms.setdefault(id(argument), operand))
            self.steering.update([place] * (key in self._guides))
            return lambda arrays: library.own(arrays[place])
        if key in self._numbers and isinstance(argument, NUMBERS):
            self.operands.append(number := self._tracer.number(argument))
            self.arrays.append(number.data)
            return lambda arrays: arrays[place].item()
        if (kind := type(argument)) in (list, tuple) and not all(isinstance(each, int) for each in argument):
            members = [self.template(each, key) for each in argument]
            return lambda arrays: kind(member(arrays) for member in members)
        return lambda _: argument

    def values(self) -> list[Value]:
        """With those that were waiting computed."""
        pairs = zip(self.operands, self.arrays, strict=True)
        values = {id(each): self._tracer.read(array) if isinstance(each, Window) else each for each, array in pairs}
        return [values[id(each)] for each in self.operands]


def _is_result(library: Library, result: Any) -> bool:
    return library.holds(result) or isinstance(result, np.generic)


def _like(dtype: np.dtype[Any] | None, wide: np.dtype[Any]) -> np.dtype[Any]:
    """`dtype`, or its real or complex fellow."""
    if dtype is None or dtype.kind in "biu":
        return wide
    if (dtype.kind == "c") == (wide.kind == "c"):
        return dtype
    return np.dtype(f"f{dtype.itemsize // 2}" if dtype.kind == "c" else f"c{max(8, 2 * dtype.itemsize)}")


def _feed(tracer: Tracer, arrays: list[Array]) -> None:
    cells = [tracer.memory.find(layout_of(array)[0]) for array in arrays]
    tracer.feeding.update(cell.start for cell in cells if cell and cell.node is None)


def converted(tracer: Tracer, library: Library, array: Array, dtype: np.dtype[Any]) -> Any:
    """A copy in another dtype."""
    operand, before = tracer.peek(array), array.dtype
    if tracer.defers and dtype.itemsize > 1 and is_large([operand]):
        form = broadcast([array.shape])
        later = defer(tracer, lambda own, values: cast(own, values[0], before, dtype), [operand], form, dtype)
        if later is not None:
            _feed(tracer, [array])
            return library.given(later)
    value = tracer.read(array) if isinstance(operand, Window) else operand
    return library.shown(tracer, cast(tracer, value, before, dtype), dtype)


def overwritten(tracer: Tracer, target: Array, source: Array) -> bool:
    """Whether `target[...] = source` could wait, as both still do."""
    if not (tracer.defers and target.size and layout_of(target)[1:] == layout_of(source)[1:]):
        return False
    cells = [tracer.memory.find(layout_of(array)[0]) for array in (target, source)]
    if not (cells[0] and cells[1] and all(cell and cell.node and cell.node.shape == target.shape for cell in cells)):
        return False
    if target.flags.c_contiguous:
        cells[0].node = cells[1].node
    return target.flags.c_contiguous


def assign(tracer: Tracer, target: Array, source: Value, before: np.dtype[Any]) -> None:
    """`target[...] = source`, where the reference sees the source as `before`."""
    data, error = cast(tracer, source, before, target.dtype)
    if data.shape != target.shape:
        if not error.uniform:
            error = error.sized(0.0, _spread(Value(data, error).full_variance(), target))
        data = _spread(data, target)
    tracer.write(target, Value(data, error))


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
