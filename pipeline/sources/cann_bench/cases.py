"""A task's cases.yaml as a suite."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.core.errors import FieldError, GoldenError
from pipeline.core.nesting import flat
from pipeline.sources import limits
from pipeline.sources.cann_bench.golden_file import GoldenFile, find_golden
from pipeline.sources.cann_bench.inputs import read_inputs
from pipeline.sources.cann_bench.operator import TaskOperator
from pipeline.sources.cann_bench.proto import Proto, located, read_proto, required
from pipeline.sources.case import Case
from pipeline.sources.problems import summary
from pipeline.sources.yaml.document import Node, Problem, read_document

_PROTO = "proto.yaml"


def is_task(path: Path) -> bool:
    """A suite of ours may lie in a task's folder too, but its cases have no `case_id`."""
    with suppress(Problem, GoldenError):
        return path.with_name(_PROTO).is_file() and any("case_id" in case.mapping() for case in _entries(path))
    return False


def load_task(path: Path, plugins: Sequence[Path], seed: int | None = None) -> list[Case]:
    proto = read_proto(path.with_name(_PROTO))
    golden = find_golden(proto.function, path.parent, plugins)
    cases, problems = [], []
    for entry in _entries(path):
        try:
            cases.append(_case(entry, proto, golden, origin=f"{path}:{entry.line}", seed=seed or 0))
        except Problem as problem:
            problems.append(located(path, problem))
        except FieldError as error:
            problems.append(f"{path}:{entry.line}: {error}")
    if problems:
        raise GoldenError(summary(problems))
    return cases


def _entries(path: Path) -> list[Node]:
    return required(read_document(path), "cases").items()


def _case(entry: Node, proto: Proto, golden: GoldenFile, **fields: Any) -> Case:
    stated = entry.mapping()
    if entry.repeats:
        raise entry.repeats[0]
    attrs = stated["attrs"].mapping() if "attrs" in stated else {}
    operator = TaskOperator(
        proto=proto,
        file=golden,
        tensors=read_inputs(entry, proto.inputs),
        attrs={key: _attribute(node) for key, node in attrs.items() if key not in proto.inputs},
    )
    limits.check_tensors(operator)
    ranges = [each for each in flat(list(operator.tensors.values())) if each]
    return Case(
        id=f"{proto.function}_{required(entry, 'case_id').text()}",
        op=proto.function,
        operator=operator,
        owner="none",
        description=str(stated["note"].value or "") if "note" in stated else "",
        # The task asks for all zeros or all NaN on purpose, and its files have no way to say so.
        allow_trivial=any(each.low == each.high or not each.finite for each in ranges),
        plugin_files=(golden.path,),
        **fields,
    )


def _attribute(node: Node) -> Any:
    """A number may stand in quotes, as '1e-08' and 'inf' do."""
    with suppress(Problem):
        return node.number()
    return node.plain()
