"""Read a case's `tolerance`: one for every output, or one per output."""

from pipeline.core.errors import FieldError, unknown
from pipeline.core.tolerance import STANDARDS, Tolerance, parse_tolerance
from pipeline.ops.operator import Operator
from pipeline.sources.yaml.document import Node

_KEYS = {"standard", *(option for options in STANDARDS.values() for option in options)}


def read_tolerances(node: Node, operator: Operator) -> tuple[Tolerance | None, dict[str, Tolerance]]:
    if node.value is None:
        return None, {}
    entries, outputs = node.value if isinstance(node.value, dict) else {}, operator.output_names()
    if not any(isinstance(entry.value, dict) or key in (outputs or ()) for key, entry in entries.items()):
        return _tolerance(node), {}
    for key, entry in entries.items():
        if key in _KEYS and not isinstance(entry.value, dict):
            raise entry.problem("give one tolerance for all outputs, or one under each output's name, but not both")
        if outputs is not None and not any(key in (name, name.partition("/")[0]) for name in outputs):
            raise entry.problem(unknown("output", key, outputs))
    return None, {key: _tolerance(entry) for key, entry in entries.items()}


def _tolerance(node: Node) -> Tolerance:
    """A name alone is a standard."""
    entries = {"standard": node} if isinstance(node.value, str) else node.mapping()
    if "standard" in entries and isinstance(entries["standard"].plain(), float):
        raise node.expected("{rtol: R, atol: A} or the name of a standard")
    for key, entry in entries.items():
        if key not in _KEYS:
            raise entry.problem(unknown("key", key, sorted(_KEYS)))
    try:
        return parse_tolerance(
            {key: entry.text() if key == "standard" else entry.number() for key, entry in entries.items()}
        )
    except FieldError as error:
        raise entries.get(error.field, node).problem(error.problem) from None
