"""Launch a plain function as `exec` launches a kernel, on the device where the caller's tensors live."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from msgspec import structs

from pipeline.core.errors import GoldenError
from pipeline.core.nesting import deep_flat
from pipeline.core.records import GoldenCase, Outcome
from pipeline.core.tensors import Tensor, flatten
from pipeline.core.torch_tensors import to_torch
from pipeline.stages.execute.messages import Job, OutputSpec
from pipeline.stages.execute.worker.backends import backend_of
from pipeline.stages.execute.worker.calling import Kernel, Tensors, argument_of
from pipeline.stages.execute.worker.running import run_job
from pipeline.testing.arguments import Arguments, dense, each_member, is_tensor, is_torch, parameters_of, results_of
from pipeline.testing.origin import device_of, origin_of


class Launching:
    def __init__(self, function: Callable[..., Any], arguments: Arguments) -> None:
        self._function, self._arguments = function, arguments
        self._backend = backend_of(torch.device(device := device_of(arguments.leaves())))
        self.origin = origin_of(device)
        self._changed: list[str] = []  # by a kernel that has no other way to give its results

    def __call__(self, case: GoldenCase) -> Outcome:
        job = Job.load(case)
        outcome = self._run(job)
        if outcome.status == "error" and len(self._changed) == len(job.outputs):
            places = zip(job.outputs.items(), self._changed, strict=True)
            outputs = {name: structs.replace(output, overwrites=place) for (name, output), place in places}
            outcome = self._run(structs.replace(job, outputs=outputs))
        return structs.replace(outcome, kernel=case.op, device=self.origin.device)

    def _run(self, job: Job) -> Outcome:
        buffers, self._changed = self._buffers(job), []
        kernel = Kernel(bind=partial(self._bind, buffers), names=set(buffers.values()), padded=True)
        return run_job(job, kernel, self._backend, launches=3 if job.deterministic else 2)

    def _buffers(self, job: Job) -> dict[str, str]:
        """By argument, the output that it is to hold: an extra tensor like it, or a parameter that got no value."""
        arguments, buffers = self._arguments, {}
        waiting = {name: output for name, output in job.outputs.items() if not output.overwrites}
        for name, value in arguments.extra.items():
            spec = is_tensor(value) and (dense(value.reshape(-1)[:0]).dtype, tuple(value.shape))
            if alike := [key for key, output in waiting.items() if (output.dtype, output.shape) == spec]:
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
        given = self._arguments.given
        usual = next(iter(self._arguments.leaves()), torch.empty(0))
        values = given | {name: each_member(_like, inputs[name], given[name], job.inputs[name]) for name in inputs}
        filled = {name: _like(outputs[key], given.get(name, usual), job.outputs[key]) for name, key in buffers.items()}
        in_place = [values[argument_of(output.overwrites)] for output in job.outputs.values() if output.overwrites]
        targets = deep_flat([*filled.values(), *in_place])
        values |= {name: filled.pop(name) for name in self._arguments.extra if name in filled}

        def call() -> list[Any]:
            returned = self._arguments.call(self._function, values, **filled)
            if isinstance(returned, Mapping) and returned.keys() == job.outputs.keys():
                returned = [returned[name] for name in job.outputs]
            results = [each for each in results_of(returned) if each is not None and job.outputs]
            if not results and not targets:
                now = flatten(inputs)
                before = flatten(job.inputs).items()
                self._changed = [
                    name for name, old in before if dense(now[name]).bits().tobytes() != old.bits().tobytes()
                ]
            if len(results) != len(job.outputs):
                results = [each for each in results if not any(each is target for target in targets)]
            may_be_status = len(targets) >= len(job.outputs)
            return [each if may_be_status and isinstance(each, int) else self._result(each) for each in results]

        yield call

    def _result(self, result: Any) -> Any:
        """A kernel that is given data on the host may take it to a device by itself."""
        if self._backend.device != "cpu":
            return result
        return result.cpu() if is_torch(result) else to_torch(dense(result), share=True)


def _like(tensor: torch.Tensor, original: Any, stored: Tensor | OutputSpec) -> Any:
    """As the caller gave it. An array shares the tensor's memory, so the guards hold for it too."""
    if is_torch(original):
        return tensor.to(original.device)
    host = tensor.cpu() if tensor.is_complex() else tensor.cpu().view(getattr(torch, f"int{8 * tensor.element_size()}"))
    return host.numpy().view(stored.dtype.numpy)
