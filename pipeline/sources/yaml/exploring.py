"""Read a case's `explore`."""

from dataclasses import dataclass

from pipeline.core.errors import unknown
from pipeline.ops.checking import takes_fractions
from pipeline.runtime.user_code import entered
from pipeline.sources.explore import DEFAULT_BYTES, DEFAULT_CASES
from pipeline.sources.limits import MAX_EXPLORED
from pipeline.sources.ranges import Choice, Interval, Range, Single, Span
from pipeline.sources.yaml.document import Node


@dataclass(frozen=True, kw_only=True)
class Exploration:
    node: Node
    params: dict[str, Node]
    count: int
    budget: int

    def spans(self, operator: type) -> dict[str, Span]:
        with entered(operator):
            return {name: _span(node, takes_fractions(operator, name)) for name, node in self.params.items()}


def read_exploration(node: Node) -> Exploration:
    entries = _only(node, ("params", "cases", "bytes"))
    if "params" not in entries or not (params := entries["params"].mapping()):
        raise node.problem("give `params`, each with a range such as {min: 1, max: 100} or a list of values")
    count = _whole(entries["cases"], 1) if "cases" in entries else DEFAULT_CASES
    if count > MAX_EXPLORED:
        raise entries["cases"].problem(f"more than the limit of {MAX_EXPLORED:,}")
    budget = _whole(entries["bytes"], 1) if "bytes" in entries else DEFAULT_BYTES
    return Exploration(node=node, params=params, count=count, budget=budget)


def _span(node: Node, real: bool) -> Span:
    """A list that holds a range is one value, such as a shape; any other list is a choice."""
    if isinstance(node.value, list) and any(map(_is_range, node.value)):
        return tuple(_single(member, real) for member in node.value)
    return _single(node, real)


def _is_range(node: Node) -> bool:
    return isinstance(node.value, dict) and bool({"min", "max"} & node.value.keys())


def _single(node: Node, real: bool) -> Single:
    if not isinstance(node.value, dict):
        if not node.items():
            raise node.expected("a range such as {min: 1, max: 100}, or a list of values")
        return Choice(tuple(item.plain() for item in node.items()))
    entries = _only(node, ("min", "max", "step"))
    if "min" not in entries or "max" not in entries:
        raise node.problem("a range needs both `min` and `max`")
    low, high = entries["min"].number(), entries["max"].number()
    if not -(2**63) < low <= high < 2**63:
        raise node.problem(f"expected finite numbers with min <= max, got {low} and {high}")
    if real and "step" not in entries:
        return Interval(float(low), float(high))
    step = _whole(entries["step"], 1) if "step" in entries else 1
    first, last = int(-(-low // step) * step), int(high // step * step)
    if first > last:
        raise node.problem(f"no multiple of {step} lies from {low} to {high}")
    return Range(first, last, step)


def _whole(node: Node, least: int) -> int:
    if not least <= (number := node.number()) < 2**63 or number != int(number):
        raise node.expected(f"a whole number of at least {least}")
    return int(number)


def _only(node: Node, keys: tuple[str, ...]) -> dict[str, Node]:
    for key, entry in node.mapping().items():
        if key not in keys:
            raise entry.problem(unknown("key", key, keys))
    return node.mapping()
