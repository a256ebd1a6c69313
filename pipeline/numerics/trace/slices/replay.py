"""Compute a node, slice by slice."""

import copy
import itertools
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.core.parallel import ranges
from pipeline.numerics.blocks import map_blocks
from pipeline.numerics.trace.error import NEGLIGIBLE, Calls, Error, Value, Variance, is_array, merged
from pipeline.numerics.trace.memory import Cell, layout_of
from pipeline.numerics.trace.slices.graph import Cut, Digit, Node, Spans, Window, cut_array, cut_shape, cut_view
from pipeline.numerics.trace.widths import WIDE, widened

if TYPE_CHECKING:
    from pipeline.numerics.trace.tracer import Tracer

SLICE = 1 << 18  # elements of the largest step: enough to outweigh Python, and few enough for the cache
RUN = 8  # slices that one thread does in a row, keeping what they share

Memo = dict[tuple[Node, tuple[Cut, ...]], Value]


def computed(tracer: "Tracer", node: Node, into: Array | None = None) -> Value:
    """The whole result, in `into` if that is of the right type."""
    if node.value is None:
        slices = _plan(tracer, node)
        if into is None or into.dtype not in WIDE:
            into = np.empty(node.shape, WIDE[node.dtype.kind == "c"])
        whole = _Whole(into, slices)

        def run(span: tuple[int, int]) -> Calls:
            own, calls, kept = copy.copy(tracer), Counter[tuple[str, str, int]](), Memo()
            for number in range(*span):
                own.calls, memo = Counter(), Memo()
                whole.put(number, _Slice(own, memo, kept).of(node, slices[number]))
                calls, kept = calls + own.calls, memo
            return calls

        with tracer.replaying():
            tracer.calls.update(run((0, 1)))  # the first shows how the errors are laid out
            for calls in map_blocks(run, ranges(len(slices), RUN, 1)):
                tracer.calls.update(calls)
        node.value, node.operands = whole.value(), []
    return node.value


def _waiting(node: Node) -> list[tuple[int, Window]]:
    operands = enumerate(node.operands)
    return [(place, each) for place, each in operands if isinstance(each, Window) and each.node.value is None]


def _follow(node: Node, digit: Digit, reached: set[tuple[Node, Digit]], blocked: set[Node]) -> None:
    if (node, digit) in reached:
        return
    reached.add((node, digit))
    for place, window in _waiting(node):
        try:
            if digit.axis in node.axes[place] and (
                own := window.behind(digit._replace(axis=node.axes[place][digit.axis]))
            ):
                _follow(window.node, own, reached, blocked)
        except LookupError:
            blocked.add(window.node)


def _below(node: Node, found: dict[Node, None]) -> dict[Node, None]:
    found[node] = None
    for _, window in _waiting(node):
        if window.node not in found:
            _below(window.node, found)
    return found


