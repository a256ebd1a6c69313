"""What `compare` returns. Every report is a view of this, and the JSON report is this."""

import math
from collections import Counter
from enum import Enum
from typing import Literal

from msgspec import Struct

from pipeline.core.params import Params
from pipeline.core.records import Provenance


class Result(Struct, frozen=True, kw_only=True):
    pass


class Status(str, Enum):
    FAIL = "fail"
    ERROR = "error"
    STALE = "stale"
    MISSING = "missing"
    INCONCLUSIVE = "inconclusive"
    SKIPPED = "skipped"
    PASS = "pass"

    @property
    def harmless(self) -> bool:
        return self in (Status.PASS, Status.SKIPPED)


Number = int | float | str  # text for what strict JSON lacks: complex numbers, nan and inf


class Mismatch(Result, frozen=True, kw_only=True):
    index: tuple[int, ...]
    expected: Number
    actual: Number
    error: Number
    limit: Number
    note: str = ""  # for top-k: which rule the entry breaks


class Finding(Result, frozen=True, kw_only=True):
    """What kind of bug a failure looks like, with the evidence."""

    kind: Literal[
        "region",
        "scaled",
        "conjugated",
        "transposed",
        "shifted",
        "reversed",
        "overwritten",
        "one_term",
        "precision",
        "nonfinite",
        "topk",
    ]
    message: str


class ErrorMap(Result, frozen=True, kw_only=True):
    """Error over limit, with the output as a matrix (last axis across). A cell is the maximum of what it covers."""

    row_axes: tuple[str, ...]  # the leading axes, flattened; none for a vector
    column_axis: str
    rows: int  # of the matrix, in elements
    columns: int
    row_step: int  # elements per cell
    column_step: int
    row_edges: tuple[int, ...] = ()  # the rows at which a new group or batch begins
    column_edges: tuple[int, ...] = ()
    cells: list[list[float]]  # at most 48 x 64, always finite: an unexpected NaN or infinity counts as 2^20, the cap


class Histogram(Result, frozen=True, kw_only=True):
    """Elements by error over limit. Bin i holds ratios up to `edges[i]`; one more bin holds the rest. 1 is an edge."""

    edges: tuple[float, ...]
    counts: tuple[int, ...]
    sampled: bool = False  # the counts are scaled up from a sample; those above the limit still add up to `mismatches`


class OutputResult(Result, frozen=True, kw_only=True):
    """Error statistics cover the pairs in which both values are finite. They are None where they mean nothing."""

    passed: bool
    judged: bool = True  # if not, `reason` says why
    reason: str = ""
    standard: str  # the name
    limits: dict[str, float] = {}  # its numbers
    origin: str = ""  # under `auto`: how the limit arose
    fallback: str = ""  # and why the reference could not be traced
    dtype: str
    shape: tuple[int, ...]
    axes: tuple[str, ...] = ()
    elements: int
    mismatches: int = 0
    nonfinite_mismatches: int = 0
    unwritten: int = 0  # elements that are due, and that the kernel left alone
    unjudged: int = 0  # elements that may hold anything
    expected_nan: int = 0  # elements whose golden is NaN
    max_abs_error: float | int | None = None
    mean_abs_error: float | None = None
    max_rel_error: float | None = None  # over expected values other than 0
    mean_rel_error: float | None = None
    rmse: float | None = None
    max_ulp_error: float | None = None
    cosine: float | None = None
    worst_index: tuple[int, ...] | None = None
    tolerance_used: float | None = None  # above 1 on a failure; may be inf, which JSON gives as null
    passing_tolerance: float | None = None  # on a failure: the smallest t at which rtol = atol = t would pass
    vendor_passes: bool | None = None  # on a failure under `auto`
    first_mismatches: list[Mismatch] = []
    worst_mismatches: list[Mismatch] = []
    diagnosis: list[Finding] = []
    error_map: ErrorMap | None = None
    histogram: Histogram | None = None


class CaseResult(Result, frozen=True, kw_only=True):
    """One case on one chip."""

    id: str
    op: str
    status: Status
    reason: str = ""
    backend: str
    chip: str
    outputs: dict[str, OutputResult] = {}  # of the first wrong launch, else of the first
    description: str = ""
    tags: tuple[str, ...] = ()
    stress: str = ""  # the kind of stress that made this case from another
    params: Params
    file: str = ""  # the outputs file that held it
    kernel: str = ""
    device: str = ""
    kernel_ms: float | None = None  # the median
    launches: int = 0
    repeats_identical: bool | None = None  # None after a single launch
    log: str = ""
    device_log: str = ""
    rerun: str = ""  # a shell command, for what did not pass
    known_failure: str | None = None  # the reason given for excusing this `fail` or `error`

    @property
    def blocking(self) -> bool:
        return not self.status.harmless and self.known_failure is None


class FileInfo(Result, frozen=True, kw_only=True):
    path: str
    provenance: Provenance
    shard: tuple[int, int] | None = None


class Change(Result, frozen=True, kw_only=True):
    """A difference from the previous report."""

    kind: Literal["newly_failing", "newly_fixed", "larger_error", "slower"]
    id: str
    backend: str
    chip: str
    message: str


class Comparison(Result, frozen=True, kw_only=True):
    cases: list[CaseResult]
    golden: FileInfo | None = None  # None if the job could not be done; `problems` then says why
    files: list[FileInfo] = []
    skipped_everywhere: list[str] = []
    problems: list[str] = []  # what fails the run apart from any one case: a missing chip or shard, a wrong label
    notes: list[str] = []  # what a reader must know: no NPU ran, the command line overrode tolerances
    changes: list[Change] = []

    @property
    def passed(self) -> bool:
        return not self.problems and not any(case.blocking for case in self.cases)

    @property
    def verdict(self) -> str:
        return "pass" if self.passed else "fail"

    @property
    def summary(self) -> dict[str, int]:
        counts = Counter(case.status for case in self.cases)
        return {status.value: counts[status] for status in Status if counts[status]}


def as_number(value: complex) -> Number:
    if isinstance(value, complex):
        return f"{value:.9g}"
    return value + 0 if isinstance(value, int) else value if math.isfinite(value) else str(value)


def target_of(source: CaseResult | Change | Provenance) -> str:
    """The chip, or the backend where that is not Ascend."""
    if source.backend == "ascend" or source.chip == source.backend:
        return source.chip or source.backend
    return f"{source.backend} {source.chip}".strip()
