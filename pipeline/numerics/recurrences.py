"""Measure the error of a long chain of operations, where adding variances has overstated it.

Variances add as if errors were independent. In `(h - n) * z + n` that of `n` cancels instead, and over the steps of a
recurrence the difference compounds.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.core.judges import SIGMAS
from pipeline.numerics.result import Result
from pipeline.numerics.trace.error import squared, tamed
from pipeline.numerics.trace.secants import SHAKE_MARGIN, SHAKES

LONG_CHAIN = 100  # operations


def remeasured(results: Mapping[str, Result], run: Callable[[int], Mapping[str, Result]]) -> dict[str, Result]:
    """Those that needed it. Each `run` adds a random error of the allowed size to every operation's result."""
    totals = {name: np.zeros(result.values.shape) for name, result in results.items() if _has_run_away(result)}
    for turn in range(SHAKES if totals else 0):
        others = run(turn)
        if any(others[name].values.shape != total.shape for name, total in totals.items()):
            return {}
        for name, total in totals.items():
            total += tamed(squared(others[name].values - results[name].values))

    def narrowed(result: Result, measured: Array) -> Result:
        # So few runs may make one element look quiet, and the mean of its row does not.
        measured = SHAKE_MARGIN / 2 * measured + measured.mean(axis=-1 if measured.ndim else None, keepdims=True)
        return replace(result, error=result.error.sized(0.0, np.minimum(measured, result.sigma**2)))

    return {name: narrowed(results[name], total / SHAKES) for name, total in totals.items()}


def _has_run_away(result: Result) -> bool:
    """Its limits take half of the digits."""
    if result.error.depth < LONG_CHAIN or not (result.dtype.inexact and result.values.size):
        return False
    return bool(SIGMAS * result.sigma.mean() > result.roundoff**0.5 * np.sqrt(tamed(squared(result.values)).mean()))
