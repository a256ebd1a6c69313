"""Read the keys of a case that need no operator."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from pipeline.core.chips import parse_chip
from pipeline.core.errors import GoldenError
from pipeline.core.params import Params
from pipeline.core.records import ACCUMULATORS, Overflow, Precision, Subnormals
from pipeline.core.stress import USUAL, kinds_in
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


def read_switch(node: Node) -> bool | None:
    """For a key that takes true, false or something more exact, which gives None."""
    return node.boolean() if isinstance(node.value, str) and node.value.lower() in ("true", "false") else None


def _stress(node: Node) -> tuple[str, ...]:
    if (switch := read_switch(node)) is not None:
        return USUAL if switch else ()
    if node.value is None:
        raise node.expected("true, false or a list of kinds")
    try:
        return kinds_in(item.text().strip().lower() for item in node.items())
    except GoldenError as error:
        raise node.problem(str(error)) from None


def _expected_error(node: Node) -> str | None:
    if (switch := read_switch(node)) is not None:
        return "" if switch else None
    try:
        return re.compile(node.text()).pattern
    except (re.error, RecursionError, OverflowError) as error:
        raise node.problem(f"not a regular expression: {error}") from None


def _api(node: Node) -> Params:
    if not node.text().strip().startswith("aclnn"):
        raise node.expected("an aclnn function, such as aclnnRmsNorm or aclnnRmsNorm(gamma=weight)")
    return Params({"api": node.text().strip()})


# These may be swept, like parameters.
SETTINGS: dict[str, Callable[[Node], Any]] = {
    "seed": read_seed,
    "accumulator": partial(Node.choice, what="accumulator", choices=ACCUMULATORS),
    "precision": partial(Node.choice, what="precision", choices=get_args(Precision)),
    "overflow": partial(Node.choice, what="overflow policy", choices=get_args(Overflow)),
    "subnormals": partial(Node.choice, what="subnormal policy", choices=get_args(Subnormals)),
}

# Each fills the `Case` field of its name, or of the name in `RENAMED`.
FIELDS: dict[str, Callable[[Node], Any]] = {
    "description": lambda node: "" if node.value is None else node.text(),
    "tags": _tags,
    "products": _products,
    "allow_trivial": Node.boolean,
    "deterministic": Node.boolean,
    "expect_error": _expected_error,
    "stress": _stress,
    "api": _api,
    **SETTINGS,
}
RENAMED = {"stress": "stress_kinds", "api": "call"}
