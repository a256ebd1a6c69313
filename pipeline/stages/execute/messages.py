"""What passes between the supervisor and a worker. No expected value is among it."""

import math
from pathlib import Path
from typing import Any, Literal

import numpy as np
from msgspec import Struct, structs

from pipeline.core.dtypes import DType
from pipeline.core.judges import Unjudged
from pipeline.core.params import Params
from pipeline.core.records import GoldenCase, Outcome, Owner
from pipeline.core.tensors import InMemory, Slot, Tensor, load_slot

Labels = dict[tuple[str, Owner], str]  # by operator and owner: which kernel runs
Environment = dict[str, str | None]  # as a worker inherited it, with None for what we set ourselves


class Setup(Struct, frozen=True, kw_only=True):
    """How to run every case."""

    backend: str
    operators: tuple[tuple[str, Owner], ...] = ()  # each must have a kernel
    kernels: Path | None = None
    plugins: tuple[Path, ...] = ()
    opp: tuple[str, ...] = ()  # custom operator packages, by absolute path on the device's host
    timeout: float = 300.0
    repeat: int = 1
    ignore_limits: bool = False
    in_process: bool = False


class Identity(Struct, frozen=True, kw_only=True):
    """What decides a device's results. One outputs file holds only results that agree on it."""

    chip: str
    versions: dict[str, str]
    source_digest: str  # of the Python files that were named
    code_digest: str  # of all that they loaded too

    def agrees_with(self, other: "Identity") -> bool:
        """Within one run. A kernels file may build its library anew in each process, and not to the same bytes."""
        return (self.chip, self.versions, self.source_digest) == (other.chip, other.versions, other.source_digest)


class OutputSpec(Struct, frozen=True):
    dtype: DType
    shape: tuple[int, ...]
    overwrites: str | None = None
    judged: bool = True  # or else the kernel may leave it out

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def blank(self) -> Tensor:
        """Its dtype and shape as a tensor, without data."""
        return Tensor(self.dtype, self.shape, InMemory(np.empty(0, np.uint8)))


class Job(Struct, frozen=True, kw_only=True):
    """One case, in memory and without its goldens."""

    id: str
    op: str
    owner: Owner
    inputs_digest: str
    params: Params
    call: Params
    products: tuple[str, ...]
    inputs: dict[str, Slot]
    outputs: dict[str, OutputSpec]
    may_change: tuple[str, ...]
    earlier_inputs: dict[str, Slot]
    deterministic: bool

    @classmethod
    def load(cls, case: GoldenCase) -> "Job":
        return cls(
            id=case.id,
            op=case.op,
            owner=case.owner,
            inputs_digest=case.inputs_digest(),
            params=case.params,
            call=case.call,
            products=case.products,
            may_change=case.may_change,
            inputs={name: load_slot(slot) for name, slot in case.inputs.items()},
            earlier_inputs={name: load_slot(slot) for name, slot in case.earlier_inputs.items()},
            deterministic=case.deterministic,
            outputs={
                name: OutputSpec(out.dtype, out.shape, out.overwrites, not isinstance(out.judge, Unjudged))
                for name, out in case.outputs.items()
            },
        )

    def bare(self) -> "Job":
        """Without its tensors."""
        return structs.replace(self, inputs={}, earlier_inputs={})

    def judged(self) -> list[str]:
        return [name for name, output in self.outputs.items() if output.judged]

    def label(self, labels: Labels) -> str:
        return labels.get((self.op, self.owner)) or str(self.call.get("api", ""))

    def outcome(self, status: Literal["ran", "error", "skipped"], **fields: Any) -> Outcome:
        return Outcome(id=self.id, op=self.op, inputs_digest=self.inputs_digest, status=status, **fields)

    def unattempted(self, why: str) -> Outcome:
        return self.outcome("error", reason=f"not run: {why}", cause="not_run")


def ends_batch(outcome: Outcome) -> bool:
    """A worker launches no more of the jobs that it was given, since the supervisor may have to replace it."""
    return bool(outcome.cause or outcome.violations)
