"""Batch invariance: a row gives the same bits alone as in its batch."""

import math
from collections.abc import Iterator

import numpy as np

from pipeline.core.boxes import index_of
from pipeline.core.dtypes import Array
from pipeline.core.records import GoldenCase, Outcome
from pipeline.core.results import Status
from pipeline.core.tensors import Tensor
from pipeline.stages.compare.planted import undefined
from pipeline.stages.compare.verdict import Verdict


def held_to_batch(verdict: Verdict, case: GoldenCase, alone: Outcome, batch: Outcome | None) -> Verdict:
    """For a case whose values have passed. `batch` is from the same chip, and from the golden file's inputs."""
    assert case.same_bits_as
    whole, row = case.same_bits_as.case, case.same_bits_as.row
    if batch is None or not batch.results:
        return Verdict(Status.MISSING, f"the outputs lack {whole}, whose bits this row must have", verdict.outputs)
    differences = dict(_differences(case, alone, batch))
    if not differences:
        return Verdict(Status.INCONCLUSIVE, f"no output of {whole} has a part for this row", verdict.outputs)
    if wrong := [f"{name}: {text}" for name, text in differences.items() if text]:
        reason = f"row {row} of {whole} gives other bits alone than in its batch; {'; '.join(wrong)}"
        return Verdict(Status.FAIL, reason, verdict.outputs)
    return verdict


def _differences(case: GoldenCase, alone: Outcome, batch: Outcome) -> Iterator[tuple[str, str]]:
    assert case.same_bits_as
    for name, output in case.outputs.items():
        wholes = [result[name] for result in batch.results if name in result]
        parts = [_part(whole, output.shape, case.same_bits_as.row) for whole in wholes if whole.dtype is output.dtype]
        if not output.expected or not output.expected.size or not parts or any(part is None for part in parts):
            continue
        size, free = output.expected.size, undefined(output)
        first, *others = (
            np.ascontiguousarray(bits).reshape(size, -1).view(np.uint8)
            for bits in (*(result[name].bits() for result in alone.results), *parts)
        )
        differs = np.any([(other != first).any(axis=1) for other in others], axis=0)
        at = np.flatnonzero(differs & ~free(0, size) if free else differs)
        where = list(index_of(int(at[0]), output.shape)) if at.size else None
        yield name, f"{at.size:,} of {size:,} elements differ, from {where} on" if at.size else ""


def _part(whole: Tensor, shape: tuple[int, ...], row: int) -> Array | None:
    """Along the one axis on which the shapes differ."""
    axes = [axis for axis, (long, short) in enumerate(zip(whole.shape, shape, strict=False)) if long != short]
    if len(shape) != len(whole.shape) or len(axes) != 1 or (row + 1) * shape[axes[0]] > whole.shape[axes[0]]:
        return None
    whole.data.verify()
    run, stride = math.prod(shape[axes[0] :]), math.prod(whole.shape[axes[0] :])
    return np.concatenate([whole.read(start, start + run) for start in range(row * run, whole.size, stride)])
