"""The interface of every operator, built in or not."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal

from pipeline.core.dtypes import DType, get_dtype
from pipeline.core.judges import Output
from pipeline.core.params import Params
from pipeline.core.records import Precision
from pipeline.core.tensors import Slot, Tensor, flatten
from pipeline.core.tolerance import Tolerance
from pipeline.numerics.arithmetic import STATED, Arithmetic
from pipeline.numerics.probing import setting
from pipeline.numerics.reference import Reference, run_reference
from pipeline.ops.inputs import Input, InputSlot

# Fills one more tensor from the case's seed and a name.
Draw = Callable[[str, Input], Tensor]


@dataclass(frozen=True, kw_only=True)
class Operator(ABC):
    """A subclass is a frozen, keyword-only dataclass whose fields are the parameters; an instance is one case's.

    Suites are checked against the fields' annotations: int, float, complex, bool, str, `DType`, `Literal`, tuples and
    optionals of these. `__post_init__` checks the rest, raising `FieldError`, and fills defaults that depend on others.
    """

    name: ClassVar[str]

    # An operator defines `golden`, or only `reference(self, **inputs)`, which takes arrays of `library` and returns
    # one, a tuple, or a dict by output name. It is traced in float64, which gives the golden and its bound.
    reference: ClassVar[Callable[..., Any] | None] = None
    library: ClassVar[Literal["numpy", "torch"]] = "numpy"
    roundings: ClassVar[float | None] = None  # in place of `precision`: so many roundoffs of a 16-bit output, in all
    precision: ClassVar[Precision | None] = None  # how a kernel may round, unless the case says
    any_tie_order: ClassVar[bool] = False  # exact ties may go otherwise than argmax or a stable sort documents
    # Kernels are methods: `kernel_ascend`, `kernel_cpu` or `kernel_cuda` for that backend, else `kernel`.
    vendor_api: ClassVar[str] = ""  # the function of the vendor's that `kernel_ascend` calls, with its package
    # In place of a kernel on Ascend: "aclnnRmsNorm", or "aclnnRmsNorm(gamma=weight, yOut=y)" where names differ.
    aclnn: ClassVar[str] = ""
    # A method `(self, outputs, **inputs)` on arrays, which raises AssertionError. It judges in place of the golden.
    check_outputs: ClassVar[Callable[..., None] | None] = None
    no_stress: ClassVar[tuple[str, ...]] = ()  # kinds of stress, or groups of them, that the contract rules out
    grows: ClassVar[str] = ""  # the parameter that the stress kind `huge` raises
    example: ClassVar[Mapping[str, Any]] = {}  # the parameters of a small case, for `golden ops`

    @abstractmethod
    def inputs(self) -> Mapping[str, InputSlot]:
        """The kernel's inputs, in order. Cheap: validation calls it for every case."""

    def arrange(self, inputs: dict[str, Slot], draw: Draw) -> dict[str, Slot]:
        """Turn the filled inputs into exactly what the kernel gets: padding, paging, shuffled tables."""
        return inputs

    def expected(self, inputs: dict[str, Slot], arithmetic: Arithmetic) -> dict[str, Output]:
        """What `gen` calls, with all that the case states."""
        with setting(STATED, arithmetic):
            return self.golden(inputs, arithmetic.accumulator)

    def golden(self, inputs: dict[str, Slot], accumulator: str) -> dict[str, Output]:
        """The expected outputs, in order, and how to judge them. `accumulator` is as the case states it."""
        assert self.reference is not None, "checked when the plugin was loaded"
        names, any_tie_order = self.output_names() or (), self.declared("any_tie_order")
        reference = Reference(self.reference, self.library, True, names, self.output_dtypes(), 0, any_tie_order)
        precision = STATED.get().precision or self.declared("precision")
        arithmetic = replace(
            STATED.get(), precision=precision, accumulator=accumulator, roundings=self.declared("roundings")
        )
        return run_reference(reference, inputs, arithmetic)

    def output_dtypes(self) -> Mapping[str, DType | str]:
        """For a `reference`: the outputs, in order. Left empty, float outputs take the first float input's dtype."""
        return {}

    def output_names(self) -> tuple[str, ...] | None:
        """For validating tolerances per output; None if only the golden can tell."""
        return None

    def is_no_op(self) -> bool:
        """Whether the contract itself asks for nothing to be done, so that the case is not `inconclusive`."""
        return False

    def unsupported(self, chip: str) -> str | None:
        """Why the operator's kernel must not be launched for this case on a2, a3 or 950."""
        return None

    def may_change(self) -> tuple[str, ...]:
        """The inputs that the contract lets a kernel use as scratch space."""
        return ()

    def vendor_tolerance(self) -> Tolerance | None:
        """What `--standard vendor` means for this case: the tolerance of the vendor's own test."""
        return None

    def input_bytes(self) -> int:
        tensors: dict[str, Input | Tensor] = flatten(self.inputs())
        return sum(math.prod(tensor.shape) * get_dtype(tensor.dtype).itemsize for tensor in tensors.values())

    def golden_bytes(self) -> int:
        """About how much the expected outputs and their bounds take in the file."""
        return self.input_bytes()

    def cost(self) -> float:
        """About how many arithmetic operations the golden takes, for scheduling and for balancing shards."""
        return 10.0 * (self.input_bytes() + self.golden_bytes())

    @classmethod
    def declared(cls, member: str) -> Any:
        """One of the class-level settings above. A parameter of the same name, such as `precision`, is not it."""
        return getattr(Operator if any(field.name == member for field in fields(cls)) else cls, member)

    def params(self) -> Params:
        """The parameters as files and kernels get them: dtypes by name, tuples as lists."""
        return Params({field.name: _plain(getattr(self, field.name)) for field in fields(self)})


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return value.name if isinstance(value, DType) else value
