"""Is each wrong value a simple function of the right one?"""

import math

import numpy as np

from pipeline.compare.diagnosis.evidence import Evidence
from pipeline.compare.wording import index_of
from pipeline.dtypes import BFLOAT16, FLOAT16, FLOAT32, Array, DType, rounded
from pipeline.results import Finding


def nonfinite(evidence: Evidence) -> Finding | None:
    count, sample = evidence.tally.nonfinite_mismatches, evidence.survey.sample
    if not count:
        return None
    overflowed = ~(np.abs(sample.expected) <= evidence.output.dtype.real.max) & np.isfinite(sample.actual)
    kinds = {
        "NaN where none is expected": np.isnan(sample.actual),
        "infinite, as after an overflow": np.isinf(sample.actual) & np.isfinite(sample.expected),
        "finite where overflow or NaN is expected; `overflow: saturate` declares a kernel that clamps": overflowed,
        "infinite with the wrong sign, or in place of NaN": np.isinf(sample.actual) & ~np.isfinite(sample.expected),
    }
    what = max(kinds, key=lambda kind: np.count_nonzero(kinds[kind]))
    example = list(index_of(int(sample.position[kinds[what].argmax()]), evidence.output.shape))
    return Finding(kind="nonfinite", message=f"{count:,} element(s) such as {evidence.name}{example}: {what}")


def conjugated(evidence: Evidence) -> Finding | None:
    expected = evidence.telling.expected
    if expected.dtype.kind == "c" and evidence.explained_by(expected.conj()):
        return Finding(kind="conjugated", message=f"{evidence.name} is the complex conjugate of the golden")
    return None


def overwritten(evidence: Evidence) -> Finding | None:
    sample = evidence.telling
    if (before := evidence.before(sample.position)) is None or not evidence.varied:
        return None
    for sign, what in (
        (-1, "lacks its old contents: it was overwritten, not added to"),
        (1, "has its old contents added"),
    ):
        if evidence.explained_by(sample.expected + sign * before, slack=2):
            return Finding(kind="overwritten", message=f"{evidence.name} {what}")
    return None


def scaled(evidence: Evidence) -> Finding | None:
    sample, dtype = evidence.telling, evidence.output.dtype
    factor = complex(np.vdot(sample.expected, sample.actual) / np.vdot(sample.expected, sample.expected))
    # Rounding in one direction also looks like a factor, of less than one ULP.
    if not abs(factor - 1) > (2 * dtype.roundoff if dtype.inexact else 0):
        return None
    predicted = sample.expected * (factor if dtype.kind == "complex" else factor.real)
    if not evidence.explained_by(predicted, slack=1 + abs(factor)):
        return None
    remark = _remark(factor, evidence.output.shape, max(1e-4, 2 * dtype.roundoff * dtype.inexact))
    if not evidence.varied and not remark and abs(factor - 1) < 2**-8:
        return None  # on constant data, rounding errors are all alike too
    shown = f"{factor:.6g}" if abs(factor.imag) > 1e-3 * abs(factor) else f"{factor.real:.6g}"
    return Finding(kind="scaled", message=f"{evidence.name} is {shown} times the golden{remark}")


def _remark(factor: complex, shape: tuple[int, ...], within: float) -> str:
    known = {-1.0: "-1: the sign is flipped"}
    for n in {*shape, *(math.prod(shape[axis:]) for axis in range(len(shape)))} - {1}:
        known = {n**0.5: f"sqrt(N) for N = {n}", n**-0.5: f"1/sqrt(N) for N = {n}"} | known
        known |= {n: f"N for N = {n}", 1 / n: f"1/N for N = {n}"}
    return next((f", which is {text}" for value, text in known.items() if abs(factor / value - 1) < within), "")


def narrowed(evidence: Evidence) -> Finding | None:
    """Values that a narrower dtype holds exactly have been through it."""
    sample = evidence.telling
    for dtype in (BFLOAT16, FLOAT16, FLOAT32):
        narrower = dtype.precision < evidence.output.dtype.real.precision
        if narrower and _fit(sample.actual, dtype).all() and _fit(sample.expected, dtype).mean() < 0.5:
            level = _level(sample.actual, sample.expected)
            if level < (0.5 if evidence.varied else 1):
                message = f"{evidence.name} holds only {dtype.name} values, off by about {level:.1e} of their size"
                return Finding(kind="precision", message=f"{message}: it went through {dtype.name}")
    return None


def noisy(evidence: Evidence) -> Finding | None:
    """Errors all over the output, of the size that rounding to a narrow dtype leaves."""
    tally, sample, own = evidence.tally, evidence.telling, evidence.output.dtype.real
    level = math.sqrt(tally.error_squares / tally.expected_squares) if tally.expected_squares else math.inf
    spread = tally.abs_sum > 0.2 * tally.finite * tally.rmse and tally.mismatches > tally.elements / 100
    if not own.inexact or not spread:
        return None
    message = f"errors all over {evidence.name} are about {level:.1e} of the values"
    if level < 2 * own.roundoff:
        real = sample.expected.real.dtype
        if (np.abs(sample.actual.view(real)) <= np.abs(sample.expected.view(real))).all():
            return Finding(kind="precision", message=f"{message} and toward zero, as when truncating to {own.name}")
        return Finding(kind="precision", message=f"{message}, as when intermediates are rounded to {own.name}")
    # A long sum in float16 gathers several times the error of one rounding, so the ranges overlap.
    for name, low, high in _LEVELS:
        if low <= level < high and own.roundoff < high:
            return Finding(kind="precision", message=f"{message}, the level of {name}")
    return None


_LEVELS = (
    ("float32", 2.0**-29, 2.0**-25),
    ("float16 (or HF32)", 2.0**-15, 2.0**-10),
    ("bfloat16, or of a long sum in float16", 2.0**-10, 2.0**-7),
)


def _fit(values: Array, dtype: DType) -> Array:
    parts = values.view(values.real.dtype)
    return np.asarray(rounded(parts, dtype) == parts)


def _level(actual: Array, expected: Array) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
