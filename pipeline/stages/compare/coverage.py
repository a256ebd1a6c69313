"""What a suite never tries, operator by operator."""

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct

from pipeline.core.dtypes import DType
from pipeline.core.records import GoldenCase
from pipeline.core.stress import USUAL
from pipeline.core.tensors import flatten

_BLOCK_BYTES, _CUBE = 32, 16  # what a vector unit moves at once, and a matrix unit's tile
_BUFFER_BYTES, _CORES = 256 << 10, 64  # past these, a kernel has to cut a row into tiles, or give a core several rows
HUGE = "a tensor of 2^31 elements"
SHAPE_CLASSES = (
    ONE_ROW := "a single row",
    RAGGED := "a row that ends inside a 32-byte block",
    ALIGNED := "a row of whole 32-byte blocks",
    SHORT := "a row shorter than 32 bytes",
    LONG := "a row of over 256 KiB",
    ODD_ROWS := "a row count that is no multiple of 16",
    MANY_ROWS := "over 64 rows",
)


class Gaps(Struct, frozen=True, kw_only=True):
    shapes: tuple[str, ...] = ()
    stress: tuple[str, ...] = ()
    huge: bool = False  # no tensor reaches 2^31 elements, so an offset held in 32 bits would go unnoticed


def covered(case: GoldenCase) -> set[str]:
    """Its kind of stress, and the classes of its largest input and its largest output."""
    inputs = [((each.view or each).shape, each.dtype) for each in flatten(case.inputs).values()]
    outputs = [(each.shape, each.dtype) for each in case.outputs.values()]
    largest = (max(side, key=lambda pair: math.prod(pair[0])) for side in (inputs, outputs) if side)
    return {case.stress, *(name for shape, dtype in largest if all(shape) for name in _classes(shape, dtype))}


def _classes(shape: tuple[int, ...], dtype: DType) -> list[str]:
    rows, row_bytes = math.prod(shape[:-1]), math.prod(shape[-1:]) * dtype.bits / 8
    vector = len(shape) < 2  # it has no rows to vary
    holds = {
        ONE_ROW: rows == 1,
        RAGGED: row_bytes > _BLOCK_BYTES and row_bytes % _BLOCK_BYTES,
        ALIGNED: not row_bytes % _BLOCK_BYTES,
        SHORT: row_bytes < _BLOCK_BYTES,
        LONG: row_bytes > _BUFFER_BYTES,
        ODD_ROWS: vector or (rows > _CUBE and rows % _CUBE),
        MANY_ROWS: vector or rows > _CORES,
        HUGE: math.prod(shape) >= 2**31,
    }
    return [name for name, true in holds.items() if true]


def gaps(cases: Iterable[GoldenCase], left_out: Sequence[GoldenCase] = ()) -> dict[str, Gaps]:
    """By operator. A kind of stress that was `left_out` since it does not apply is no gap."""
    found: dict[str, set[str]] = {}
    for case in cases:
        found.setdefault(case.op, set()).update(covered(case))
    for case in left_out:
        found.get(case.op, set()).add(case.stress)
    return {
        op: Gaps(
            shapes=tuple(name for name in SHAPE_CLASSES if name not in has),
            stress=tuple(kind for kind in USUAL if kind not in has),
            huge=HUGE not in has,
        )
        for op, has in found.items()
    }
