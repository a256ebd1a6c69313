"""How a kernel is called, and what it may return."""

import inspect
import pickle
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from numbers import Integral
from pathlib import Path
from typing import Any

import torch

from pipeline.core.errors import GoldenError, unknown
from pipeline.core.nesting import deep_flat
from pipeline.runtime.user_code import entered
from pipeline.stages.execute.messages import Job

Tensors = dict[str, Any]  # by argument: a tensor on the device, None, or a list of those


class Refusal(GoldenError):
    """The kernel said that it did not do the work, by a status."""


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """The code for one case. `bind` takes the inputs and the output buffers, and yields the call to time."""

    bind: Callable[[Job, Tensors, Tensors], AbstractContextManager[Callable[[], Any]]]
    names: Collection[str] = ()  # the outputs that it wants a buffer for
    padded: bool = False  # it may write into the padding that the device's allocator adds
    packed: bool = False  # it takes elements of 4 bits or less several to a byte
    label: str = ""  # where the operator's name does not say which code this is
    files: tuple[Path, ...] = ()  # the libraries that it is known to be in
    code: object = None  # the function, if it may be a user's


def by_keyword(function: Callable[..., Any], job: Job) -> Kernel:
    """The function gets the inputs, params and outputs that it names. `**kwargs` gets all inputs and params."""
    plain, bound = (function.__func__, 1) if inspect.ismethod(function) else (function, 0)
    named, required, takes_all = (_known_signature if inspect.isfunction(plain) else _signature)(plain, bound)
    offered = [*job.inputs, *job.params, *map(argument_of, job.outputs)]
    if absent := [name for name in required if name not in offered]:
        raise GoldenError(f"the kernel needs an argument that this case lacks: {unknown('name', absent[0], offered)}")
    params = pickle.dumps(dict(job.params))  # each launch gets its own, since a kernel may change a list

    @contextmanager
    def bind(job: Job, inputs: Tensors, outputs: Tensors) -> Any:
        arguments = {
            name: value for name, value in (pickle.loads(params) | inputs).items() if takes_all or name in named
        }
        buffers = {name: buffer for name, buffer in outputs.items() if name in named and name not in inputs}
        with entered(function):
            yield partial(function, **(arguments | buffers))

    return Kernel(bind=bind, names=named, code=function)


def _signature(function: Callable[..., Any], bound: int = 0) -> tuple[list[str], list[str], bool]:
    """The names that a function takes after the `bound` ones, those without a default, and whether it takes any."""
    parameters = inspect.signature(partial(function, *[None] * bound)).parameters.values()
    named = [item for item in parameters if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)]
    required = [item.name for item in named if item.default is item.empty]
    return [item.name for item in named], required, any(item.kind is item.VAR_KEYWORD for item in parameters)


_known_signature = lru_cache(maxsize=64)(_signature)


def argument_of(flat_name: str) -> str:
    return flat_name.partition("/")[0]


def returned_outputs(returned: Any, job: Job, buffered: Collection[str]) -> dict[str, torch.Tensor]:
    """A kernel returns all its outputs, or only those that it was given no buffer for, or else a status."""
    names, judged, leaves = list(job.outputs), job.judged(), deep_flat(returned)
    given, needed = [item for item in leaves if item is not None], [name for name in judged if name not in buffered]
    if not needed and all(isinstance(item, Integral) for item in given):
        if failures := [item for item in given if item and not isinstance(item, bool)]:
            raise Refusal(f"the kernel returned the status {failures[0]}")
        return {}
    if strangers := [item for item in given if not isinstance(item, torch.Tensor)]:
        raise GoldenError(f"the kernel returned {type(strangers[0]).__name__}, not a torch tensor")
    while len(given) > len(names) and not given[-1].numel():
        given.pop()  # how torch_npu returns an output that was not asked for
    unbuffered = [name for name in names if name not in buffered]
    for items, meant in ((leaves, names), *((given, each) for each in (names, unbuffered, judged, needed))):
        found = {name: item for name, item in zip(meant, items, strict=False) if item is not None}
        if len(items) == len(meant) and found.keys() >= set(needed):
            return found
    raise GoldenError(
        f"the kernel returned {len(given)} tensor(s) for the output(s) {', '.join(names)}: "
        "return each in order, or name it as an argument and fill it"
    )
