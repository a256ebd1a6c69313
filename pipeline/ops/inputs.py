"""How an operator asks for its inputs, and how a suite may fill them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pipeline.core.dtypes import DType
from pipeline.core.tensors import Tensor, View


@dataclass(frozen=True)
class Normal:
    mean: float = 0.0
    std: float = 1.0


@dataclass(frozen=True)
class Uniform:
    """Integers take every whole number from `low` to `high`. `specials` replace about a quarter of the elements."""

    low: float = -1.0
    high: float = 1.0
    specials: tuple[float, ...] = ()


@dataclass(frozen=True)
class Constant:
    value: complex


@dataclass(frozen=True)
class FromFile:
    """A .npy file, a tensor by its `key` in a .npz, .pt or .safetensors file, or else raw bits."""

    path: Path
    key: str | None = None


@dataclass(frozen=True)
class Given:
    """A caller's own data. Stress may vary it, unlike a fixed `Tensor`."""

    tensor: Tensor


Fill = Normal | Uniform | Constant | FromFile | Given


@dataclass(frozen=True)
class Input:
    """A tensor for `gen` to fill; real and imaginary parts alike. With a `view`, `shape` is the storage's."""

    shape: tuple[int, ...]
    dtype: DType | str
    fill: Fill = Normal()
    view: View | None = None
    format: Literal["ND", "FRACTAL_NZ"] = "ND"  # how the kernel gets it; the reference sees the logical matrix


# A `Tensor` is fixed by the parameters, like a list of lengths, and a suite cannot override it. None is absent.
InputSlot = Input | Tensor | list[Input | Tensor | None] | None