def _plan(tracer: "Tracer", root: Node) -> list[list[Cut]]:
    """Cuts that make the largest step small. Operands that they do not run through are computed first."""

    def extent(node: Node) -> int:
        return max([node.size, *(each.data.size for each in node.operands if isinstance(each, Value))])

    largest = max(_below(root, {}), key=extent)
    size, cuts, sliced, first = extent(largest), [], {root}, set[Node]()
    digits = [Digit(axis, 1, length) for axis, length in enumerate(root.shape) if root.is_free(axis)]
    while digits and size > SLICE:
        digit, reached, blocked = digits.pop(0), set[tuple[Node, Digit]](), set[Node]()
        try:
            _follow(root, digit, reached, blocked)
        except Spans as spans:
            outer = Digit(digit.axis, digit.inner * spans.length, digit.length // spans.length)
            digits[:0] = [outer, digit._replace(length=spans.length)]
            continue
        if largest in (nodes := {node for node, _ in reached}) - blocked:
            step = min(max(digit.length * SLICE // size, _least_step(root, digit)), digit.length)
            cuts.append([Cut(digit, *span) for span in ranges(digit.length, step)])
            size, sliced, first = size // digit.length * step, sliced | nodes, first | blocked
    nodes_first = [node for node in _below(root, {}) if node in first or node not in sliced]
    if nodes_first and (cuts or extent(largest) > SLICE):
        computed(tracer, nodes_first[0])
        return _plan(tracer, root)
    return [list(each) for each in itertools.product(*cuts)]


def _least_step(root: Node, digit: Digit) -> int:
    """Rows of a matrix product are slow one by one."""
    whole_operands = any(node.reuses for node in _below(root, {}))
    return 64 if whole_operands and digit.axis >= len(root.shape) - 2 and digit.inner == 1 else 1


class _Slice:
    def __init__(self, tracer: "Tracer", memo: Memo, before: Memo) -> None:
        self.tracer, self.memo, self.before = tracer, memo, before

    def of(self, node: Node, cuts: list[Cut]) -> Value:
        if node.value is not None:
            return _cut(node.value, cuts)
        key = node, tuple(cuts)
        if (value := self.memo.get(key) or self.before.get(key)) is None:
            seen: dict[int, Value] = {}
            operands = []
            for operand, axes in zip(node.operands, node.axes, strict=True):
                own = [
                    cut._replace(digit=cut.digit._replace(axis=axes[cut.digit.axis]))
                    for cut in cuts
                    if cut.digit.axis in axes
                ]
                mark = hash((id(operand), *own))  # terms that were one and the same stay so
                if mark not in seen:
                    seen[mark] = self._through(operand, own) if isinstance(operand, Window) else _cut(operand, own)
                operands.append(seen[mark])
            self.tracer.line = node.line
            value = node.compute(self.tracer, operands)
        self.memo[key] = value
        return value

    def _through(self, window: Window, cuts: list[Cut]) -> Value:
        if window.node.value is not None:
            return _cut(viewed(window, window.node.value, []), cuts)
        behind = [cut._replace(digit=digit) for cut in cuts if (digit := window.behind(cut.digit))]
        return viewed(window, self.of(window.node, behind), cuts)


def viewed(window: Window, value: Value, cuts: list[Cut]) -> Value:
    data = np.asarray(widened(value.data), order="C")
    view = window.of(data, cuts)
    if view.flags.c_contiguous and view.shape == data.shape:
        return value
    cell = Cell(data, None, value.error)
    cell.owner = data
    return cell.read(view, layout_of(view))


def _cut(value: Value, cuts: list[Cut]) -> Value:
    if not cuts:
        return value
    (data, error), ndim = value, value.data.ndim
    parts = (cut_array(each, cuts, ndim) if is_array(each) else each for each in (error.relative, error.absolute))
    return Value(cut_array(data, cuts, ndim), error.sized(*parts))


class _Whole:
    """Collects the slices. A variance that is the same along an axis stays so."""

    def __init__(self, data: Array, slices: list[list[Cut]]) -> None:
        self.data, self.slices = data, slices
        self.errors: list[Error] = [Error()] * len(slices)
        self.full: Array | None = None

    def put(self, number: int, value: Value) -> None:
        self._place(self.data, number, widened(value.data))
        error = value.error
        if not number and max(np.size(error.relative), np.size(error.absolute)) == value.data.size > 1:
            self.full = np.empty(self.data.shape)
        if self.full is not None:
            self._place(self.full, number, value.variance())
            error = error.sized(0.0, 0.0)
        self.errors[number] = error

    def value(self) -> Value:
        errors = self.errors
        relative = self._joined([error.relative for error in errors])
        absolute = self._joined([error.absolute for error in errors]) if self.full is None else self.full
        error = merged(errors, [1.0] * len(errors), relative, absolute)
        return Value(self.data, error._replace(prescaled=errors[0].prescaled, carried=errors[0].carried))

    def _joined(self, parts: list[Variance]) -> Variance:
        if not any(map(is_array, parts)) and (max(parts) < NEGLIGIBLE or max(parts) == min(parts)):
            return max(parts)
        ndim, cut = self.data.ndim, {each.digit.axis for each in self.slices[0]}
        shapes = {(1,) * (ndim - np.ndim(part)) + np.shape(part) for part in parts}
        if (
            len(shapes) == 1
            and all(min(shapes)[at] == 1 for at in cut)
            and all(np.array_equal(parts[0], each) for each in parts)
        ):
            return parts[0]
        shape = [n if at in cut or any(s[at] > 1 for s in shapes) else 1 for at, n in enumerate(self.data.shape)]
        joined = np.empty(shape)
        for number, part in enumerate(parts):
            self._place(joined, number, part)
        return joined

    def _place(self, target: Array, number: int, part: Variance) -> None:
        view = cut_view(target, self.slices[number])
        view[...] = np.broadcast_to(part, cut_shape(target.shape, self.slices[number])).reshape(view.shape)
