"""What `golden ops` prints."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pipeline.core.records import GoldenCase
from pipeline.core.tensors import flatten
from pipeline.report import phrases
from pipeline.report.columns import width, wrap

if TYPE_CHECKING:
    from pipeline.api.describing import Description, Parameter


def overview(operators: Sequence["Description"]) -> Iterator[str]:
    def summary(operator: "Description") -> str:
        origin = f" (from {operator.source})" * (operator.source != "library")
        return (" ".join(operator.about.partition("\n\n")[0].split()) + origin).strip()

    yield from _aligned({operator.name: summary(operator) for operator in operators}, "")
    yield ""
    yield "`golden ops NAME` gives parameters, inputs, outputs and a case to paste."


def detail(operator: "Description") -> Iterator[str]:
    yield f"{operator.name} (from {'the ' * (operator.source == 'library')}{operator.source})"
    for paragraph in filter(None, operator.about.split("\n\n")):
        yield from wrap(" ".join(paragraph.split()), "  ", most=None)
    sections = {"Parameters": {parameter.name: _parameter(parameter) for parameter in operator.parameters}}
    sections |= _tensors(operator.case) if operator.case else {}
    sections["Kernels"] = operator.kernels or {"none": "pass --kernels"}
    for title, entries in sections.items():
        yield from ["", title, *_aligned(entries, "  ")] if entries else []
    yield ""
    if operator.problem:
        yield from wrap(f"These values need changing: {operator.problem}", "# ", most=None)
    yield "# A case to paste"
    yield from operator.suite.splitlines()


def _parameter(parameter: "Parameter") -> str:
    default = {None: "required", "null": "optional"}.get(parameter.default, f"default {parameter.default}")
    return f"{parameter.type}, {default}" + f": {parameter.meaning}" * bool(parameter.meaning)


def _tensors(case: GoldenCase) -> dict[str, dict[str, str]]:
    inputs: dict[str, str] = {}
    for name, slot in case.inputs.items():
        inputs |= {name: "absent"} if slot is None else {}
        for member, tensor in flatten({name: slot}).items():
            shape = tensor.view.shape if tensor.view else tensor.shape
            inputs[member] = phrases.tensor_type(tensor.dtype, shape) + f", {tensor.format}" * bool(tensor.format)
    outputs = {
        name: phrases.tensor_type(output.dtype, output.shape) + f", in {output.overwrites}" * bool(output.overwrites)
        for name, output in case.outputs.items()
    }
    return {"Inputs of the case below": inputs, "Outputs of the case below": outputs}


def _aligned(entries: dict[str, str], indent: str) -> Iterator[str]:
    room = min(30, max(map(width, entries), default=0))
    for name, text in entries.items():
        yield from wrap(text, f"{indent}{name:{room}}  ", indent + " " * (room + 2), most=None)
