"""What passes between the stages. These types, as JSON, are the files' manifest: changing one changes the format."""

from typing import Any, Literal, TypeVar

import msgspec
import xxhash
from msgspec import field

from pipeline.core.dtypes import DType
from pipeline.core.judges import Output, Record
from pipeline.core.params import Params
from pipeline.core.tensors import Data, Slot, Tensor, flatten

Overflow = Literal["inf", "saturate"]
Subnormals = Literal["keep", "flush"]
Precision = Literal["eager", "fused", "once"]
ACCUMULATORS = ("float32", "hf32", "float16", "bfloat16")
# Whose operator a case is: our library's, a user's, the API that `call` names, or one whose kernel only a user has.
Owner = Literal["library", "user", "api", "none"]

UNWRITTEN_BYTE = 0xA5  # fills integer output buffers before a launch; float ones start as NaN


class SameBits(Record, frozen=True, kw_only=True):
    """This case is row `row` of the `rows` of another, alone."""

    case: str
    row: int
    rows: int


class GoldenCase(Record, frozen=True, kw_only=True):
    id: str
    op: str
    params: Params
    owner: Owner = "user"
    # What else decides how the kernel is called, beyond its own parameters: the API's name, the tensors' formats.
    call: Params = field(default_factory=Params)
    inputs: dict[str, Slot] = {}
    earlier_inputs: dict[str, Slot] = {}  # launched once before `inputs`, in the same process, and not judged
    outputs: dict[str, Output] = {}
    may_change: tuple[str, ...] = ()  # inputs (flat names) that the kernel may use as scratch space
    error: str | None = None  # why there is no golden
    description: str = ""
    tags: tuple[str, ...] = ()
    products: tuple[str, ...] = ()  # none: wherever the operator supports the case
    seed: int = 0
    allow_trivial: bool = False
    overflow: Overflow = "inf"
    subnormals: Subnormals = "keep"
    accumulator: str = "float32"  # what the bounds assume
    precision: Precision | None = None  # likewise, if the case or its operator states it
    deterministic: bool = False  # every launch must give the same bits
    expect_error: str | None = None  # the kernel must refuse the inputs, with a message that matches this pattern
    stress: str = ""  # the kind of stress that made this case from another
    left_out: str = ""  # why a case made from another does not apply. It then has no tensors, and lies in the plan.
    same_bits_as: SameBits | None = None
    compare_hook: bool = False  # a plugin has its own comparison for this case
    cells: dict[str, str] = {}  # the case as it was written, for that hook
    test: str = ""  # the pytest node that made it, which is also how to run it again
    cost: float = 0.0  # relative work, for balancing shards
    recipe: str = ""  # digest of all that made this case, for reuse
    reads: tuple[tuple[str, str], ...] = ()  # what its user's code asked of the machine, by kind and name, for reuse
    stale: str = ""  # why this golden, which a filtered run kept, may not be today's reference's

    def tensors(self) -> dict[str, Tensor]:
        """Every tensor, by its path under the case's group."""
        found = {f"inputs/{name}": tensor for name, tensor in flatten(self.inputs).items()}
        found |= {f"earlier/{name}": tensor for name, tensor in flatten(self.earlier_inputs).items()}
        for name, output in self.outputs.items():
            found |= output.tensors(name)
        return found

    def inputs_digest(self) -> str:
        """Identifies what a kernel is given. Tolerances, tags and products are no part of it."""
        inputs = [*self.inputs.items(), *self.earlier_inputs.items()]
        return xxhash.xxh3_128_hexdigest(_CANONICAL.encode([self.op, self.params, self.call, inputs]))


class Outcome(Record, frozen=True, kw_only=True):
    """What came of running one case. `exec` records; it does not judge values."""

    id: str
    op: str
    inputs_digest: str
    status: Literal["ran", "error", "skipped"]
    reason: str = ""
    # Of an error. refused: the kernel raised or returned a status at its first launch, and the device stayed healthy.
    # fault: it crashed, hung or left the device unhealthy. not_run: no device was left for the case.
    cause: Literal["", "refused", "fault", "not_run"] = ""
    kernel: str = ""  # which code ran
    device: str = ""
    results: list[dict[str, Tensor]] = []  # the first launch's outputs, then each further bitwise-different result
    launches: int = 0  # warm-up included
    violations: tuple[str, ...] = ()  # a changed input, a write out of bounds: each fails the case
    times_ms: tuple[float, ...] = ()
    log: str = ""
    device_log: str = ""
    unwritten: dict[str, Tensor] = {}  # by output, where it has any: a mask of the elements that no launch wrote
    after: str = ""  # the case that this process launched just before
    loaded: dict[str, str] = {}  # by path: the digest of each file of the user's that was loaded at call time
    stale: str = ""  # why this result, which a filtered run kept, may not be today's kernel's

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"repeats/{number}/{name}" if number else f"actual/{name}": tensor
            for number, result in enumerate(self.results)
            for name, tensor in result.items()
        } | {f"unwritten/{name}": mask for name, mask in self.unwritten.items()}


class Provenance(Record, frozen=True, kw_only=True):
    """Where a file came from. The fields from `backend` to `ignore_limits` are for outputs files."""

    created: str
    host: str
    versions: dict[str, str]  # libraries, and settings that change their behaviour
    sources: tuple[str, ...] = ()  # the suites, or the golden file
    backend: str = ""  # ascend, cpu or cuda
    chip: str = ""  # a2, a3 or 950; the backend's name off Ascend
    device: str = ""
    labels: dict[str, str] = {}
    kernels: str = ""  # the --kernels file, as given
    imported: bool = False  # a harness made the results, so `exec` cannot make them again
    ignore_limits: bool = False
    plugins: tuple[str, ...] = ()  # the --plugin paths, as given
    code_digest: str = ""  # of what decides the results, for --resume and `merge`


class Plan(Record, frozen=True, kw_only=True):
    """The cases that a file holds, in order."""

    cases: tuple[str, ...]
    shard: tuple[int, int] | None = None  # number (from 1) and count
    whole: str = ""  # for a shard: digest of the ids of all shards together
    left_out: tuple[GoldenCase, ...] = ()  # each with its reason, and the recipe that spares asking again


class Header(Record, frozen=True, kw_only=True):
    provenance: Provenance
    plan: Plan


CaseRecord = TypeVar("CaseRecord", GoldenCase, Outcome)


def to_plain(value: Any) -> Any:
    """The JSON form of the types that msgspec does not know. Bytes are named by their digest."""
    match value:
        case Data():
            return value.digest
        case DType():
            return value.name
        case Params():
            return value.to_json()
    raise NotImplementedError(f"cannot store a {type(value).__name__}")


_CANONICAL = msgspec.json.Encoder(enc_hook=to_plain, order="deterministic")
