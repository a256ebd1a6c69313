"""Are the mismatches confined to some rows, columns, groups or tiles?"""

import bisect
import math
from typing import NamedTuple

import numpy as np

from pipeline.core.boxes import index_of
from pipeline.core.dtypes import Array
from pipeline.core.notation import listed
from pipeline.core.records import UNWRITTEN_BYTE
from pipeline.core.results import Finding
from pipeline.stages.compare.diagnosis.evidence import Evidence
from pipeline.stages.compare.judge import axis_names

_FEW = 4


class _Extent(NamedTuple):
    text: str  # as an index: 15, 3:7, 1::4
    size: int
    remark: str = ""


def region(evidence: Evidence) -> Finding | None:
    tally, held = evidence.tally, _held(evidence)
    where = _few_elements(evidence) or _along_axes(evidence) or _in_memory_order(evidence)
    if where:
        message = where[0] + (f", and {'it is' if tally.mismatches == 1 else 'it is all'} {held}" if held else "")
        return Finding(kind="region", message=message + (f" ({where[1]})" if where[1] else ""))
    if held and tally.mismatches > tally.elements // 2 and tally.elements > 1:
        return Finding(kind="region", message=f"wherever {evidence.name} is wrong, it is {held}")
    return None


def _stands_out(evidence: Evidence) -> bool:
    """Whether the mismatches are a thing apart, not the upper end of errors that all elements have."""
    typical = float(np.median(evidence.survey.sample.ratio))
    return typical > 8 or typical > 3 * float(evidence.survey.passing_ratios.max(initial=0)) > 0


