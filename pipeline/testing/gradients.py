"""Make a function give its inputs' gradients too."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from pipeline.core.dtypes import FLOAT16, rounded
from pipeline.core.errors import GoldenError
from pipeline.core.tensors import flatten
from pipeline.ops.inputs import Input
from pipeline.stages.generate.inputs import draw
from pipeline.testing.arguments import Arguments, is_tensor, is_torch, results_of, tensors_in
from pipeline.testing.contract import GRADIENT


def with_gradients(function: Callable[..., Any], arguments: Arguments) -> Callable[..., Any]:
    """For the inputs that require a gradient; if none does, for all float ones."""
    tensors: dict[str, Any] = flatten(arguments.tensors)
    floats = {
        name: value
        for name, value in tensors.items()
        if is_torch(value) and (value.is_floating_point() or value.is_complex())
    }
    wanted = [name for name, value in floats.items() if value.requires_grad] or list(floats)
    if not wanted:
        raise GoldenError("backward=True needs a torch tensor of floats among the inputs")

    @wraps(getattr(function, "forward", function))
    def both_ways(*args: Any, **keywords: Any) -> dict[str, Any]:
        values = dict(zip(arguments.given, args, strict=False)) | keywords
        given: dict[str, Any] = flatten(
            {name: each if is_tensor(each) else tensors_in(each) for name, each in values.items()}
        )
        leaves = [given[name].requires_grad_() for name in wanted]
        with torch.enable_grad():
            results = [each for each in results_of(function(*args, **keywords)) if each is not None]
            ends = {i: result for i, result in enumerate(results) if result.requires_grad}
            if not ends:
                raise GoldenError("no result has a gradient, so there is no backward pass to judge")
            upstream = [_upstream(i, result) for i, result in ends.items()]
            found = torch.autograd.grad(list(ends.values()), leaves, upstream, allow_unused=True)
        outputs = {f"forward{i if len(results) > 1 else ''}": result.detach() for i, result in enumerate(results)}
        for name, leaf, gradient in zip(wanted, leaves, found, strict=True):
            leaf.requires_grad_(False)
            outputs[name.replace("/", ".") + GRADIENT] = torch.zeros_like(leaf) if gradient is None else gradient
        return outputs

    return both_ways


def _upstream(number: int, result: torch.Tensor) -> torch.Tensor:
    """Random, since ones would hide the whole gradient of a softmax or a norm, and exact in every 16-bit type."""
    values = draw(0, "upstream", str(number), Input(tuple(result.shape), "bfloat16")).values()
    return torch.from_numpy(rounded(values, FLOAT16).reshape(result.shape)).to(result.device, result.dtype)
