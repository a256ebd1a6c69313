"""Read the keys of a case that need no operator."""

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from pipeline.core.chips import parse_chip
from pipeline.core.errors import GoldenError
from pipeline.core.records import Overflow, Subnormals
from pipeline.sources.limits import MAX_ID_LENGTH, MAX_SEED
from pipeline.sources.yaml.document import Node


def read_id(node: Node) -> str:
    if not node.text().strip():
        raise node.expected("a name")
    if len(node.text()) > MAX_ID_LENGTH:
        raise node.problem(f"longer than the limit of {MAX_ID_LENGTH:,} characters")
    return node.text()


def read_seed(node: Node) -> int:
    seed = node.number()
    if not 0 <= seed <= MAX_SEED or seed != int(seed):
        raise node.expected("a whole number from 0 to 2^63 - 1")
    return int(seed)


def _tags(node: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item.text() for item in node.items()))


def _products(node: Node) -> tuple[str, ...]:
    if not node.items():
        raise node.problem("names no product; leave it out to run wherever the operator supports the case")
    try:
        return tuple(dict.fromkeys(parse_chip(item.text()) for item in node.items()))
    except GoldenError as error:
        raise node.problem(str(error)) from None


# These may be swept, like parameters.
SETTINGS: dict[str, Callable[[Node], Any]] = {
    "seed": read_seed,
    "accumulator": partial(Node.choice, what="accumulator", choices=("float32", "hf32", "float16")),
    "overflow": partial(Node.choice, what="overflow policy", choices=get_args(Overflow)),
    "subnormals": partial(Node.choice, what="subnormal policy", choices=get_args(Subnormals)),
}

# By the name of the `Case` field that each one fills.
FIELDS: dict[str, Callable[[Node], Any]] = {
    "description": lambda node: "" if node.value is None else node.text(),
    "tags": _tags,
    "products": _products,
    "allow_trivial": Node.boolean,
    **SETTINGS,
}
