"""Judge each task's kernels."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch

from pipeline.core.params import Params
from pipeline.core.records import GoldenCase
from pipeline.core.torch_tensors import from_torch
from pipeline.numerics.reference import Reference, run_reference
from pipeline.stages.compare.answers import settle
from pipeline.stages.compare.case import judge_case
from scripts.choices_study.kernels import FAULTS, RIGHT, Variant
from scripts.choices_study.tasks import TASKS


class Trial(NamedTuple):
    task: str
    case: str
    kernel: str
    right: bool
    objection: str
    unjudged: float  # the share of the case's elements


def examine(name: str, dtype: str, seed: int, libraries=("torch", "numpy")) -> Iterator[Trial]:
    task, random, narrow = TASKS[name], torch.Generator().manual_seed(seed), getattr(torch, dtype)
    inputs = {
        key: torch.randint(shape[1], shape[0], generator=random)
        if isinstance(shape[0], tuple)
        else torch.randn(shape, generator=random).to(narrow)
        for key, shape in task.inputs.items()
    }

    def launch(variant: str, working: torch.dtype) -> tuple:
        given = {key: x.to(working) if x.is_floating_point() else x for key, x in inputs.items()}
        with Variant(variant):
            return task.torch(**given)

    workings = dict.fromkeys([torch.float32] if task.quantises else [torch.float32, narrow])
    kernels = {
        (f"{variant}, in {working}", True): launch(variant, working) for variant in RIGHT for working in workings
    }
    for fault in FAULTS:
        results = launch(fault, torch.float32)
        if not all(map(_alike, results, launch("no fault", torch.float32))):
            kernels[fault, False] = results

    for library in libraries:
        if not (formula := getattr(task, library)):
            continue
        stored = {key: from_torch(x) for key, x in inputs.items()}
        reference = Reference(formula, library=library, dtypes=task.dtypes)
        case = GoldenCase(id=name, op=name, params=Params(), inputs=stored, outputs=run_reference(reference, stored))
        size = sum(math.prod(output.shape) for output in case.outputs.values())
        for (kernel, right), results in kernels.items():
            actual = {
                key: from_torch(result.to(getattr(torch, output.dtype.name)).contiguous())
                for (key, output), result in zip(case.outputs.items(), results, strict=True)
            }
            reasons = [
                f"{key}: {result.reason}" for key, result in judge_case(case, actual).items() if not result.passed
            ]
            unjudged = sum(settle(case, actual).unjudged.values()) / size
            yield Trial(name, f"{library} {dtype} seed {seed}", kernel, right, "; ".join(reasons), unjudged)


def _alike(one: torch.Tensor, other: torch.Tensor) -> bool:
    """A fault that moves no output by 0.1% of its size is none."""
    if not one.is_floating_point():
        return torch.equal(one, other)
    return bool((one - other).abs().max() <= 1e-3 * other.abs().max())
