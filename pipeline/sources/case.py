"""A validated case, ready for `gen`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pipeline.core.params import Params
from pipeline.core.records import Overflow, Owner, Subnormals
from pipeline.core.tolerance import Tolerance
from pipeline.ops.inputs import Fill, Input
from pipeline.ops.operator import Operator


@dataclass(frozen=True, kw_only=True)
class Case:
    """Fields that `GoldenCase` has too mean the same there."""

    id: str
    op: str
    operator: Operator
    origin: str  # file and line
    owner: Owner = "user"
    seed: int = 0
    fills: Mapping[str, Fill] = field(default_factory=dict)  # by input name, in place of the operator's own
    tolerance: Tolerance | None = None  # for every output; None keeps the operator's
    output_tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    call: Params = field(default_factory=Params)
    cells: Mapping[str, str] = field(default_factory=dict)
    description: str = ""
    tags: tuple[str, ...] = ()
    products: tuple[str, ...] = ()
    allow_trivial: bool = False
    overflow: Overflow = "inf"
    subnormals: Subnormals = "keep"
    accumulator: str = "float32"
    compare_hook: bool = False
    # The user's files behind `operator`, its own first. With any, the golden is computed in a worker process, which
    # may crash or hang, and where what the code reads is watched.
    plugin_files: tuple[Path, ...] = ()
    error: str | None = None  # known before any work: the case is stored as an `error`

    @cached_property
    def cost(self) -> float:
        return 0.0 if self.error else self.operator.cost()

    @cached_property
    def nbytes(self) -> int:
        """About how much the case takes in the file."""
        return 0 if self.error else self.operator.input_bytes() + self.operator.golden_bytes()

    def filled(self, name: str, wanted: Input) -> Input:
        """The input of this flat name, with the suite's fill for it or for its list."""
        fill = self.fills.get(name) or self.fills.get(name.partition("/")[0])
        return replace(wanted, fill=fill) if fill else wanted
