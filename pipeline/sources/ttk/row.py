"""What one row of a case file says."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pipeline.core.dtypes import DType
from pipeline.core.tensors import View

Shape = tuple[int, ...]
Kind = Literal["kernel", "e2e", "aclnn"]

# TTK takes these from en_dtypes. ml_dtypes has the same formats under longer names.
EN_DTYPES = ("float8_e8m0", "float6_e2m3", "float6_e3m2", "float4_e2m1")


@dataclass(frozen=True, kw_only=True)
class Declared:
    """One tensor of a row. With a `view`, `shape` is the storage's."""

    shape: Shape
    dtype: DType
    view: View | None = None
    layout: str = "ND"
    format: Literal["ND", "FRACTAL_NZ"] = "ND"  # how `exec` lays it out, if this is the logical matrix
    original_shape: Shape | None = None
    original_layout: str = "ND"
    values: tuple[float, ...]  # low, high, and others to plant
    file: Path | None = None

    @property
    def seen_shape(self) -> Shape:
        return self.view.shape if self.view else self.shape

    @property
    def size(self) -> int:
        return math.prod(self.seen_shape)


DeclaredSlot = Declared | list[Declared | None] | None


@dataclass(frozen=True, kw_only=True)
class Row:
    name: str
    op: str  # op_name or api_name
    kind: Kind
    inputs: tuple[DeclaredSlot, ...] = ()  # e2e and aclnn: output tensors too
    outputs: tuple[DeclaredSlot, ...] = ()  # kernel only
    inferred: bool = False  # the outputs' shapes are only a rule's estimate
    output_dtypes: tuple[DType, ...] = ()  # e2e only, and optional
    scalars: tuple[DeclaredSlot, ...] = ()  # aclnn only
    attributes: dict[str, Any]
    # Kernel: by flat output, the flat input that it overwrites. e2e and aclnn: the inputs that are outputs.
    written: tuple[int | None, ...] = ()
    in_place: tuple[int, ...] = ()  # aclnn: the outputs that are inputs too
    closeness: tuple[tuple[float, float] | None, ...] = ()  # (rtol, ptol) by flat output, or one for all
    atols: tuple[float | None, ...] = ()  # likewise
    golden_api: str = ""
    products: tuple[str, ...] = ()
    context: dict[str, Any]  # the columns that a plugin gets as keywords
    warnings: tuple[str, ...] = ()
