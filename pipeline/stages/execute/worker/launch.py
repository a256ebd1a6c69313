"""Launch a kernel once, on fresh copies of the stored inputs."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch

from pipeline.core.errors import GoldenError
from pipeline.core.tensors import Tensor, flatten
from pipeline.core.torch_tensors import from_torch
from pipeline.stages.execute.messages import Job
from pipeline.stages.execute.worker.backends import Backend
from pipeline.stages.execute.worker.buffers import Buffer, is_unwritten
from pipeline.stages.execute.worker.kernels import Kernel


class Launch(NamedTuple):
    outputs: dict[str, Tensor]
    violations: list[str]
    milliseconds: float


def launch(job: Job, kernel: Kernel, backend: Backend, device_type: str) -> Launch:
    in_place = {output.overwrites for output in job.outputs.values()}
    inputs = {
        # torch_sip ignores storage offsets, and a user's kernel may call it too.
        name: Buffer(
            tensor,
            backend.device,
            written=name in in_place,
            front_guard=name in in_place and not tensor.view and not backend.is_ascend,
        )
        for name, tensor in flatten(job.inputs).items()
    }
    ours = {
        name: Buffer(output, backend.device, written=True, front_guard=True)
        for name, output in job.outputs.items()
        if not output.overwrites and _argument(name) in kernel.names and _argument(name) not in job.inputs
    }
    targets = {name: inputs[output.overwrites] for name, output in job.outputs.items() if output.overwrites} | ours
    call = kernel.bind(_input_arguments(job, inputs), _output_arguments(targets))
    allocated = [output for name, output in job.outputs.items() if name not in targets]
    with backend.dirty_allocator(allocated):
        returned, milliseconds = backend.timed(call)

    outputs = {}
    for name, tensor in _results(returned, job, targets).items():
        if tensor.device.type != device_type:
            raise GoldenError(f"the kernel gave {name} on {tensor.device}, not on {backend.device}")
        outputs[name] = from_torch(tensor, job.outputs[name].dtype)
    may_change = {*in_place, *job.may_change}
    violations = [
        violation
        for name, buffer in (inputs | ours).items()
        for violation in buffer.damage(name, may_change=name in may_change, alignment=kernel.alignment)
    ]
    # Its NaN would match a golden that is all NaN.
    violations += [f"{name} was never written" for name, tensor in outputs.items() if is_unwritten(tensor)]
    return Launch(outputs, violations, milliseconds)


def _argument(flat_name: str) -> str:
    return flat_name.partition("/")[0]


def _input_arguments(job: Job, buffers: Mapping[str, Buffer]) -> dict[str, Any]:
    return {
        name: [member and buffers[f"{name}/{i}"].tensor for i, member in enumerate(slot)]
        if isinstance(slot, list)
        else slot and buffers[name].tensor
        for name, slot in job.inputs.items()
    }


def _output_arguments(buffers: Mapping[str, Buffer]) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for name, buffer in buffers.items():
        if "/" in name:
            arguments.setdefault(_argument(name), []).append(buffer.tensor)
        else:
            arguments[name] = buffer.tensor
    return arguments


def _results(returned: Any, job: Job, targets: Mapping[str, Buffer]) -> dict[str, torch.Tensor]:
    """A kernel returns all its outputs, or only those that it was given no buffer for."""
    names, given = list(job.outputs), list(_leaves(returned))
    unbuffered = [name for name in names if name not in targets]
    if not unbuffered and all(isinstance(item, int) for item in given):
        given = []  # a launcher's status code
    if strangers := [item for item in given if not isinstance(item, torch.Tensor)]:
        raise GoldenError(f"the kernel returned {type(strangers[0]).__name__}, not a torch tensor")
    while len(given) > len(names) and not given[-1].numel():
        given.pop()  # how torch_npu returns an output that was not asked for
    if len(given) not in (len(names), len(unbuffered)):
        raise GoldenError(
            f"the kernel returned {len(given)} tensor(s) for the output(s) {', '.join(names)}: "
            "return each in order, or name it as an argument and fill it"
        )
    found = dict(zip(names if len(given) == len(names) else unbuffered, given, strict=True))
    return {name: found[name] if name in found else targets[name].tensor for name in names}


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _leaves(item)
    elif value is not None:
        yield value
