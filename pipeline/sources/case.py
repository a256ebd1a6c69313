"""A validated case, ready for `gen`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from pipeline.core.errors import GoldenError
from pipeline.core.judges import Output
from pipeline.core.params import Params
from pipeline.core.records import Overflow, Owner, Precision, SameBits, Subnormals
from pipeline.core.tensors import InMemory, Slot, Tensor, flatten
from pipeline.core.tolerance import Tolerance
from pipeline.numerics.arithmetic import Arithmetic
from pipeline.ops.inputs import Fill, Input
from pipeline.ops.operator import Operator
from pipeline.sources.ranges import Span

# Fills one input from a seed, a case's id and the input's name.
Drawer = Callable[[int, str, str, Input], Tensor]


class DoesNotApply(Exception):
    """A case that we derived cannot be made, or would prove nothing. It is left out, with this reason."""


class Made(NamedTuple):
    """A case's tensors."""

    inputs: dict[str, Slot]
    outputs: dict[str, Output]
    earlier_inputs: Mapping[str, Slot] = {}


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
    precision: Precision | None = None  # None leaves it to the operator
    deterministic: bool = False
    expect_error: str | None = None
    compare_hook: bool = False
    # The user's files behind `operator`, its own first. With any, the golden is computed in a worker process, which
    # may crash or hang, and where what the code reads is watched.
    plugin_files: tuple[Path, ...] = ()
    error: str | None = None  # known before any work: the case is stored as an `error`
    warnings: tuple[str, ...] = ()  # for the user, each starting with a file and a line

    # Cases made from cases.
    stress_kinds: tuple[str, ...] | None = None  # those to derive from this one; None leaves it to `--stress`
    explored: Mapping[str, Span] = field(default_factory=dict)  # by parameter, the range that it was drawn from
    base: "Case | None" = None  # the one whose inputs `stress` varies, or whose row `same_bits_as` takes
    stress: str = ""
    same_bits_as: SameBits | None = None
    left_out: str = ""  # known before any work

    @property
    def optional(self) -> bool:
        """We made it up, so if it is weak or its reference refuses it, that is not the user's mistake."""
        return bool(self.base or self.explored)

    @property
    def arithmetic(self) -> Arithmetic:
        precision = self.precision or self.operator.declared("precision")
        return Arithmetic(precision, self.accumulator, flush=self.subnormals == "flush")

    @cached_property
    def cost(self) -> float:
        return 0.0 if self.error or self.left_out else self.operator.cost()

    @cached_property
    def nbytes(self) -> int:
        """About how much the case takes in the file."""
        return 0 if self.error or self.left_out else self.operator.input_bytes() + self.operator.golden_bytes()

    def filled(self, name: str, wanted: Input) -> Input:
        """The input of this flat name, with the suite's fill for it or for its list."""
        fill = self.fills.get(name) or self.fills.get(name.partition("/")[0])
        return replace(wanted, fill=fill) if fill else wanted

    def wanted(self) -> dict[str, Input]:
        """By flat name, the inputs that are not fixed by the parameters."""
        slots: dict[str, Input | Tensor] = flatten(self.operator.inputs())
        return {name: self.filled(name, slot) for name, slot in slots.items() if isinstance(slot, Input)}

    def drawn(self, draw: Drawer) -> dict[str, Tensor]:
        return {name: draw(self.seed, self.id, name, wanted) for name, wanted in self.wanted().items()}

    def arranged(self, drawn: Mapping[str, Tensor], draw: Drawer) -> dict[str, Slot]:
        """What the kernel gets."""
        inputs = self.operator.arrange(swapped(self.operator.inputs(), drawn), partial(draw, self.seed, self.id))
        formats = {name: wanted.format for name, wanted in self.wanted().items() if wanted.format != "ND"}
        tensors = {name: each for name, each in flatten(inputs).items() if name in formats}
        return swapped(
            inputs, {name: msgspec.structs.replace(each, format=formats[name]) for name, each in tensors.items()}
        )

    def golden(self, inputs: dict[str, Slot]) -> dict[str, Output]:
        watched = flatten(inputs) if self.plugin_files else {}
        digests = {name: tensor.data.digest for name, tensor in watched.items()}
        outputs = self.operator.expected(dict(inputs), self.arithmetic)
        for name, tensor in watched.items():
            if InMemory(tensor.data.whole()).digest != digests[name]:
                raise GoldenError(f"the golden changed its input {name!r}; it must work on a copy")
        if not outputs:
            raise GoldenError("the golden has no outputs, so there is nothing to judge")
        return outputs


def swapped(slots: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> dict[str, Slot]:
    """The slots, with these tensors in the places that their flat names give."""
    return {
        name: [tensors.get(f"{name}/{i}", member) for i, member in enumerate(slot)]
        if isinstance(slot, list)
        else tensors.get(name, slot)
        for name, slot in slots.items()
    }
