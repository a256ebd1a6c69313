"""What every judge's result starts from."""

import math
from typing import Any

from pipeline.core.judges import Output
from pipeline.core.results import OutputResult


def blank_result(output: Output, standard: str, **fields: Any) -> OutputResult:
    return OutputResult(
        standard=standard,
        dtype=output.dtype.name,
        shape=output.shape,
        axes=output.axes,
        elements=math.prod(output.shape),
        **fields,
    )


def axis_names(output: Output) -> tuple[str, ...]:
    return output.axes or tuple(f"axis {axis}" for axis in range(len(output.shape)))
