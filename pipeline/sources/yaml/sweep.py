"""Expand a `sweep` into its combinations, each with the suffix of its id."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

from pipeline.sources.limits import MAX_SWEEP
from pipeline.sources.yaml.document import Node

_UNSAFE = re.compile(r"[^\w.+-]+")


def count_combinations(sweep: dict[str, Node]) -> int:
    for node in sweep.values():
        if not isinstance(node.value, list) or not node.value:
            raise node.problem("expected a list of one or more values")
    count = math.prod(len(node.items()) for node in sweep.values())
    if count > MAX_SWEEP:
        raise [*sweep.values()][-1].problem(f"the sweep makes more cases than the limit of {MAX_SWEEP:,}")
    return count


def combinations(sweep: dict[str, Node]) -> Iterator[tuple[str, dict[str, Node]]]:
    """The last key varies fastest."""
    axes = [[(f".{_safe(key)}={_label(value)}", value) for value in node.items()] for key, node in sweep.items()]
    for chosen in itertools.product(*axes):
        yield "".join([label for label, _ in chosen]), dict(zip(sweep, [value for _, value in chosen], strict=True))


def suffix_of(params: dict[str, Any]) -> str:
    """As if these values had been typed into a sweep."""
    return "".join(f".{_safe(key)}={_label(_as_node(value))}" for key, value in params.items())


def _as_node(value: Any) -> Node:
    if isinstance(value, list):
        node = Node([_as_node(member) for member in value], 0, "")
        node.depth = 1 + max((member.depth for member in node.items()), default=0)
        return node
    if isinstance(value, dict):
        return Node({key: _as_node(member) for key, member in value.items()}, 0, "")
    return Node(None if value is None else str(value), 0, "")


def _label(node: Node) -> str:
    """The value as it was typed; `[16, 1024]` is `16x1024`."""
    if isinstance(node.value, str):
        return _safe(node.value.lower() if isinstance(node.plain(), bool) else node.value)
    if node.value is None:
        return "null"
    if isinstance(node.value, list):
        return ("x" if node.depth == 1 else "_").join(map(_label, node.value)) or "empty"
    return "_".join(f"{_safe(key)}-{_label(value)}" for key, value in node.value.items()) or "empty"


def _safe(text: str) -> str:
    return _UNSAFE.sub("_", text)
