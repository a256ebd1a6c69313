"""Launch a kernel once, on the stored inputs and fresh outputs."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from msgspec import structs

from pipeline.core.errors import GoldenError
from pipeline.core.layouts import element_bits, from_held
from pipeline.core.tensors import Tensor, flatten
from pipeline.core.torch_tensors import from_torch
from pipeline.stages.execute.messages import Job, OutputSpec
from pipeline.stages.execute.worker.backends import Backend
from pipeline.stages.execute.worker.buffers import Buffer
from pipeline.stages.execute.worker.calling import Kernel, Tensors, argument_of, returned_outputs


class Raised(Exception):
    """The kernel's own call raised the cause of this, where otherwise we or the device did."""


class Launch(NamedTuple):
    outputs: dict[str, Tensor]  # valid until the next launch, unless they were to be kept
    beside: dict[str, Tensor]  # what it wrote into the buffer of an output for which it returned another tensor
    milliseconds: float


class Launcher:
    """`violations` are those of the first launch that had any, whether or not the kernel returned."""

    def __init__(self, job: Job, kernel: Kernel, backend: Backend) -> None:
        self._job, self._kernel, self._backend = job, kernel, backend
        self._inputs: dict[str, Buffer] = {}
        self._own: set[str] = set()  # outputs that it has allocated, though it may have had a buffer
        self.violations: tuple[str, ...] = ()

    def launch(self, number: int, *, keep: bool) -> Launch:
        job, kernel, backend = self._job, self._kernel, self._backend
        in_place = {output.overwrites for output in job.outputs.values()}
        buffer = partial(Buffer, backend=backend, packed=kernel.packed, launch=number)
        inputs = {
            name: self._inputs.get(name)
            or buffer(tensor if backend.has_formats else structs.replace(tensor, format=""), written=name in in_place)
            for name, tensor in flatten(job.inputs).items()
        }
        ours = {
            name: buffer(output, written=True)
            for name, output in job.outputs.items()
            if not output.overwrites and argument_of(name) in kernel.names and argument_of(name) not in job.inputs
        }
        targets = {name: inputs[output.overwrites] for name, output in job.outputs.items() if output.overwrites} | ours
        allocated = [output for name, output in job.outputs.items() if name not in targets or name in self._own]
        bound = kernel.bind(job, _input_arguments(job, inputs), _output_arguments(targets))
        try:
            with bound as call, backend.launching(allocated, number):
                returned, milliseconds = backend.timed(partial(_blamed, call))
        except Raised:
            backend.synchronize()
            self._inspect(inputs, ours, in_place)
            raise
        self._inspect(inputs, ours, in_place)

        given, outputs, beside = returned_outputs(returned, job, targets), {}, {}
        for name, output in job.outputs.items():
            if name not in given and name not in targets:
                continue
            tensor, target = given[name] if name in given else targets[name].tensor, targets.get(name)
            if target and target.is_given_as(tensor):
                outputs[name] = target.read()
                continue
            self._own.add(name)
            outputs[name] = self._download(name, tensor, output, keep=keep)
            if target and name in given and target.is_touched():
                beside[name] = target.read()
        return Launch(outputs, beside, milliseconds)

    def _inspect(self, inputs: dict[str, Buffer], ours: dict[str, Buffer], in_place: set[str | None]) -> None:
        may_change, self._inputs = {*in_place, *self._job.may_change}, {}
        violations: list[str] = []
        for name, buffer in (*inputs.items(), *ours.items()):
            buffer.collect()
            damage = list(buffer.damage(name, may_change=name in may_change, padded=self._kernel.padded))
            if inputs.get(name) is buffer and name not in may_change and not damage and buffer.release():
                self._inputs[name] = buffer
            violations += damage
        self.violations = self.violations or tuple(violations)

    def _download(self, name: str, tensor: torch.Tensor, output: OutputSpec, *, keep: bool) -> Tensor:
        if tensor.device.type != self._backend.device.partition(":")[0]:
            raise GoldenError(f"the kernel gave {name} on {tensor.device}, not on {self._backend.device}")
        like = output.blank()
        bits = element_bits(like, packed=self._kernel.packed)
        if bits < 8 and tensor.numel() * tensor.element_size() == -(-like.size * bits // 8):
            return from_held(tensor.cpu().reshape(-1).view(torch.uint8).numpy(), like, packed=True)
        return from_torch(tensor, output.dtype, share=not keep)


def _blamed(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except Exception as error:
        raise Raised from error


def _input_arguments(job: Job, buffers: Mapping[str, Buffer]) -> Tensors:
    return {
        name: [member and buffers[f"{name}/{i}"].tensor for i, member in enumerate(slot)]
        if isinstance(slot, list)
        else slot and buffers[name].tensor
        for name, slot in job.inputs.items()
    }


def _output_arguments(buffers: Mapping[str, Buffer]) -> Tensors:
    arguments: Tensors = {}
    for name, buffer in buffers.items():
        if "/" in name:
            arguments.setdefault(argument_of(name), []).append(buffer.tensor)
        else:
            arguments[name] = buffer.tensor
    return arguments
