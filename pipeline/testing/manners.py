"""How a plain reference takes its tensors."""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, NamedTuple

from pipeline.core.tensors import Tensor
from pipeline.testing.arguments import is_torch


class Manner(NamedTuple):
    """How a reference takes its tensors. Tests often convert them on the way, and write it for what it then gets."""

    torch: bool | None = None  # all as torch's, or all as NumPy's; None: each as the caller gave it
    wide: bool = False  # narrower floats as float32
    gradients: bool = False  # it runs a backward pass of its own

    def hand(self, value: Any, original: Any) -> Any:
        """`value` is torch's if any tensor is to be."""
        if self.wide and is_torch(value):
            value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
        elif self.wide and value.itemsize < 4 and value.dtype.kind not in "iub":
            value = value.astype("float32")
        if is_torch(value) and not (self.torch or is_torch(original)):
            return value.numpy()
        return value.requires_grad_(original.requires_grad) if self.gradients and is_torch(original) else value

    def copy(self, tensor: Tensor) -> Any:
        if self.torch is False:
            return tensor.typed().copy()
        from pipeline.core.torch_tensors import to_torch

        return to_torch(tensor)


def manners(tensors: Sequence[Any]) -> Iterator[Manner]:
    yield Manner(torch=None if any(map(is_torch, tensors)) else False)
    if "torch" in sys.modules:
        yield from (Manner(gradients=True), Manner(torch=True), Manner(torch=True, wide=True), Manner(torch=False))
    yield Manner(torch=False, wide=True)


@contextmanager
def numpy_on_torch() -> Iterator[list[object]]:
    """Yields a list that is filled if NumPy is given a tensor of torch's, which raises no error."""
    seen: list[object] = []
    with _watcher()(seen) if "torch" in sys.modules else nullcontext(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "__array", DeprecationWarning)  # NumPy's, about torch
        yield seen


@cache
def _watcher() -> Callable[[list[object]], Any]:
    import torch

    class Watcher(torch.overrides.TorchFunctionMode):
        def __init__(self, seen: list[object]) -> None:
            self._seen = seen

        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if func is torch.Tensor.__array__:
                self._seen.append(func)
            return func(*args, **(kwargs or {}))

    return Watcher
