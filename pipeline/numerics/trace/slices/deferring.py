"""Which operations wait, and the untouched memory that the reference gets in place of their results."""

import math
import mmap
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.numerics.trace import functions, linear, moves, pointwise, sums
from pipeline.numerics.trace.call import Call
from pipeline.numerics.trace.error import Error, Value
from pipeline.numerics.trace.rules import Rule, apply
from pipeline.numerics.trace.slices.axes import Form, broadcast, probed, stand_in
from pipeline.numerics.trace.slices.graph import Node, Shape, Window
from pipeline.numerics.trace.slices.replay import SLICE
from pipeline.numerics.trace.tracer import Tracer
from pipeline.numerics.trace.widths import WIDE, is_inexact, widened

SMALLEST = 64  # elements; a smaller result may steer the reference, as a number or a condition
DEEPEST = 100  # operations in a chain that waits; a loop would build one without end
_NO_RESERVE = 0x4000 * (sys.platform == "linux")  # lets a mapping exceed the machine's memory

_ELEMENTWISE = (
    *(pointwise.add, pointwise.multiply, pointwise.divide, functions.power, functions.exp, functions.sigmoid),
    *(functions.near_identity, functions.function, moves.mirror),
)
_ELEMENTWISE_NAMES = "where masked_fill clone copy relu clamp clamp_min clamp_max maximum minimum fmax fmin hardtanh"

Operand = Value | Window


def shape_of(operand: Operand) -> Shape:
    return operand.shape if isinstance(operand, Window) else operand.data.shape


def is_large(operands: list[Operand]) -> bool:
    """Two small operands may have a large product."""
    if any(isinstance(each, Window) for each in operands):
        return True
    sizes = [math.prod(shape_of(each)) for each in operands]
    return max(sizes, default=0) > 2 * SLICE or (
        len(sizes) == 2 and min(sizes) > 1024 and math.prod(sizes) > 64 * SLICE
    )


def deferred(rule: Rule, call: Call, operands: list[Operand], like: Callable[[Any], np.dtype[Any]]) -> Array | None:
    """None if the operation is to be done now. `call` has no operands yet; `like` gives the dtype of a wide result."""
    shapes = [shape_of(each) for each in operands]
    elementwise = rule in _ELEMENTWISE or (call.name in _ELEMENTWISE_NAMES.split() and "reduces" not in call.options)
    reduces = rule is moves.peak or (rule is sums.total and call.options.get("reduces"))
    if rule is moves.move and not any(isinstance(each, Window) for each in operands) and len(operands) == 1:
        return None  # a copy is quickest in its own dtype
    if not all(map(math.prod, shapes)) or not (
        elementwise
        or (reduces and len(shapes) == 1)
        or (rule is linear.contract and not call.name.startswith(("conv", "corr")))
    ):
        return None
    dtypes = [each.node.dtype if isinstance(each, Window) else each.data.dtype for each in operands]
    tiny = [widened(stand_in(shape, dtype)) for shape, dtype in zip(shapes, dtypes, strict=True)]
    results = call.run(tiny)
    form = broadcast(shapes) if elementwise else probed(shapes, call.run)
    if form is None or len(results) > 1 or results[0].dtype.kind not in "fc" or results[0].itemsize < 8:
        return None
    options = call.options
    if "count" in options:
        count = options["count"](np.broadcast_to(0.0, form.shape))
        options = options | {"count": lambda _: count}

    def compute(tracer: Tracer, values: list[Value]) -> Value:
        return apply(rule, Call(tracer, name, values, run, guides, options))[0][0]

    name, run, guides = call.name, call.run, call.guides
    return defer(call.tracer, compute, operands, form, like(results[0].dtype), reuses=rule is linear.contract)


def defer(
    tracer: Tracer,
    compute: Callable[[Tracer, list[Value]], Value],
    operands: list[Operand],
    form: Form,
    dtype: np.dtype[Any],
    *,
    reuses: bool = False,
) -> Array | None:
    depth = 1 + max((each.node.depth for each in operands if isinstance(each, Window)), default=0)
    size = math.prod(form.shape)
    large = depth > 1 or max(size, *(math.prod(shape_of(each)) for each in operands)) > 2 * SLICE
    if not large or depth > DEEPEST or size < SMALLEST or not is_inexact(dtype):
        return None
    node = Node(compute, operands, form.shape, dtype, form.axes, tracer.line, depth, reuses)
    return _untouched(tracer, node)


def widened_later(tracer: Tracer, value: Value) -> Array | None:
    """Large exact values, such as an input, whose float64 form need never exist whole."""
    data, error = value
    if not (
        tracer.defers and error.exact and data.size > 2 * SLICE and is_inexact(data.dtype) and data.dtype.kind != "c"
    ):
        return None
    given = Value(np.ascontiguousarray(data), error)
    return _untouched(tracer, Node(lambda *_: given, [], data.shape, WIDE[0], [], "", 0, False, given))


def _untouched(tracer: Tracer, node: Node) -> Array:
    memory = mmap.mmap(-1, node.size * node.dtype.itemsize, mmap.MAP_PRIVATE | _NO_RESERVE)
    array = np.frombuffer(memory, np.uint8).view(node.dtype).reshape(node.shape)
    array.flat[[0, -1]] = np.nan  # so that a number which unseen code makes from it gives that away
    tracer.memory.add(array, None, Error()).node = node
    tracer.largest = max(tracer.largest, node.size)
    return array
