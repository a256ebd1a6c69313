"""How a kernel may round."""

from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass

from pipeline.core.dtypes import FLOAT32, FLOAT64, DType, get_dtype
from pipeline.core.records import Precision


@dataclass(frozen=True)
class Arithmetic:
    """What a case and its operator state."""

    precision: Precision | None = None  # not stated: eager, but fused where an output is quantised
    accumulator: str = "float32"
    roundings: float | None = None  # in place of a precision: so many roundoffs of a 16-bit output, in all
    flush: bool = False  # subnormal intermediates may become zero


# What the case being generated states. An operator's `golden` is given only the accumulator, and finds the rest here.
STATED = ContextVar("arithmetic", default=Arithmetic())  # noqa: B039


@dataclass(frozen=True)
class Formats:
    """What that comes to for one case's dtypes."""

    precision: Precision
    work: DType  # every operation rounds to this
    narrow: DType | None  # the case's 16-bit type, which `precision` says where to round to
    accumulator: DType
    hf32: bool
    flush: bool

    @classmethod
    def of(cls, arithmetic: Arithmetic, dtypes: Iterable[DType], *, quantised: bool = False) -> "Formats":
        floats = {dtype.real for dtype in dtypes if dtype.inexact}
        work = FLOAT64 if floats == {FLOAT64} else FLOAT32
        narrow = max((dtype for dtype in floats if dtype.bits == 16), key=lambda dtype: dtype.roundoff, default=None)
        usual: Precision = "once" if arithmetic.roundings is not None else "fused" if quantised and narrow else "eager"
        accumulator = work if arithmetic.accumulator in ("float32", "hf32") else get_dtype(arithmetic.accumulator)
        hf32 = arithmetic.accumulator == "hf32"
        return cls(arithmetic.precision or usual, work, narrow, accumulator, hf32, arithmetic.flush)
