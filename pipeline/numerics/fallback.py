"""The error of a reference that cannot be traced: how far its outputs move when its inputs are off by a rounding."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from pipeline.core.dtypes import BFLOAT16, Array, dtype_of
from pipeline.core.tensors import Slot, flatten
from pipeline.numerics.arithmetic import Formats
from pipeline.numerics.calling import Reference, Returned, argument, call_untraced
from pipeline.numerics.trace.error import SHARE, Error, Source, squared, tamed
from pipeline.numerics.trace.secants import SHAKE_MARGIN, SHAKES
from pipeline.numerics.trace.widths import fits, is_inexact, narrowed, widened

TERMS = 4096  # of the float32 sums that are allowed for, since the real ones are unknown
STEPS = 4  # roundings to 16 bits that are allowed for


def shake(array: Array, sigma: float, seed: list[int], *, whole: bool = False) -> Array:
    """Each element by its own relative error. Whole numbers may be indices or masks, and stay unless `whole`."""
    values = widened(array)
    if not is_inexact(array.dtype) or not (whole or np.any(values.real % 1 > 0)):
        return array.copy()
    sigma = max(sigma, dtype_of(array.dtype).roundoff / 2)
    return narrowed(
        np.asarray(values * (1 + sigma * np.random.default_rng(seed).standard_normal(array.shape))), array.dtype
    )


def shaken_errors(
    reference: Reference, inputs: Mapping[str, Slot], formats: Formats, outputs: Mapping[str, Returned], *, widen: bool
) -> dict[str, Error]:
    """`outputs` are those of the inputs as they are."""
    narrow = formats.narrow.roundoff if formats.narrow and formats.precision != "once" else 0.0
    coarse = max(narrow, 2.0**-10 * formats.hf32)
    relative = SHARE * (TERMS * formats.accumulator.roundoff**2 + STEPS * coarse**2)
    arrays = {name: argument(tensor, widen=widen) for name, tensor in flatten(inputs).items()}
    exact = {name: widened(each.array) for name, each in outputs.items() if is_inexact(each.array.dtype)}
    totals, computed, runs = dict.fromkeys(exact, 0.0), set(), 0
    for turn in range(SHAKES if exact else 0):
        moved = {
            name: shake(array, (relative / STEPS) ** 0.5, [turn, at]) for at, (name, array) in enumerate(arrays.items())
        }
        pool = [widened(array).copy() for array in moved.values() if is_inexact(array.dtype)] if not runs else []
        with suppress(Exception):  # it may insist on the very values
            others = {name: widened(each.array) for name, each in call_untraced(reference, inputs, moved).items()}
            changes = {name: tamed(squared(others[name] - values)) for name, values in exact.items()}
            totals = {name: total + changes[name] for name, total in totals.items()}
            computed |= {name for name in exact if not runs and not _only_moves(others[name], exact[name], pool)}
            runs += 1
    source = Source("the reference", "", 0)
    return {
        name: Error(relative, totals[name] * SHAKE_MARGIN / max(runs, 1), {source: 1.0}, source)
        for name in (computed if runs else exact)
    }


def _only_moves(values: Array, before: Array, inputs: list[Array]) -> bool:
    """Whether every value is one of the shaken inputs, or a plain constant."""
    rest = values[np.isfinite(values)]
    for array in inputs:
        rest = rest[~np.isin(rest, array)]
    return bool(np.isin(rest, before).all()) and fits(rest, BFLOAT16) and np.unique(rest).size <= 2
