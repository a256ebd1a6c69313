"""What all ways of judging one output have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pipeline.core.judges import Output
from pipeline.core.records import GoldenCase
from pipeline.core.results import OutputResult
from pipeline.core.tensors import Tensor
from pipeline.stages.compare.constant import Constant
from pipeline.stages.compare.planted import Values
from pipeline.stages.compare.rules import AS_STATED, Rules

Outputs = Mapping[str, Tensor]


@dataclass(frozen=True)
class Launch:
    """What a kernel gave for a case, and the rules to hold it to."""

    case: GoldenCase
    actual: Outputs
    rules: Rules = AS_STATED
    baseline: Outputs = field(default_factory=dict)
    # Where more than one answer is right, once `case` expects the one nearest to `actual`:
    baseline_case: GoldenCase | None = None
    unjudged: Mapping[str, int] = field(default_factory=dict)  # elements that were set to 0 on both sides

    def misfit(self, name: str) -> str:
        """What keeps an output's values from being compared at all."""
        output, tensor = self.case.outputs[name], self.actual.get(name)
        if tensor is None:
            return "the kernel gave no such output"
        sides = ("shape", list(tensor.shape), list(output.shape)), ("dtype", tensor.dtype, output.dtype)
        return "; ".join(f"{what} is {given}, expected {wanted}" for what, given, wanted in sides if given != wanted)


class OutputJudge(ABC):
    decisive = False  # `result` or `constant` has found that no constant would pass, 0 included

    def __init__(self, launch: Launch, name: str) -> None:
        self.launch, self.name, self.output = launch, name, launch.case.outputs[name]

    def misfit(self) -> str:
        return self.launch.misfit(self.name)

    @abstractmethod
    def result(self) -> OutputResult: ...

    @abstractmethod
    def passes(self) -> bool:
        """Only the verdict, as cheaply as can be. For data that has been verified."""

    @abstractmethod
    def faults(self) -> Iterator[tuple[str, Values]]:
        """Mistakes that any kernel can make here, by name."""

    def blind(self) -> Values | None:
        """What a kernel gives that never looks at a score, if this output is chosen by scores."""
        return None

    def constant(self) -> Constant | None:
        """The one value that comes nearest to passing for all elements, if any might."""
        return None


class NoJudge(OutputJudge):
    """For an output that is only named in the report."""

    def __init__(self, launch: Launch, name: str, why: str) -> None:
        super().__init__(launch, name)
        self._why = why

    def misfit(self) -> str:
        return ""

    def result(self) -> OutputResult:
        size = math.prod(self.output.shape)
        return blank_result(self.output, "none", passed=True, judged=False, reason=self._why, unjudged=size)

    def passes(self) -> bool:
        return True

    def faults(self) -> Iterator[tuple[str, Values]]:
        return iter(())


def blank_result(output: Output, standard: str, **fields: Any) -> OutputResult:
    size = math.prod(output.shape)
    return OutputResult(
        standard=standard, dtype=output.dtype.name, shape=output.shape, axes=output.axes, elements=size, **fields
    )


def axis_names(output: Output) -> tuple[str, ...]:
    return output.axes or tuple(f"axis {axis}" for axis in range(len(output.shape)))
