"""Check the variance of a long chain of operations by measuring it.

Variances add as if errors were independent. In `(h - n) * z + n` that of `n` cancels instead, in `h + f(h)` that of `h`
adds up, and over many steps either difference compounds.
"""

from collections.abc import Callable, Mapping

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.core.judges import SIGMAS
from pipeline.numerics.result import Result
from pipeline.numerics.trace.error import Error, squared, tamed
from pipeline.numerics.trace.secants import SHAKES

LONG_CHAIN = 24  # operations
ENOUGH = 512  # elements of all runs together, to tell that the variance holds


def measured_errors(results: Mapping[str, Result], run: Callable[[int], Mapping[str, Result]]) -> dict[str, Error]:
    """Of the outputs that need it. Each `run` adds a random error of the allowed size to every operation's result."""
    long = {
        name: result
        for name, result in results.items()
        if result.error.depth >= LONG_CHAIN and result.dtype.inexact and result.values.size
    }
    totals = {name: np.zeros(result.values.shape) for name, result in long.items()}
    for runs in range(1, SHAKES + 1) if long else ():
        others = run(runs)
        if any(others[name].values.shape != total.shape for name, total in totals.items()):
            return {}
        for name, total in totals.items():
            total += tamed(squared(others[name].values - long[name].values))
        if all(runs * total.size >= ENOUGH and _holds(long[name], total / runs) for name, total in totals.items()):
            return {}
    return {name: _corrected(long[name], total / SHAKES) for name, total in totals.items()}


def _ratios(result: Result, measured: Array) -> Array:
    traced = result.sigma**2
    return np.asarray(np.minimum(measured[traced > 0] / traced[traced > 0], 1e4))


def _holds(result: Result, measured: Array) -> bool:
    ratios = _ratios(result, measured)
    return not _has_run_away(result) and ratios.sum() <= 1.5 * ratios.size and ratios.max(initial=0) <= SIGMAS**2


def _corrected(result: Result, measured: Array) -> Error:
    if _holds(result, measured):
        return result.error
    traced, ratios = result.sigma**2, _ratios(result, measured)
    # So few runs may make one element look quiet, or miss a rare jump. Its row and the whole do not.
    pooled = 2 * measured + measured.mean(axis=-1 if measured.ndim else None, keepdims=True) + measured.mean() / 4
    enough = np.maximum(traced * max(ratios.mean(), 1), np.where(traced > 0, 2 * measured, 0))
    return result.error.sized(0.0, np.minimum(pooled, enough) if _has_run_away(result) else enough)


def _has_run_away(result: Result) -> bool:
    """Its limits take half of the digits."""
    return bool(SIGMAS * result.sigma.mean() > result.roundoff**0.5 * np.sqrt(tamed(squared(result.values)).mean()))
