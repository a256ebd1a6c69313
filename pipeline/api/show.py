"""`golden show`."""

from pathlib import Path

import numpy as np

from pipeline.core.dtypes import decode
from pipeline.core.results import as_number
from pipeline.core.selection import EVERYTHING, Selection
from pipeline.core.tensors import Tensor
from pipeline.report.listing import Glimpse, Listing
from pipeline.store import Reader, kind_of
from pipeline.store.cases import named, selected

_BLOCK, _FIRST = 1 << 17, 4


def show(file: str | Path, case: str | None = None, *, select: Selection = EVERYTHING) -> Listing:
    """What a golden or outputs file holds. Tensors are read, and checked, only for a `case`."""
    kind = kind_of(file)
    with Reader(file, kind) as reader:
        cases = list(selected(reader.cases, select).values()) if case is None else [named(reader, case)]
        glimpses = None if case is None else {name: _glimpse(tensor) for name, tensor in cases[0].tensors().items()}
        return Listing(path=reader.path, kind=kind.name, header=reader.header, cases=cases, glimpses=glimpses)


def _glimpse(tensor: Tensor) -> Glimpse:
    extremes, nonfinite = [], 0
    for bits in tensor.stream(0, tensor.size, _BLOCK):
        values = decode(bits, tensor.dtype)
        values = np.abs(values) if tensor.dtype.kind == "complex" else values
        finite = values if (mask := np.isfinite(values)).all() else values[mask]
        nonfinite += values.size - finite.size
        extremes += [finite.min().item(), finite.max().item()] if finite.size else []
    tensor.data.verify()
    first = decode(tensor.read(0, min(_FIRST, tensor.size)), tensor.dtype).tolist()
    low, high = min(extremes, default=None), max(extremes, default=None)
    return Glimpse(first=tuple(map(as_number, first)), low=low, high=high, nonfinite=nonfinite)
