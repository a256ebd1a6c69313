"""Launch a plain function as `exec` launches a kernel, on the device where the caller's tensors live."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain, repeat
from typing import Any

import torch
from msgspec import structs

from pipeline.core.dtypes import DType, dtype_of
from pipeline.core.errors import GoldenError
from pipeline.core.records import GoldenCase, Outcome
from pipeline.core.tensors import Tensor, flatten
from pipeline.core.torch_tensors import DTYPE_OF, to_torch
from pipeline.stages.execute.messages import Job, OutputSpec
from pipeline.stages.execute.worker.backends import backend_of
from pipeline.stages.execute.worker.calling import Kernel, Tensors, argument_of
from pipeline.stages.execute.worker.running import run_job
from pipeline.testing.arguments import (
    Arguments,
    dense,
    each_member,
    is_tensor,
    is_torch,
    parameters_of,
    result_as,
    results_of,
)
from pipeline.testing.fallback import on_the_npu_alone
from pipeline.testing.origin import device_of, origin_of


class Launching:
    def __init__(self, function: Callable[..., Any], arguments: Arguments) -> None:
        self._function, self._arguments = function, arguments
        self._backend = backend_of(torch.device(device := device_of(arguments.leaves())))
        self.origin = origin_of(device)
        self._changed: list[str] = []  # by a kernel that has no other way to give its results

    def __call__(self, case: GoldenCase) -> Outcome:
        outcome = self._run(case)
        if outcome.status == "error" and len(self._changed) == len(case.outputs):
            places = zip(case.outputs.items(), self._changed, strict=True)
            outputs = {name: structs.replace(output, overwrites=place) for (name, output), place in places}
            outcome = self._run(structs.replace(case, outputs=outputs))
        return structs.replace(outcome, kernel=case.op, device=self.origin.device)

    def _run(self, case: GoldenCase) -> Outcome:
        job = Job.load(case)
        buffers, self._changed, outputs = self._buffers(case), [], dict(job.outputs)
        for name in buffers.keys() & self._arguments.extra.keys():  # the caller's buffer may have the other dtype
            outputs[buffers[name]] = structs.replace(outputs[buffers[name]], dtype=_dtype(self._arguments.extra[name]))
        job = structs.replace(job, outputs=outputs)
        kernel = Kernel(bind=partial(self._bind, buffers), names=set(map(argument_of, buffers.values())), padded=True)
        launch = partial(run_job, job, kernel, self._backend, launches=3 if job.deterministic else 2)
        return on_the_npu_alone(launch) if self.origin.backend == "ascend" else launch()

    def _buffers(self, case: GoldenCase) -> dict[str, str]:
        """By argument, the output that it is to hold: an extra tensor like it, or a parameter that got no value."""
        arguments, buffers = self._arguments, {}
        waiting = {name: output for name, output in case.outputs.items() if not output.overwrites}
        for name, value in arguments.extra.items():
            shaped = {key: each for key, each in waiting.items() if is_tensor(value) and each.shape == value.shape}
            if alike := [key for key, each in shaped.items() if _dtype(value) in (each.dtype, each.or_dtype)]:
                buffers[name] = name if name in alike else alike[0]
                del waiting[buffers[name]]
        named = [each for each in parameters_of(self._function) or () if each.kind is not each.VAR_KEYWORD]
        if not arguments.by_keyword:
            named = [
                each for i, each in enumerate(named) if i >= len(arguments.given) or each.kind is each.KEYWORD_ONLY
            ]
        lacking = [
            each
            for each in named
            if each.kind is not each.VAR_POSITIONAL and not (arguments.by_keyword and each.name in arguments.given)
        ]
        for each in sorted(lacking, key=lambda each: each.name not in waiting):
            if each.name in waiting or (waiting and each.default is each.empty):
                buffers[each.name] = each.name if each.name in waiting else next(iter(waiting))
                del waiting[buffers[each.name]]
            elif each.default is each.empty:  # or our own mistake would pass for a refusal
                raise GoldenError(f"the kernel needs an argument {each.name!r}, which is no input and no output")
        return buffers

    @contextmanager
    def _bind(self, buffers: Mapping[str, str], job: Job, inputs: Tensors, outputs: Tensors) -> Iterator[Any]:
        given, originals, now = self._arguments.given, self._arguments.tensors, flatten(inputs)
        usual = next(iter(self._arguments.leaves()), torch.empty(0))
        handed = {name: each_member(_as_input, inputs[name], originals[name], job.inputs[name]) for name in inputs}
        values, outputs = self._arguments.filled(handed, extra=True), flatten(outputs)
        filled = {name: _like(outputs[key], given.get(name, usual), job.outputs[key]) for name, key in buffers.items()}
        places = {name: flatten(handed)[each.overwrites] for name, each in job.outputs.items() if each.overwrites}
        targets = [*filled.values(), *places.values()]
        values |= {name: filled.pop(name) for name in self._arguments.extra if name in filled}

        def is_changed(name: str) -> bool:
            return dense(now[name]).bits().tobytes() != flatten(job.inputs)[name].bits().tobytes()

        def call() -> list[Any]:
            returned = self._arguments.call(self._function, values, **filled)
            results = [each for each in results_of(returned, list(job.outputs)) if each is not None and job.outputs]
            if not results and not targets:
                self._changed = list(filter(is_changed, now))
            if len(results) != len(job.outputs):
                results = [each for each in results if not any(each is target for target in targets)]
            if len(targets) >= len(job.outputs) and all(isinstance(each, int) for each in results):
                return results  # a status
            if len(results) == len(job.outputs):  # a right copy does not excuse an input that was left as it was
                results = [
                    places[name]
                    if name in job.call["in_place"] and each is not places[name] and not is_changed(name)
                    else each
                    for name, each in zip(job.outputs, results, strict=True)
                ]
            specs = chain(job.outputs.values(), repeat(None))
            return [self._result(each, spec) for each, spec in zip(results, specs, strict=False)]

        yield call

    def _result(self, result: Any, spec: OutputSpec | None) -> Any:
        """A kernel that is given data on the host may take it to a device by itself."""
        if is_torch(result):
            return result.cpu() if self._backend.device == "cpu" else result
        tensor = result_as(result, spec.dtype) if spec else dense(result)
        return to_torch(tensor, share=True).to(self._backend.device)


def _dtype(tensor: Any) -> DType:
    return DTYPE_OF[tensor.dtype] if is_torch(tensor) else dtype_of(tensor.dtype)


def _as_input(tensor: torch.Tensor, original: Any, stored: Tensor) -> Any:
    """A kernel may take another path for training, or run a backward pass of its own."""
    given = _like(tensor, original, stored)
    return (
        given.detach().requires_grad_() if is_torch(original) and original.requires_grad and original.is_leaf else given
    )


def _like(tensor: torch.Tensor, original: Any, stored: Tensor | OutputSpec) -> Any:
    """As the caller gave it. An array shares the tensor's memory, so the guards hold for it too."""
    if is_torch(original):
        return tensor.to(original.device)
    host = tensor.cpu() if tensor.is_complex() else tensor.cpu().view(getattr(torch, f"int{8 * tensor.element_size()}"))
    return host.numpy().view(stored.dtype.numpy)
