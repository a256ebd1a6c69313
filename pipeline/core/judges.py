"""An expected output, and how to judge it. Like `records`, these types are part of the file format."""

import msgspec
from msgspec import Struct

from pipeline.core.answers import Answers
from pipeline.core.dtypes import DType
from pipeline.core.tensors import Tensor
from pipeline.core.tolerance import Tolerance

SIGMAS = 7  # a traced bound is this many standard deviations


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class Bound(Record, frozen=True, kw_only=True):
    """The error that a right kernel may have before it rounds its output: relative * |expected| + product of factors.

    Each factor has the output's rank and broadcasts to its shape. No factors add nothing. `compare` adds the rounding.
    """

    relative: float = 0.0
    factors: tuple[Tensor, ...] = ()
    # The bound is `SIGMAS` standard deviations, so the output is also tested as a whole. If it is 0, exactness is owed.
    traced: bool = False
    draws: float = 0.0  # how many independent errors are behind the output; 0: one for each element
    roundoff: float = 0.0  # the coarsest rounding that the kernel may make on the way
    origin: str = ""  # a sentence on how the limit arose
    fallback: str = ""  # why the reference could not be traced


class Elementwise(Record, frozen=True, kw_only=True, tag="elementwise"):
    bound: Bound = Bound()
    # For top-k values: the indices output that says which key each value belongs to. Expected values and bound are
    # in the order of the expected indices.
    follows: str | None = None


class Exact(Record, frozen=True, kw_only=True, tag="exact"):
    pass


class TopK(Record, frozen=True, kw_only=True, tag="topk"):
    """Judges indices `[..., k]`. The expected ones are in order of falling score, and then -1.

    A right row holds every expected key outside the band, and fills up with any keys inside it.
    """

    scores: Tensor  # float [..., k]: of the expected keys, and then -inf
    visible: Tensor  # int32 [...]: a row may name keys 0 .. visible - 1
    band: Tensor  # uint8 [..., ceil(most visible / 8)], bit j % 8 of byte j // 8: key j is tied at the cut
    band_floor: Tensor  # float [...]: the lowest value that a key in the band may have, before output rounding


class Unjudged(Record, frozen=True, kw_only=True, tag="unjudged"):
    """An output without a golden. Reports name it, and a kernel may leave it out."""

    why: str


class Gather(Record, frozen=True, kw_only=True):
    """Indices into the input `source` along `axis`. What they pick must equal the kernel's own output `values`.

    Without `values`, it must equal what the expected indices pick.
    """

    source: str
    axis: int
    values: str | None = None


class Scoring(Record, frozen=True, kw_only=True):
    """What the standard `cann-bench` needs beside the expected values."""

    golden: Tensor | None = None  # the task's own, in the output's dtype, where the rounded `expected` is another
    native: Tensor | None = None  # the reference's result in the case's own dtypes
    threshold: float | None = None  # the task's own, for this output's dtype
    compared: bool = True
    gather: Gather | None = None


class Output(Record, frozen=True, kw_only=True):
    """One output: what the kernel must give, and how to judge it. A list `y` is the outputs `y/0`, `y/1`, ..."""

    dtype: DType
    shape: tuple[int, ...]
    judge: Elementwise | Exact | TopK | Unjudged
    or_dtype: DType | None = None  # as right as `dtype`, where a plain function leaves it open
    expected: Tensor | None = None  # left out of a file of inputs only, and if `Unjudged`
    axes: tuple[str, ...] = ()  # one name per axis, or none
    tiles: dict[str, tuple[int, ...]] = {}  # by axis name: the tile sizes along it
    edges: dict[str, tuple[int, ...]] = {}  # by axis name: where each batch or group along it ends
    overwrites: str | None = None  # the input (flat name) that holds this output afterwards
    tolerance: Tolerance = Tolerance()
    vendor: Tolerance | None = None  # the fixed tolerance of the vendor's own test
    answers: Answers | None = None  # the other right answers
    scoring: Scoring | None = None

    def tensors(self, name: str) -> dict[str, Tensor]:
        judge = self.judge
        parts: dict[str, Tensor] = {}
        if isinstance(judge, Elementwise):
            parts = {f"bound_{i}": factor for i, factor in enumerate(judge.bound.factors)}
        elif isinstance(judge, TopK):
            parts = msgspec.structs.asdict(judge)
        parts |= self.answers.tensors() if self.answers else {}
        if scoring := self.scoring:
            parts |= {part: tensor for part in ("golden", "native") if (tensor := getattr(scoring, part))}
        expected = {f"expected/{name}": self.expected} if self.expected else {}
        return expected | {f"judge/{name}/{part}": tensor for part, tensor in parts.items()}
