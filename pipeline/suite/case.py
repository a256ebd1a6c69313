"""A validated case, ready for `gen`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pipeline.ops.inputs import Fill
from pipeline.ops.operator import Operator
from pipeline.params import Params
from pipeline.records import Overflow, Subnormals
from pipeline.tolerance import Tolerance


@dataclass(frozen=True, kw_only=True)
class Case:
    """Fields that `GoldenCase` has too mean the same there."""

    id: str
    op: str
    operator: Operator
    origin: str  # file and line
    seed: int = 0
    fills: Mapping[str, Fill] = field(default_factory=dict)  # by input name, in place of the operator's own
    tolerance: Tolerance | None = None  # for every output; None keeps the operator's
    output_tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    call: Params = field(default_factory=Params)
    description: str = ""
    tags: tuple[str, ...] = ()
    products: tuple[str, ...] = ()
    allow_trivial: bool = False
    overflow: Overflow = "inf"
    subnormals: Subnormals = "keep"
    accumulator: str = "float32"
    compare_hook: bool = False
    # The user's code behind `operator`, siblings included. With any, the golden is computed in a worker process that
    # may crash or hang, and is reused only while these files are unchanged.
    plugin_files: tuple[Path, ...] = ()
    error: str | None = None  # known before any work: the case is stored as an `error`

    @cached_property
    def cost(self) -> float:
        return self.operator.cost()
