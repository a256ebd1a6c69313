"""One case as arrays, for a notebook."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.core.dtypes import Array
from pipeline.core.errors import GoldenError
from pipeline.core.tensors import Slot, Tensor
from pipeline.store import GOLDEN, OUTPUTS, Reader
from pipeline.store.cases import named


@dataclass(frozen=True, kw_only=True)
class Loaded:
    id: str
    op: str
    params: dict[str, Any]
    inputs: dict[str, Any]  # an array, None if absent, or a list of those
    expected: dict[str, Array]  # as stored: no narrower than float32
    actual: dict[str, Array] = field(default_factory=dict)
    repeats: list[dict[str, Array]] = field(default_factory=list)  # each further, bitwise-different result
    reason: str = ""  # why `expected` or `actual` is empty


def load(golden: str | Path, outputs: str | Path | None = None, *, case: str) -> Loaded:
    """A case's tensors, verified, under their NumPy or ml_dtypes types. complex32 widens, exactly, to complex64."""
    results: list[dict[str, Array]] = []
    with Reader(golden, GOLDEN) as goldens:
        stored = named(goldens, case)
        reason = stored.error or ""
        if outputs is not None:
            with Reader(outputs, OUTPUTS) as file:
                outcome = named(file, case)
                if outcome.inputs_digest != stored.inputs_digest():
                    raise GoldenError(f"{case} in {outputs} is stale: it came from other inputs than those in {golden}")
                results, reason = list(map(_arrays, outcome.results)), reason or outcome.reason
        return Loaded(
            id=stored.id,
            op=stored.op,
            params=dict(stored.params),
            inputs=_arrays(stored.inputs),
            expected=_arrays({name: output.expected for name, output in stored.outputs.items() if output.expected}),
            actual=results[0] if results else {},
            repeats=results[1:],
            reason=reason,
        )


def _arrays(slots: Mapping[str, Slot]) -> dict[str, Any]:
    return {name: _array(slot) for name, slot in slots.items()}


def _array(slot: Slot) -> Any:
    if isinstance(slot, Tensor):
        return slot.values() if slot.dtype.paired else slot.typed()
    return slot and list(map(_array, slot))
