"""Is each wrong value a simple function of the right one?"""

import math

import numpy as np

from pipeline.core.boxes import index_of
from pipeline.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, Array, DType, rounded
from pipeline.core.results import Finding
from pipeline.stages.compare.diagnosis.evidence import Evidence, Lookup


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
    factor = _fitted(before, sample.actual - sample.expected)
    predicted, rescaled = sample.expected + factor * before, sample.expected * _fitted(sample.expected, sample.actual)
    # Where the old contents are most of the result, a factor on all of it looks much the same.
    if _level(rescaled, sample.actual) < _level(predicted, sample.actual) / 2:
        return None
    if not evidence.explained_by(predicted, slack=2):
        return None
    what = f"is off by {_shown(factor)} times its old contents: they were dropped, or added with the wrong weight"
    if abs(factor + 1) < 0.01:
        what = "lacks its old contents: it was overwritten, not added to"
    return Finding(kind="overwritten", message=f"{evidence.name} {what}")


def one_term(evidence: Evidence) -> Finding | None:
    """In a matrix product, one term too many or too few leaves an error that is a column times a row."""
    shape, sample, pivot = evidence.output.shape, evidence.telling, evidence.tally.worst[0].position
    if len(shape) < 2 or not evidence.actual or not evidence.output.expected or not evidence.varied:
        return None
    columns, cells = shape[-1], shape[-2] * shape[-1]
    across = sample.position % columns - pivot % columns
    chosen = (
        (sample.position // cells == pivot // cells) & (sample.position // columns != pivot // columns) & (across != 0)
    )
    given, golden = Lookup(evidence.actual), Lookup(evidence.output.expected)
    same_row, same_column, corner = (
        given[at].astype(sample.actual.dtype) - golden[at]
        for at in (sample.position[chosen] - across[chosen], pivot + across[chosen], np.array([pivot]))
    )
    if np.unique(same_row).size < 3 or np.unique(same_column).size < 3:
        return None
    if not evidence.explained_by(sample.expected[chosen] + same_row * same_column / corner, chosen, slack=3):
        return None
    matrix = f"{evidence.name}[{', '.join([*map(str, index_of(pivot, shape)[:-2]), ':', ':'])}]"
    message = f"the error in {matrix} is a column times a row, as when a sum starts or ends one term off"
    return Finding(kind="one_term", message=message)


def scaled(evidence: Evidence) -> Finding | None:
    sample, dtype = evidence.telling, evidence.output.dtype
    factor = _fitted(sample.expected, sample.actual)
    # Rounding in one direction also looks like a factor, of less than one ULP.
    if not abs(factor - 1) > (2 * dtype.roundoff if dtype.inexact else 0):
        return None
    if not evidence.explained_by(sample.expected * factor, slack=1 + abs(factor), rounding=not dtype.inexact):
        return None
    remark = _remark(factor, evidence.output.shape, max(1e-4, 2 * dtype.roundoff * dtype.inexact))
    if not evidence.varied and not remark and abs(factor - 1) < 2**-8:
        return None  # on constant data, rounding errors are all alike too
    return Finding(kind="scaled", message=f"{evidence.name} is {_shown(factor)} times the golden{remark}")


def _fitted(source: Array, target: Array) -> complex:
    """The factor that takes `source` nearest to `target`; a float for real ones."""
    factor: complex = (np.vdot(source, target) / np.vdot(source, source)).item()
    return factor


def _shown(factor: complex) -> str:
    return f"{factor:.6g}" if abs(factor.imag) > 1e-3 * abs(factor) else f"{factor.real:.6g}"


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
    """Errors all over the output, or over whole batches or groups, of the size that a narrow dtype leaves."""
    tally, sample, own = evidence.tally, evidence.telling, evidence.output.dtype.real
    # Those that are right may have had nothing to round, like an empty group.
    batches = evidence.survey.hits[0] if len(evidence.output.shape) > 2 else None
    part = 1.0 if batches is None else float(batches.mean())
    level = math.sqrt(tally.error_squares / tally.expected_squares) if tally.expected_squares else math.inf
    if tally.mismatches > part * tally.elements / 2:
        level = _level(sample.actual, sample.expected)
    spread = tally.abs_sum > 0.2 * math.sqrt(part) * tally.finite * tally.rmse
    spread = spread and tally.mismatches > part * tally.elements / 100
    if not own.inexact or not spread:
        return None
    where = evidence.name if part == 1 else f"that part of {evidence.name}"
    message = f"errors all over {where} are about {level:.1e} of the values"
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
