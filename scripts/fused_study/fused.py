"""What an operator of the study consists of, and the references and right kernels that follow from it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch

from pipeline.core.dtypes import get_dtype
from pipeline.core.torch_tensors import torch_type
from pipeline.ops import DType, Input, Normal, Operator
from scripts.fused_study.machine import Machine

Kernel = Callable[..., tuple[torch.Tensor, ...]]

# By the name that reports use: the library, and the method.
REFERENCES = {"numpy": ("numpy", "in_numpy"), "torch": ("torch", "in_torch"), "native": ("torch", "native")}


@dataclass(frozen=True, kw_only=True)
class Fused(Operator):
    """One formula, written up to four times. Nothing here says anything about tolerances."""

    dtype: DType
    scale: float = 1.0  # of the activations; weights keep their usual size
    rows: int = 19
    width: int = 203

    in_numpy: ClassVar[Callable[..., Any]]
    in_torch: ClassVar[Callable[..., Any]]  # step by step
    native: ClassVar[Callable[..., Any] | None] = None  # through PyTorch's own fused function
    tiled: ClassVar[Callable[..., Any]]  # takes a `Machine` and float32 inputs; the faults are planted here
    quantises: ClassVar[bool] = False  # its output is quantised, which is owed in float32, so an eager run is not right
    held_out: ClassVar[bool] = False  # not judged while the rules were written

    @classmethod
    def references(cls) -> list[str]:
        return [name for name, (_, method) in REFERENCES.items() if getattr(cls, method)]

    @classmethod
    def with_reference(cls, name: str) -> type["Fused"]:
        library, method = REFERENCES[name]
        return type(cls.__name__, (cls,), {"library": library, "reference": getattr(cls, method)})

    def right_kernels(self, precision: str | None = None) -> dict[str, Kernel]:
        """Each takes the inputs by name, and returns a tuple in the outputs' dtypes."""
        kernels = {"float32": partial(self._run, self.in_torch, True), "tiled": self.tiled_kernel(self.machine())}
        if precision == "fused" and self.dtype.bits < 32:
            return kernels
        if self.dtype.bits < 32 and not self.quantises:
            kernels["eager"] = partial(self._run, self.in_torch, False)
        if self.native:
            kernels["native"] = partial(self._run, self.native, False)
        return kernels

    def machine(self, fault: str = "") -> Machine:
        return Machine(torch_type(self.dtype), fault)

    def tiled_kernel(self, machine: Machine) -> Kernel:
        return partial(self._run, partial(self.tiled, machine), True)

    def _run(self, formula: Callable[..., Any], widen: bool, /, **inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = as_tuple(
            formula(**{n: x.float() if widen and x.is_floating_point() else x for n, x in inputs.items()})
        )
        dtypes = self.output_dtypes().values() or [self.dtype] * len(results)
        return tuple(result.to(torch_type(get_dtype(dtype))) for result, dtype in zip(results, dtypes, strict=True))

    def data(self, *shape: int) -> Input:
        return Input(shape, self.dtype, Normal(0, self.scale))

    def unit(self, *shape: int) -> Input:
        return Input(shape, self.dtype)

    def weight(self, *shape: int) -> Input:
        """`[..., k, n]`, such that a product keeps the size of its other operand."""
        return Input(shape, self.dtype, Normal(0, shape[-2] ** -0.5))

    def gain(self, *shape: int) -> Input:
        return Input(shape, self.dtype, Normal(1, 0.2))


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple) else (results,)
