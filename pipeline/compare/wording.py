"""Small pieces of results and messages that all judges share."""

import math
from collections.abc import Sequence
from typing import Any

from pipeline.records import Output
from pipeline.results import Number, OutputResult


def blank_result(output: Output, standard: str, **fields: Any) -> OutputResult:
    return OutputResult(
        standard=standard,
        dtype=output.dtype.name,
        shape=output.shape,
        axes=output.axes,
        elements=math.prod(output.shape),
        **fields,
    )


def index_of(position: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    index = []
    for length in reversed(shape):
        position, within = divmod(position, length)
        index.append(within)
    return tuple(reversed(index))


def axis_names(output: Output) -> tuple[str, ...]:
    return output.axes or tuple(f"axis {axis}" for axis in range(len(output.shape)))


def number(value: complex) -> Number:
    if isinstance(value, complex):
        return f"{value:.9g}"
    return value + 0 if isinstance(value, int) else value if math.isfinite(value) else str(value)


def listed(items: Sequence[object], *, most: int = 4, total: int | None = None) -> str:
    more = (len(items) if total is None else total) - min(most, len(items))
    return ", ".join(map(str, items[:most])) + (f" and {more:,} more" if more else "")
