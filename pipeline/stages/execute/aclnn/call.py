"""An aclnn API as a kernel, on torch_npu's memory and stream."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

import torch

from pipeline.core.boxes import row_major
from pipeline.core.errors import GoldenError
from pipeline.core.layouts import held_shape
from pipeline.core.tensors import Tensor, View
from pipeline.ops.apis.header import TENSORS
from pipeline.runtime.reads import answer
from pipeline.stages.execute.aclnn import search
from pipeline.stages.execute.aclnn.arguments import Arguments, OnDevice
from pipeline.stages.execute.aclnn.matching import Argument, match, parse_call
from pipeline.stages.execute.messages import Job
from pipeline.stages.execute.worker.calling import Kernel, Refusal, Tensors, argument_of

_MEANINGS = {
    161001: "a required argument is NULL",
    161002: "an argument is invalid",
    361001: "the runtime failed",
    561002: "tiling failed",
    561003: "no kernel was found",
}


def aclnn_kernel(text: str, job: Job) -> Kernel:
    """`text` names the API, as `parse_call` reads it. A custom package's kernel is a user's, and gets no padding."""
    name, given = parse_call(text)
    api, label, built_in = _found(name)
    match(name, api.parameters, given, job)

    def bind(job: Job, inputs: Tensors, outputs: Tensors) -> Any:
        return _planned(api, match(name, api.parameters, given, job), job, outputs | inputs)

    names = set(map(argument_of, job.outputs))
    return Kernel(bind=bind, names=names, padded=built_in, packed=True, label=label, files=(api.path,))


@cache
def _found(name: str) -> tuple[search.Api, str, bool]:
    api = search.find(name)
    custom = any(package.resolve() in api.path.parents for package in search.custom_packages())
    return api, f"{name} in {api.path} (xxh128 {answer('file', str(api.path))})", not custom


@contextmanager
def _planned(
    api: search.Api, arguments: Sequence[Argument], job: Job, tensors: Tensors
) -> Iterator[Callable[[], None]]:
    """The first phase, which checks and tiles on the host. Only the second is timed."""
    npu = getattr(torch, "npu")  # noqa: B009 - added by torch_npu
    with Arguments(api.library) as made:
        converted = []
        for parameter, value, detail in arguments:
            if parameter.type in TENSORS and value is not None:
                value = _on_device(_described(value, job), tensors[value], detail)
            try:
                converted.append(made.convert(parameter.type, value, detail))
            except GoldenError as error:
                raise GoldenError(f"`{parameter}` of {api.name}: {error}") from None
        size, executor = ctypes.c_uint64(), ctypes.c_void_p()
        _call(api, "GetWorkspaceSize", *converted, ctypes.byref(size), ctypes.byref(executor))
        workspace = torch.empty(size.value, dtype=torch.uint8, device="npu")
        try:
            yield partial(_launch, api, npu, workspace, executor)
        finally:
            with suppress(RuntimeError):  # the launch has reported it
                npu.synchronize()


def _launch(api: search.Api, npu: Any, workspace: torch.Tensor, executor: Any) -> None:
    """This call passes torch_npu's task queue by. Asking for the stream empties that queue, so the order is kept."""
    stream = ctypes.c_void_p(npu.current_stream().npu_stream)
    _call(api, "", ctypes.c_void_p(workspace.data_ptr()), ctypes.c_uint64(workspace.numel()), executor, stream)


def _call(api: search.Api, phase: str, *arguments: Any) -> None:
    if status := api.library[api.name + phase](*arguments):
        recent = ctypes.CDLL("libascendcl.so").aclGetRecentErrMsg
        recent.restype = ctypes.c_char_p
        meaning = f" ({_MEANINGS[status]})" if status in _MEANINGS else ""
        text = (recent() or b"").decode(errors="replace").strip()
        raise Refusal(f"{api.name}{phase} returned {status}{meaning}: {text}".removesuffix(": "))


def _described(name: str, job: Job) -> Any:
    if name in job.inputs:
        return job.inputs[name]
    if name in job.outputs:
        output = job.outputs[name]
        argument, _, member = (output.overwrites or "").partition("/")
        slot: Any = job.inputs[argument] if argument else output.blank()
        return slot[int(member)] if member else slot
    return [_described(flat, job) for flat in job.outputs if argument_of(flat) == name]


def _on_device(described: Tensor | list[Any] | None, tensor: Any, format: Any) -> Any:
    """All but the address comes from the case, since torch has neither every dtype nor a stated storage shape."""
    if isinstance(described, list):
        formats = format if isinstance(format, list) else [format] * len(described)
        return [_on_device(*each) for each in zip(described, tensor, formats, strict=True)]
    return described and OnDevice(
        address=tensor.untyped_storage().data_ptr(),
        dtype=described.dtype,
        view=described.view or View(described.shape, row_major(described.shape)),
        storage=held_shape(described, packed=True),
        format=format or described.format,
    )
