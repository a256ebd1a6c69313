"""Other values for a case's inputs, inside the ranges that it declares.

Only selections, sums and powers of two are used, so that every machine gets the same bits.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import cycle

import numpy as np

from pipeline.core.dtypes import Array, DType, cast
from pipeline.core.tensors import Tensor
from pipeline.ops.inputs import Input
from pipeline.sources.stress.targets import SHIFTING, Limits, limits_of, real_values, targets

# Changes a copy of an input's `real_values` in place.
Variation = Callable[[Array, DType, Limits], None]


def variations(kind: str, wanted: Mapping[str, Input], drawn: Mapping[str, Tensor]) -> Iterator[dict[str, Tensor]]:
    """The drawn inputs changed, the harshest way first: all of them, and then only the first."""
    chosen = targets(kind, wanted)
    groups = [[*chosen], [*chosen][:1]][: len(chosen)]
    # A product of two shifted inputs only measures how well a mean was rounded.
    for names in groups[-1:] if kind in SHIFTING else groups:
        for variation in _TOGETHER.get(kind, _VARIATIONS[kind]) if len(names) > 1 else _VARIATIONS[kind]:
            # Zeros in the same places of two factors would hide each other. Whole rows of them still coincide.
            ways: Iterator[Variation] = cycle(
                [variation, partial(_mirrored, variation)] if kind == "zeros" else [variation]
            )
            changed = {name: _varied(drawn[name], chosen[name], next(ways)) for name in names}
            if any(tensor.data.digest != drawn[name].data.digest for name, tensor in changed.items()):
                yield {**drawn, **changed}


def _varied(tensor: Tensor, wanted: Input, variation: Variation) -> Tensor:
    dtype, limits, before = tensor.dtype.real, limits_of(wanted), real_values(tensor)
    assert limits
    values = before.copy()
    variation(values, dtype, limits)
    if dtype.inexact:  # a case's own special values stay
        values = np.where(np.isfinite(before) & (values != before), np.clip(values, *limits), before)
    bits = cast(values, dtype).reshape(-1).view(tensor.dtype.storage)
    return Tensor.from_bits(bits.reshape(tensor.bits_shape), tensor.dtype, tensor.view)


def _mirrored(variation: Variation, values: Array, dtype: DType, limits: Limits) -> None:
    variation(mirror := values[..., ::-1].copy(), dtype, limits)
    values[...] = mirror[..., ::-1]


def _rows(values: Array) -> Array:
    return values.reshape(-1, values.shape[-1])


def _part(values: Array, number: int, count: int) -> Array:
    """One of `count` runs of the first axis that is longer than 1. Only the first is sure not to be empty."""
    values = np.atleast_1d(values.squeeze())
    return values[-(-len(values) * number // count) : -(-len(values) * (number + 1) // count)]


def _spread(values: Array) -> float:
    """A power of two near a quarter of the largest value, as the standard deviation of normal ones is."""
    return 2.0 ** (math.frexp(float(np.abs(values[np.isfinite(values)]).max(initial=0)) / 3)[1] - 1)


def _large(factor: int, signed: bool, values: Array, dtype: DType, limits: Limits) -> None:
    """The last third stays mild, so that the case is never weak as a whole. A sigmoid may bear only positive ones."""
    for number, times in enumerate((factor, max(factor // 4, 2))):
        part = _part(values, number, 3)
        part[signed | (part > 0)] *= times


def _tiny(power: int, values: Array, dtype: DType, limits: Limits) -> None:
    """Variances around the usual epsilons of 1e-5 and 1e-6, and then far below, as far as the dtype is normal."""
    values *= min(2.0**-power / _spread(values), 1)
    _part(values, 1, 2)[...] *= 2.0 ** -min(power + 4, max(-dtype.min_exponent - power - 3, 0))


def _shifted(sign: int, power: int, values: Array, dtype: DType, limits: Limits) -> None:
    """By 2^power times their spread, or as far as the dtype still tells them apart. A range has them at its end."""
    distance, end = 2.0 ** min(power, max(dtype.precision - 3, 2)), limits[sign > 0]
    size = _spread(values)
    if abs(end) >= 2 * distance * size:
        values += sign * max(distance, 8) * size
    else:
        values[...] = end - sign * np.abs(values - end) / distance * 4


def _outliers(factor: int, values: Array, dtype: DType, limits: Limits) -> None:
    """A few channels, among them the last. Inside a range it is the others that shrink."""
    width = values.shape[-1]
    if limits[1] < dtype.max and limits[0] <= 0:
        values /= factor
    values[..., sorted({width // 3, width - 1})] *= factor


def _zeros(reach: int, values: Array, dtype: DType, limits: Limits) -> None:
    rows = _rows(values)
    rows[len(rows) // 2 :: 3, : min(256, rows.shape[1] // 2)] = 0
    if reach > 0 and len(rows) > 1:
        rows[0] = rows[-1 if len(rows) > 3 else 0] = 0
    if reach > 1 and values.ndim > 1 and len(values) > 1:
        values[: max(len(values) // 4, 1)] = 0
        if rows.shape[1] > 2:
            rows[:, -2] = 0


def _equal(constant: bool, values: Array, dtype: DType, limits: Limits) -> None:
    """Seven of its own values, whose mantissas are full; and a part of the tensor holds only one."""
    ordered = np.sort(values[np.isfinite(values)])
    if not ordered.size:
        return
    levels = ordered[np.arange(1, 14, 2) * ordered.size // 14]
    values[...] = levels[np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, values)]
    if constant and len(_rows(values)) > 1:
        part = _part(values, 0, 3)
        part[...] = part.flat[np.abs(part).argmax()]


def _subnormals(values: Array, dtype: DType, limits: Limits) -> None:
    """On diagonals among ordinary values. A matrix unit may flush them, and a whole row's reciprocal overflows."""
    rows = _rows(values)
    factor = 2.0**dtype.min_exponent / 8
    for start in range(3):
        some = rows[start::3, (start + 1) % 3 :: 3]
        some /= _spread(some)
        some *= factor


