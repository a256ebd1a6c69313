"""Are these the right values in the wrong places?"""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from pipeline.core.boxes import row_major
from pipeline.core.dtypes import Array, decode
from pipeline.core.results import Finding
from pipeline.stages.compare.diagnosis.evidence import Evidence, Lookup
from pipeline.stages.compare.judge import axis_names

_WINDOW = 1 << 16  # how far a shift is looked for, in elements
_PROBES = 8

# From the flat positions of mismatches to where their values belong.
Move = Callable[[Array], Array]


def transposed(evidence: Evidence) -> Finding | None:
    shape, names = evidence.output.shape, axis_names(evidence.output)

    def moves() -> Iterator[tuple[str, Move]]:
        long_axes = [axis for axis, length in enumerate(shape) if length > 1]
        for first, second in itertools.combinations(long_axes, 2):
            order = list(range(len(shape)))
            order[first], order[second] = second, first
            swapped = tuple(shape[axis] for axis in order)
            message = f"{evidence.name} is laid out with {names[first]} and {names[second]} swapped"
            yield message, _permuted(swapped, order, shape)
            if swapped != shape:
                yield message, _permuted(shape, order, swapped)

    message = _first_that_fits(evidence, moves())
    return Finding(kind="transposed", message=message) if message else None


def reversed_(evidence: Evidence) -> Finding | None:
    shape, names = evidence.output.shape, axis_names(evidence.output)

    def moves() -> Iterator[tuple[str, Move]]:
        for first in range(len(shape)):
            axes, along = range(first, len(shape)), ", ".join(names[first:])
            message = (
                f"{evidence.name}[k] holds the value of [-k] along {along}, as a transform in the wrong direction does"
            )
            yield message, _along(shape, axes, -1, 0)
            if shape[first] > 2:  # else it is a shift just as well
                yield f"{evidence.name} is back to front along {names[first]}", _along(shape, [first], -1, -1)

    message = _first_that_fits(evidence, moves())
    return Finding(kind="reversed", message=message) if message else None


def shifted(evidence: Evidence) -> Finding | None:
    shape, names = evidence.output.shape, axis_names(evidence.output)
    strides = row_major(shape)

    def moves() -> Iterator[tuple[str, Move]]:
        offsets = _likely_offsets(evidence)
        for axis, (length, stride) in enumerate(zip(shape, strides, strict=True)):
            found = [offset // stride for offset in offsets if offset % stride == 0]
            for by in dict.fromkeys([*found, 1, -1, length // 2]):
                if 0 < abs(by) < length:
                    by = by - length if by > length // 2 else by + length if -by > length // 2 else by
                    yield f"{evidence.name} is shifted by {by:+} along {names[axis]}", _along(shape, [axis], 1, -by)
        for offset in offsets:
            yield f"{evidence.name} is shifted by {offset:+} elements", _along((math.prod(shape),), [0], 1, -offset)

    message = _first_that_fits(evidence, moves())
    return Finding(kind="shifted", message=message) if message else None


def _likely_offsets(evidence: Evidence) -> list[int]:
    """How far before them the values of a few mismatches are to be found in the golden."""
    expected, sample = evidence.output.expected, evidence.telling
    assert expected
    found = []
    for probe in np.unique(np.linspace(0, sample.position.size - 1, _PROBES).astype(int)):
        position, value = int(sample.position[probe]), sample.actual[probe]
        start = max(0, position - _WINDOW)
        window = decode(expected.read(start, min(expected.size, position + _WINDOW)), expected.dtype)
        near = sample.limit[probe] + abs(value) * 2 * evidence.output.dtype.roundoff * evidence.output.dtype.inexact
        found.append(position - start - np.flatnonzero(np.abs(window - value) <= near))
    offsets, votes = np.unique(np.concatenate(found), return_counts=True)
    best = np.lexsort((np.abs(offsets), -votes))[:3]
    return [int(offsets[i]) for i in best if votes[i] > 1 and offsets[i]]


def _first_that_fits(evidence: Evidence, moves: Iterator[tuple[str, Move]]) -> str | None:
    if not evidence.varied:
        return None
    assert evidence.output.expected
    golden, positions = Lookup(evidence.output.expected), evidence.telling.position
    few = slice(None, None, max(1, positions.size // 16))
    for message, move in moves:
        # A few first, since each costs a read. A shift need not wrap around, so some at the edge may miss.
        predicted, sample = golden[move(positions[few])], evidence.telling.only(few)
        promising = np.mean(np.abs(sample.actual - predicted) < np.abs(sample.actual - sample.expected) / 2) > 0.6
        if promising and evidence.explained_by(golden[move(positions)], slack=2):
            return message
    return None


def _permuted(read_as: tuple[int, ...], order: list[int], found_in: tuple[int, ...]) -> Move:
    def move(positions: Array) -> Array:
        index = np.unravel_index(positions, read_as)
        return np.asarray(np.ravel_multi_index([index[axis] for axis in order], found_in))

    return move


def _along(shape: tuple[int, ...], axes: range | list[int], sign: int, offset: int) -> Move:
    """Index i becomes sign * i + offset on `axes`, wrapping around."""

    def move(positions: Array) -> Array:
        index = [sign * i + offset if axis in axes else i for axis, i in enumerate(np.unravel_index(positions, shape))]
        return np.asarray(np.ravel_multi_index(index, shape, mode="wrap"))

    return move
