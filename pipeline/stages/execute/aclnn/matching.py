"""Which of a case's tensors and params each parameter of an API gets."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pipeline.core.errors import GoldenError
from pipeline.ops.apis.header import BY_VALUE, SCALARS, TENSORS, TYPES, Parameter
from pipeline.stages.execute.messages import Job


class Named(NamedTuple):
    """An input, an output or a param of the case."""

    name: str


class Argument(NamedTuple):
    parameter: Parameter
    value: Any  # for a tensor or a list of them, its name in the case. None is NULL
    detail: Any = None  # a tensor's format or a scalar's dtype, if the case states it; one each for a list


def parse_call(text: str) -> tuple[str, dict[str, Any]]:
    """`aclnnX`, or `aclnnX(gamma=weight, mode=0)`: the API, and a `Named` or a literal for some of its parameters."""
    try:
        match ast.parse(text.strip(), mode="eval").body:
            case ast.Name(name):
                given = {}
            case ast.Call(ast.Name(name), [], keywords) if all(each.arg for each in keywords):
                given = {str(each.arg): _value(each.value) for each in keywords}
            case _:
                raise ValueError
        if re.fullmatch(r"aclnn\w+", name, re.ASCII):
            return name, given
    except (SyntaxError, ValueError, TypeError):
        pass
    raise GoldenError(f"cannot read the API {text!r}: write aclnnName, or aclnnName(its_parameter=our_name, axis=0)")


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Name):
        return {"true": True, "false": False, "null": None}.get(node.id, Named(node.id))  # as YAML spells them
    return ast.literal_eval(node)


def match(api: str, parameters: Sequence[Parameter], given: Mapping[str, Any], job: Job) -> list[Argument]:
    try:
        if strange := [each for each in parameters if each.type not in TYPES]:
            raise GoldenError(f"`{strange[0]}` is of a type that cannot be passed")
        arguments = _by_position(parameters, job) if "tensors" in job.call else _by_name(parameters, given, job)
        passed = {each.value for each in arguments if each.parameter.type in TENSORS}
        for name, output in job.outputs.items():
            if output.judged and passed.isdisjoint(
                flat.partition("/")[0] for flat in (name, output.overwrites or name)
            ):
                raise GoldenError(f"no parameter takes the output {name}")
        return arguments
    except GoldenError as error:
        raise GoldenError(f"{error}. The header expects {api}({', '.join(map(str, parameters))})") from None


def _by_name(parameters: Sequence[Parameter], given: Mapping[str, Any], job: Job) -> list[Argument]:
    if strangers := given.keys() - {each.name for each in parameters}:
        raise GoldenError(f"there is no parameter {min(strangers)}")
    outputs = list(dict.fromkeys(name.partition("/")[0] for name in job.outputs))
    tensors, values = [*job.inputs, *outputs], [*job.params, *job.inputs]
    arguments, unused = [], [name for name, slot in job.inputs.items() if slot]
    for parameter in parameters:
        is_tensor = parameter.type in TENSORS
        offered = tensors if is_tensor else values
        if parameter.name in given:
            source = given[parameter.name]
        elif name := _spelt_like(parameter.name, offered):
            source = Named(name)
        elif is_tensor and parameter.name == "out" and len(outputs) == 1:  # as a project names any single output
            source = Named(outputs[0])
        elif parameter.name.endswith("Optional") and parameter.type not in BY_VALUE:
            source = None
        else:
            source = Named(parameter.name)
        if isinstance(source, Named) and source.name in offered:
            unused = [name for name in unused if name != source.name]
            arguments.append(Argument(parameter, source.name if is_tensor else _held(source.name, job)))
        elif isinstance(source, Named) or (is_tensor and source is not None):
            raise GoldenError(
                f"nothing for `{parameter}` is among {', '.join(dict.fromkeys(offered))}: "
                f"rename one, or add ({parameter.name}=NAME) to the API's name"
            )
        else:
            arguments.append(Argument(parameter, source))
    if unused:
        raise GoldenError(f"no parameter takes the input {unused[0]}")
    return arguments


def _by_position(parameters: Sequence[Parameter], job: Job) -> list[Argument]:
    """A TTK row lists its tensors and scalars in the header's order, and may have params that only its golden takes."""
    names, scalars = list(job.call["tensors"]), list(job.call.get("scalars", ()))
    for kinds, listed, what in ((TENSORS, names, "tensor"), (SCALARS, scalars, "scalar")):
        if len(listed) != sum(each.type in kinds for each in parameters):
            raise GoldenError(f"the case lists {len(listed)} {what}(s)")
    formats, arguments = iter(job.call.get("tensor_formats") or ()), []
    for parameter in parameters:
        if parameter.type in TENSORS:
            arguments.append(Argument(parameter, names.pop(0), next(formats, None)))
        elif parameter.type in SCALARS:
            key, dtype = scalars.pop(0) or (None, None)
            value = job.params.get(_spelt_like(parameter.name, job.params) or key or "")
            arguments.append(Argument(parameter, dtype and value, dtype))
        elif name := _spelt_like(parameter.name, job.params):
            arguments.append(Argument(parameter, job.params[name]))
        elif parameter.type in BY_VALUE:
            raise GoldenError(f"the case has no attribute for `{parameter}`")
        else:
            arguments.append(Argument(parameter, None))
    return arguments


def _held(name: str, job: Job) -> Any:
    """aclnn takes some tables, such as sequence lengths, from the host."""
    if name in job.params:
        return job.params[name]
    slot = job.inputs[name]
    return slot if slot is None or isinstance(slot, list) else slot.values().tolist()


def _spelt_like(name: str, offered: Iterable[str]) -> str | None:
    """`block_table` serves `blockTableOptional`, `y` serves `yOut`, and `self_` serves `selfRef`."""

    def plain(text: str) -> str:
        return text.replace("_", "").lower()

    spellings = {plain(each): each for each in offered} | {each: each for each in offered}
    required = name.removesuffix("Optional")
    tries = (name, plain(name), plain(required), plain(re.sub("(?<=.)(Ref|Out|Output)$", "", required)))
    return next((spellings[each] for each in tries if each in spellings), None)
