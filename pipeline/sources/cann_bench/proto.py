"""What a task's proto.yaml says of its operator."""

import re
from dataclasses import dataclass
from pathlib import Path

from pipeline.core.dtypes import DType, get_dtype
from pipeline.core.errors import GoldenError
from pipeline.sources.yaml.document import Node, Problem, read_document


@dataclass(frozen=True, kw_only=True)
class Declared:
    """One output."""

    name: str
    compared: bool
    index_gather: dict[str, str]  # how cann-bench checks indices, if it does


@dataclass(frozen=True, kw_only=True)
class Proto:
    function: str
    inputs: tuple[str, ...]
    outputs: tuple[Declared, ...]
    thresholds: dict[DType, float]


def read_proto(path: Path) -> Proto:
    try:
        operator = required(read_document(path), "operator")
        stated, schema = operator.mapping(), required(operator, "schema")
        if not (function := re.match(r"\s*(?:\w+::)?([A-Za-z_]\w*)\s*\(", schema.text())):
            raise schema.expected("a schema such as exp(Tensor x) -> Tensor y")
        thresholds = stated["precision_thresholds"].mapping() if "precision_thresholds" in stated else {}
        return Proto(
            function=function[1],
            inputs=tuple(_name(each) for each in required(operator, "inputs").items()),
            outputs=tuple(map(_output, required(operator, "outputs").items())),
            thresholds={read_dtype(name, node): float(node.number()) for name, node in thresholds.items()},
        )
    except Problem as problem:
        raise GoldenError(located(path, problem)) from None


def required(node: Node, key: str) -> Node:
    if key not in node.mapping():
        raise Problem(node.line, key, "is required")
    return node.mapping()[key]


def read_dtype(name: str, node: Node) -> DType:
    try:
        return get_dtype(name)
    except GoldenError as error:
        raise node.problem(str(error)) from None


def located(path: Path, problem: Problem) -> str:
    return ": ".join(filter(None, (f"{path}:{problem.line}", problem.field, problem.problem)))


def _name(node: Node) -> str:
    name = required(node, "name")
    if not name.text().isidentifier():
        raise name.expected("the name of an argument")
    return name.text()


def _output(node: Node) -> Declared:
    stated = node.mapping()
    gather = stated["index_gather"].mapping() if "index_gather" in stated else {}
    return Declared(
        name=_name(node),
        compared=stated["compare"].boolean() if "compare" in stated else True,
        index_gather={key: value.text() for key, value in gather.items()},
    )