def _empty_rows(settings: tuple[int, ...], values: Array, dtype: DType, limits: Limits) -> None:
    """Nothing tells whether a set element is kept or dropped, so there are rows of both."""
    rows = _rows(values)
    for place, setting in enumerate(settings[: len(rows)]):
        rows[place::5] = setting


def _masked_tiles(values: Array, dtype: DType, limits: Limits) -> None:
    """All but the last few elements, or all but the first few, again in both senses."""
    rows = _rows(values)
    for place, (part, setting) in enumerate(((rows, 0), (rows, 1), (rows[:, ::-1], 0), (rows[:, ::-1], 1))):
        part[place::5, : -max(rows.shape[1] // 8, 1)] = setting
        part[place::5, -1] = 1 - setting


def _all(setting: int, values: Array, dtype: DType, limits: Limits) -> None:
    values[...] = setting


def _ends(ends: tuple[int, ...], values: Array, dtype: DType, limits: Limits) -> None:
    """Scattered, at both ends of the tensor, and in whole rows, where sums of them are largest."""
    flat, rows = values.reshape(-1), _rows(values)
    for place, end in enumerate(ends):
        flat[place + 1 :: 5] = flat[-place] = limits[end]
        if len(rows) > 3:
            rows[place + 1] = limits[end]


def _repeated(share: int, values: Array, dtype: DType, limits: Limits) -> None:
    flat = values.reshape(-1)
    flat[: -(-flat.size * share // 8)] = flat[flat.size // 2]


def _broadcast(values: Array, dtype: DType, limits: Limits) -> None:
    values[...] = values[0].copy()


def _other(values: Array, dtype: DType, limits: Limits) -> None:
    values[...] = np.roll(values.reshape(-1)[::-1], values.size // 3).reshape(values.shape)


_VARIATIONS: dict[str, list[Variation]] = {
    "large": [partial(_large, factor, signed) for factor in (512, 32, 8, 2) for signed in (True, False)],
    "tiny": [partial(_tiny, power) for power in (9, 5)],
    "offset": [partial(_shifted, 1, power) for power in (11, 6, 3)],
    "negative": [partial(_shifted, -1, power) for power in (8, 5, 2)],
    "outliers": [partial(_outliers, factor) for factor in (1024, 64, 16)],
    "zeros": [partial(_zeros, reach) for reach in (2, 1, 0)],
    "equal": [partial(_equal, constant) for constant in (True, False)],
    "subnormals": [_subnormals],
    "empty_row": [partial(_empty_rows, settings) for settings in ((0, 1), (0,), (1,))],
    "masked_tile": [_masked_tiles],
    "all_set": [partial(_all, setting) for setting in (1, 0)],
    "ends": [partial(_ends, ends) for ends in ((1, 0), (1,), (0,))],
    "huge": [partial(_ends, (1, 0))],
    "repeated": [partial(_repeated, share) for share in (7, 4)],
    "broadcast": [_broadcast],
    "state": [_other],
}
# For several inputs at once, whose factors may multiply. Logits of a million are past any kernel's float32.
_TOGETHER: dict[str, list[Variation]] = {
    "large": [partial(_large, factor, signed) for factor in (64, 32, 8, 2) for signed in (True, False)],
    "outliers": _VARIATIONS["outliers"][1:],
}