def _few_elements(evidence: Evidence) -> tuple[str, str] | None:
    tally = evidence.tally
    if tally.mismatches > min(_FEW, tally.elements // 2) or not _stands_out(evidence):
        return None
    places = [f"{evidence.name}{list(index_of(element.position, evidence.output.shape))}" for element in tally.first]
    return f"only {', '.join(places)} {'is' if len(places) == 1 else 'are'} wrong", ""


def _along_axes(evidence: Evidence) -> tuple[str, str] | None:
    by_chance = math.log(0.05 if _stands_out(evidence) else 1e-6)
    extents = [
        _extent(evidence, axis, np.flatnonzero(hit), by_chance) if hit is not None else None
        for axis, hit in enumerate(evidence.survey.hits)
    ]
    if not any(extents):
        return None
    shape, mismatches = evidence.output.shape, evidence.tally.mismatches
    covered = math.prod(extent.size if extent else length for extent, length in zip(extents, shape, strict=True))
    unbroken = mismatches == evidence.survey.last - evidence.tally.first[0].position + 1
    if mismatches < (1 if unbroken else 0.9) * covered and (run := _in_memory_order(evidence)):
        return run
    place = f"{evidence.name}[{', '.join(extent.text if extent else ':' for extent in extents)}]"
    remarks = [extent.remark for extent in extents if extent and extent.remark]
    remarks += [f"{mismatches:,} of its {covered:,} elements"] if mismatches < 0.9 * covered else []
    return f"only {place} is wrong", "; ".join(remarks)


def _extent(evidence: Evidence, axis: int, hits: Array, by_chance: float) -> _Extent | None:
    """The indices hit along one axis, unless mismatches scattered at random could well have missed the rest."""
    length, name = evidence.output.shape[axis], axis_names(evidence.output)[axis]
    low, high = int(hits[0]), int(hits[-1]) + 1
    step = int(np.gcd.reduce(hits - low)) if hits.size > 2 else 1
    count, choices = len(range(low, high, step)), math.log(length)
    if hits.size >= 0.75 * count and step > 1:
        extent = _Extent(f"{low}:{high}:{step}", count, f"every {_ordinal(step)} {name}")
    elif hits.size >= 0.75 * count and count < length:
        extent = _Extent(str(low) if count == 1 else f"{low}:{high}", count, _landmark(evidence, axis, low, high))
    else:
        runs = np.split(hits, np.flatnonzero(np.diff(hits) > 1)[:_FEW] + 1)[:_FEW]
        spans = [str(run[0]) if run.size == 1 else f"{run[0]}:{run[-1] + 1}" for run in runs]
        gaps = int(np.count_nonzero(np.diff(hits) > 1))
        extent = _Extent(f"{{{listed(spans, total=gaps + 1)}}}", hits.size, _within_tiles(evidence, axis, hits))
        choices *= min(hits.size, length - hits.size, 2 * gaps + 2)
    chance = choices + evidence.tally.mismatches * math.log(extent.size / length)
    return extent if extent.size < length and chance < by_chance else None


def _tiles(evidence: Evidence, axis: int) -> list[int]:
    stated = evidence.output.tiles.get(axis_names(evidence.output)[axis], ())
    return [*sorted(stated, reverse=True), 16]  # the cube unit's own block


def _landmark(evidence: Evidence, axis: int, low: int, high: int) -> str:
    output = evidence.output
    length, name = output.shape[axis], axis_names(output)[axis]
    span = f"{name} {low}" if high - low == 1 else f"{name} {low} to {high - 1}"
    if (ends := output.edges.get(name)) and (part := bisect.bisect_right(ends, low)) < len(ends) and high <= ends[part]:
        return f"{span}, within batch or group {part}"
    for tile in _tiles(evidence, axis):
        if high == length and 0 < low == length // tile * tile:
            return f"{span}: the tail past the last multiple of {tile}"
        if low % tile == 0 and high - low == tile:
            return f"{span}: tile {low // tile} of size {tile}"
    return f"{span}, the last" if high == length else span


def _within_tiles(evidence: Evidence, axis: int, hits: Array) -> str:
    for tile in _tiles(evidence, axis):
        offsets = np.unique(hits % tile)
        if hits.size >= 2 * offsets.size and offsets.size <= tile // 2 and np.ptp(offsets) < offsets.size:
            return f"{axis_names(evidence.output)[axis]} {offsets[0]} to {offsets[-1]} of each tile of {tile}"
    return ""


def _in_memory_order(evidence: Evidence) -> tuple[str, str] | None:
    """A run, or every n-th element, that pays no heed to the axes."""
    tally, first, last = evidence.tally, evidence.tally.first[0].position, evidence.survey.last
    positions = np.append(evidence.survey.sample.position, [element.position for element in tally.first])
    step = int(np.gcd.reduce(positions - first)) or 1
    count = (last - first) // step + 1
    if tally.mismatches <= _FEW or tally.mismatches < 0.75 * count:
        return None
    if tally.mismatches * math.log(count / tally.elements) > math.log(1e-3):
        return None
    start, end = (f"{evidence.name}{list(index_of(at, evidence.output.shape))}" for at in (first, last))
    if step > 1:
        return f"only every {_ordinal(step)} element from {start} to {end} is wrong", ""
    if last < tally.elements - 1:
        return f"only the run from {start} to {end} is wrong", f"{count:,} elements"
    aligned = f", past a multiple of {first & -first}" if first % 16 == 0 else ""
    return f"only the tail from {start} on is wrong", f"the last {count:,} elements{aligned}"


def _held(evidence: Evidence) -> str:
    """What the wrong elements hold, if that is telling."""
    value, sample, dtype = evidence.tally.first[0].actual, evidence.survey.sample, evidence.output.dtype
    some = sample.only(slice(None, None, sample.position.size // 256 | 1))
    if (before := evidence.before(some.position)) is not None and np.array_equal(before, some.actual):
        return "left as the input was"
    if not evidence.survey.one_value:
        return ""
    if value != value:
        return "NaN, as an unwritten buffer is"
    if not dtype.inexact and value == np.frombuffer(bytes([UNWRITTEN_BYTE]) * 8, sample.actual.dtype)[0]:
        return "unwritten"
    return "zero" if value == 0 else ""


def _ordinal(n: int) -> str:
    return f"{n}{'th' if 10 < n % 100 < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(n % 10, 'th')}"
