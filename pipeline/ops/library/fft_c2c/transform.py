"""The float64 FFT, in cache-sized blocks on all cores. Each block is measured and narrowed while it is in the cache."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.numerics.blocks import BLOCK, map_blocks, row_blocks

_POINTS = BLOCK // 4  # complex ones in a block, beside their transform
_LONG = 1 << 17  # a signal longer than this is not transformed in one piece


@dataclass(frozen=True)
class Spectrum:
    values: Array
    rms: Array  # of each signal's bins
    peak: Array  # each signal's largest real or imaginary part


def transform(x: Array, dtype: Any, *, forward: bool) -> Spectrum:
    """Over all axes but the first. Only the result is rounded to the NumPy type `dtype`."""
    batch, points = len(x), math.prod(x.shape[1:])
    values = np.empty(x.shape, dtype)

    def whole_signals(signals: slice) -> Array:
        block = x[signals]
        for axis in range(x.ndim - 1, 0, -1):
            block = _fft(block, axis, forward)
        values[signals] = block
        return _measure(block.reshape(-1, points))

    if points <= _LONG:
        energy, peak = np.concatenate(map_blocks(whole_signals, row_blocks(batch, points, _POINTS)), axis=1)
    else:
        lengths = [length for length in x.shape[1:] if length > 1]
        scratch = np.empty(lengths, np.complex128)
        pairs = zip(x.reshape(batch, *lengths), values.reshape(batch, *lengths), strict=True)
        energy, peak = np.transpose([_large_signal(signal, scratch, spectrum, forward) for signal, spectrum in pairs])
    return Spectrum(values, np.sqrt(energy / points), peak)


def _fft(block: Array, axis: int, forward: bool) -> Array:
    block = np.ascontiguousarray(block, np.complex128)
    return np.fft.fft(block, axis=axis) if forward else np.fft.ifft(block, axis=axis, norm="forward")


def _measure(rows: Array) -> Array:
    """The energy and the peak of each row."""
    parts = np.ascontiguousarray(rows).view(np.float64)
    energy = (parts[:, None, :] @ parts[:, :, None])[:, 0, 0]
    return np.array([energy, np.maximum(parts.max(axis=1), -parts.min(axis=1))])


def _large_signal(signal: Array, scratch: Array, spectrum: Array, forward: bool) -> tuple[float, float]:
    """One pass for each axis, the last of them into `spectrum`. Gives the energy and the peak."""
    if signal.ndim == 1:
        height = next(factor for factor in range(math.isqrt(signal.size), 0, -1) if signal.size % factor == 0)
        scratch, spectrum = scratch.reshape(-1, height), spectrum.reshape(-1, height)
        _columns_and_twiddles(signal.reshape(height, -1), scratch, forward)
    else:
        for axis in range(signal.ndim - 1, 0, -1):
            _along(signal if axis == signal.ndim - 1 else scratch, scratch, axis, forward)
    energies, peaks = np.concatenate(_along(scratch, spectrum, 0, forward), axis=1)
    return energies.sum(), peaks.max()


def _along(source: Array, target: Array, axis: int, forward: bool) -> list[Array]:
    """Transform one axis of `source` into `target`, which may be the same array. Axis 0 is measured too."""
    length = source.shape[axis]
    source, target = (array.reshape(math.prod(array.shape[:axis]), length, -1) for array in (source, target))
    outer, _, inner = source.shape

    def work(block: tuple[slice, slice, slice]) -> Array:
        target[block] = result = _fft(source[block], 1, forward)
        return _measure(result.reshape(1, -1)) if axis == 0 else np.empty(0)

    rows, columns = row_blocks(outer, length * inner, _POINTS), _strips(inner, length)
    return map_blocks(work, [(some_rows, slice(None), some_columns) for some_rows in rows for some_columns in columns])


def _columns_and_twiddles(signal: Array, target: Array, forward: bool) -> None:
    """The first half of Bailey's four-step FFT, on a long signal laid out as a matrix. `target` is its transpose."""
    height, width = signal.shape
    turn = (-2j if forward else 2j) * np.pi / signal.size
    bins, strips = np.arange(height), _strips(width, height)
    within_strip = np.exp(turn * np.outer(np.arange(strips[0].stop), bins))

    def work(strip: slice) -> None:
        block = _fft(signal[:, strip].copy().T, 1, forward)
        block *= within_strip[: len(block)]
        np.multiply(block, np.exp(turn * (strip.start * bins)), out=target[strip])

    map_blocks(work, strips)


def _strips(columns: int, height: int) -> list[slice]:
    """Strips of columns, no narrower than a few cache lines."""
    return row_blocks(columns, min(height, _POINTS // 16), _POINTS)
