"""Batch invariance: cases that each hold one row of a batch, and must give that row's bits."""

from collections.abc import Mapping
from dataclasses import fields, replace

import msgspec

from pipeline.core.errors import GoldenError, unknown
from pipeline.core.records import SameBits
from pipeline.core.tensors import Slot, Tensor, flatten
from pipeline.sources.case import Case, Drawer, swapped

_ROWS = 8  # one row's bits may agree by chance


def rows_alone(batch: Case, parameter: str | None) -> list[Case]:
    """`parameter` counts the rows. By default it is the first that equals the first input's first axis."""
    counts = {
        each.name: value for each in fields(batch.operator) if type(value := getattr(batch.operator, each.name)) is int
    }
    if parameter is None:
        first = next((wanted.shape[0] for wanted in batch.wanted().values() if wanted.shape), None)
        parameter = next((name for name, count in counts.items() if count == first), "")
        if not parameter:
            raise GoldenError("name the parameter that counts the rows: none equals the first input's first axis")
    if parameter not in counts:
        raise GoldenError(unknown("whole-number parameter", parameter, counts))
    rows, operator = counts[parameter], replace(batch.operator, **{parameter: 1})
    alone = replace(batch, operator=operator, base=batch, fills={}, stress_kinds=(), explored={})
    whole = batch.wanted()
    axes = [_batch_axis(name, whole[name].shape, each.shape, rows) for name, each in alone.wanted().items()]
    if rows < 2:
        return []
    if all(axis is None for axis in axes):
        raise GoldenError(f"{parameter} is no axis of any input")
    chosen = sorted({(rows - 1) * number // (_ROWS - 1) for number in range(_ROWS)})
    return [
        replace(alone, id=f"{batch.id}.row={row}", same_bits_as=SameBits(case=batch.id, row=row, rows=rows))
        for row in chosen
    ]


def row_inputs(case: Case, draw: Drawer) -> dict[str, Slot]:
    """The batch's own inputs, cut down to the row."""
    assert case.base and case.same_bits_as
    batch, row, rows = case.base, case.same_bits_as.row, case.same_bits_as.rows
    whole: Mapping[str, Tensor] = flatten(batch.arranged(batch.drawn(draw), draw))
    own = case.arranged(case.drawn(draw), draw)
    fixed = {name for name, slot in flatten(case.operator.inputs()).items() if isinstance(slot, Tensor)}
    taken = {}
    for name, tensor in flatten(own).items():
        seen = tensor.view.shape if tensor.view else tensor.shape
        bits = whole[name].bits()
        if name in fixed and whole[name].size != rows * tensor.size:  # such as offsets, which are not one for each row
            continue
        if (axis := _batch_axis(name, bits.shape[: len(seen)], seen, rows)) is None:
            taken[name] = whole[name]
        else:
            part = bits.take(range(row * seen[axis], (row + 1) * seen[axis]), axis)
            taken[name] = msgspec.structs.replace(Tensor.from_bits(part, tensor.dtype), format=tensor.format)
    return swapped(own, taken)


def _batch_axis(name: str, whole: tuple[int, ...], one: tuple[int, ...], rows: int) -> int | None:
    axes = [axis for axis, (all_rows, one_row) in enumerate(zip(whole, one, strict=False)) if all_rows != one_row]
    if len(whole) != len(one) or len(axes) > 1 or any(whole[axis] != rows * one[axis] for axis in axes):
        raise GoldenError(f"input {name} has no part for each row: it is {list(whole)}, and {list(one)} for one row")
    return axes[0] if axes else None
