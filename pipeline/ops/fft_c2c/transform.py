"""The float64 FFT, in cache-sized blocks on all cores."""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.dtypes import Array
from pipeline.ops.blocks import BLOCK, map_blocks, row_blocks

_POINTS = BLOCK // 2  # complex ones in a block
_LONG = 1 << 17  # a signal longer than this is not transformed in one piece


@dataclass(frozen=True)
class Spectrum:
    values: Array
    rms: Array  # of each signal's bins
    peak: Array


def transform(x: Array, *, forward: bool) -> Spectrum:
    batch, points = len(x), math.prod(x.shape[1:])
    values = np.empty(x.shape, np.complex128)

    def whole_signals(signals: slice) -> Array:
        block = x[signals].astype(np.complex128)
        for axis in range(x.ndim - 1, 0, -1):
            block = _fft(block, axis, forward)
        values[signals] = block
        return _energy_and_peak(block.reshape(-1, points))

    if points <= _LONG:
        parts = map_blocks(whole_signals, row_blocks(batch, points, _POINTS))
        energy, peak = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    else:
        for axis in range(x.ndim - 1, 0, -1):
            _along(x if axis == x.ndim - 1 else values, values, axis, forward)
        flat, pieces = values.reshape(batch, points), row_blocks(points, 1, _POINTS)
        blocks = [(slice(signal, signal + 1), piece) for signal in range(batch) for piece in pieces]
        stats = np.reshape(map_blocks(lambda block: _energy_and_peak(flat[block]), blocks), (batch, -1, 2))
        energy, peak = stats[..., 0].sum(axis=1), stats[..., 1].max(axis=1)
    return Spectrum(values, np.sqrt(energy / points), peak)


def _fft(block: Array, axis: int, forward: bool) -> Array:
    block = block.astype(np.complex128, copy=False)
    return np.fft.fft(block, axis=axis) if forward else np.fft.ifft(block, axis=axis, norm="forward")


def _energy_and_peak(rows: Array) -> Array:
    sizes = np.abs(rows)
    return np.array([np.einsum("ij,ij->i", sizes, sizes), sizes.max(axis=1)])


def _along(source: Array, target: Array, axis: int, forward: bool) -> None:
    """Transform one axis of `source` into `target`, which may be the same array."""
    length = source.shape[axis]
    source, target = (array.reshape(math.prod(array.shape[:axis]), length, -1) for array in (source, target))
    outer, _, inner = source.shape
    if length > _LONG and inner == 1:
        height = next(factor for factor in range(math.isqrt(length), 0, -1) if length % factor == 0)
        if height >= 16:
            for signal, spectrum in zip(source, target, strict=True):
                _four_step(signal.reshape(height, -1), spectrum.reshape(-1, height), forward)
            return

    def work(block: tuple[slice, slice, slice]) -> None:
        target[block] = _fft(np.ascontiguousarray(source[block], np.complex128), 1, forward)

    columns = _strips(inner, length)
    rows = row_blocks(outer, length * inner, _POINTS)
    map_blocks(work, [(some_rows, slice(None), some_columns) for some_rows in rows for some_columns in columns])


def _four_step(signal: Array, spectrum: Array, forward: bool) -> None:
    """One long signal as a matrix: transform the columns, turn each element by its twiddle, transform the rows."""
    height, width = signal.shape
    turn = (-2j if forward else 2j) * np.pi / signal.size
    bins, strips = np.arange(height), _strips(width, height)
    within_strip = np.exp(turn * np.outer(np.arange(strips[0].stop), bins))

    def columns(strip: slice) -> None:
        block = _fft(np.ascontiguousarray(np.ascontiguousarray(signal[:, strip]).T, np.complex128), 1, forward)
        block *= within_strip[: len(block)]
        np.multiply(block, np.exp(turn * (strip.start * bins)), out=spectrum[strip])

    map_blocks(columns, strips)
    _along(spectrum, spectrum, 0, forward)


def _strips(columns: int, height: int) -> list[slice]:
    """Strips of columns, no narrower than a few cache lines."""
    return row_blocks(columns, min(height, _POINTS // 16), _POINTS)
