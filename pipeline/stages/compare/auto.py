"""The standard `auto`: the bound that was derived for this very case."""

import math

import numpy as np

from pipeline.core.dtypes import FLOAT32, Array, DType, spacing
from pipeline.core.judges import SIGMAS, Bound
from pipeline.stages.compare.block import Block
from pipeline.stages.compare.standards import Standard
from pipeline.stages.compare.tally import Tally

_UNBOUNDED = 1e37  # from here on, a limit says only that the trace could not bound the error
_NOISE = 2  # the RMS of error over standard deviation that a large output may have
_SHARED_SIGMAS = 5  # fewer than `SIGMAS`, which has to hold for billions of elements: this is one test per output


def auto(dtype: DType, stored: DType, bound: Bound) -> "Auto":
    if not bound.traced:
        return Auto(dtype, stored, bound)
    return Traced(dtype, stored, bound) if bound.relative or bound.factors else Owed(dtype, stored, bound)


class Auto(Standard):
    """The output's own rounding, plus the bound that the operator derived for this case."""

    def __init__(self, dtype: DType, stored: DType, bound: Bound) -> None:
        # The stored golden was rounded too: to nearest if it is no wider than the output, else to odd.
        spare_bits = stored.real.precision - dtype.real.precision
        self._ulps = 0.5 + 2.0**-spare_bits * (1 if spare_bits > 0 else 0.5)
        # Whether complex arithmetic turns a NaN or an infinity into one or the other, and in which part, depends on
        # how it multiplies. An operator that only moves values has no bound, and no such freedom.
        self.any_nonfinite = dtype.part is not None and (bound.relative > 0 or (bound.traced and bool(bound.factors)))
        self._narrow = spare_bits > 0 or dtype.real.bits < 32
        super().__init__("auto", ulps=round(self._ulps, 3), relative=bound.relative)
        self.bound = bound

    def limit(self, block: Block, out: Array) -> None:
        dtype = block.dtype
        if not self._narrow:
            # An ULP at its largest share of the value, which saves half the passes; and two subnormal ones.
            ulp = 2 * dtype.roundoff
            np.multiply(block.magnitude, self._ulps * ulp + block.relative, out=out)
            out += 2 * ulp * 2.0**dtype.real.min_exponent
            block.piece.add_factors(out)
            return
        # Rounding is most of the limit, so it is taken exactly.
        if not dtype.part:
            np.multiply(block.ulp(), self._ulps, out=out)
            block.piece.add_factors(out)
            if block.relative:
                out += np.multiply(block.magnitude, block.relative, out=block.buffer("spare"))
            return
        np.multiply(block.magnitude, block.relative, out=out)
        block.piece.add_factors(out)
        # Each part is rounded on its own. The limit is where the error, in its direction, would leave that box.
        expected, error = (np.abs(side.view(out.dtype)).reshape(-1, 2).T for side in (block.expected, block.difference))
        allowed = spacing(expected, dtype) * self._ulps + out
        used = np.maximum(*(error / allowed))
        out[...] = np.where(used > 0, block.error / used, allowed[0])


class Owed(Auto):
    """Nothing is rounded on the way, as in a copy or a cast. So the output is the golden, rounded to nearest even."""

    rounds_golden = True

    def __init__(self, dtype: DType, stored: DType, bound: Bound) -> None:
        super().__init__(dtype, stored, bound)
        self.numbers = {"ulps": 0.0}

    def limit(self, block: Block, out: Array) -> None:
        out.fill(0)


class Traced(Auto):
    """The bound is so many standard deviations. Errors that are each within it can still be too large together."""

    def __init__(self, dtype: DType, stored: DType, bound: Bound) -> None:
        super().__init__(dtype, stored, bound)
        # A constant that the kernel rounds scales every element alike, as do the approximations behind exp or rsqrt.
        self._bias = max(bound.roundoff, dtype.roundoff, 16 * min(dtype.roundoff, FLOAT32.roundoff))

    def measure(self, block: Block, ratio: Array, limit: Array, tally: Tally) -> None:
        # `SIGMAS` standard deviations, the output's rounding included. The larger of the two is within 12% of their
        # sum in quadrature, or above it, and cannot underflow.
        scale = block.buffer("spare")
        if self._narrow:
            np.multiply(block.ulp(), 5 * self._ulps, out=scale)
        else:
            np.multiply(block.magnitude, 10 * self._ulps * block.dtype.roundoff, out=scale)
        np.fmax(scale, limit, out=scale)
        if scale.max() >= _UNBOUNDED:
            tally.unjudged += int(np.count_nonzero((limit >= _UNBOUNDED) & (limit > block.magnitude)))
        # Rounding to a subnormal is biased by far more than a roundoff, so those say nothing of the slope.
        faint = block.magnitude < 2.0**block.dtype.real.min_exponent
        if np.count_nonzero(faint) > faint.size // 64:  # zeros, as a rule, which add nothing anyway
            faint &= block.magnitude > 0
        if block.expected.dtype.kind == "c":
            both = block.buffer("spare", block.expected.dtype)
            both.real = both.imag = scale
            scale = both.view(scale.dtype)
        signal = block.buffer("signal", block.expected.dtype)
        parts = np.divide(block.expected.view(scale.dtype), scale, out=signal.view(scale.dtype))
        signal[faint.nonzero()] = 0
        noise = np.divide(block.difference.view(scale.dtype), scale, out=scale)
        tally.add_sum("noise", noise.dot(noise))
        tally.add_sum("cross", noise.dot(parts))
        tally.add_sum("signal", parts.dot(parts))

    def objection(self, tally: Tally) -> str:
        if elements := super().objection(tally):
            return elements
        (slope, most), (rms, loudest) = self._slope(tally), self._noise(tally)
        if abs(slope) > most:
            return (
                f"each element is within its limit, but together they are {abs(slope):.2e} of the golden too "
                f"{'large' if slope > 0 else 'small'}, where rounding explains {most:.2e}: a wrong scale or count, "
                "or a truncating cast"
            )
        if rms > loudest:
            return (
                f"each element is within its limit, but together the errors are {rms:.3g} times what rounding "
                f"explains, and {loudest:.3g} is allowed: a coarse accumulator or approximation"
            )
        return ""

    def used(self, tally: Tally) -> float:
        if tally.mismatches:
            return tally.worst_ratio
        (slope, most), (rms, loudest) = self._slope(tally), self._noise(tally)
        return max(tally.worst_ratio, abs(slope) / most, rms / loudest)

    def _noise(self, tally: Tally) -> tuple[float, float]:
        """The RMS of error over standard deviation, and its limit. With one draw, that is an element's limit."""
        rms = SIGMAS * math.sqrt(tally.sums.get("noise", 0.0) / max(tally.judged, 1))
        return rms, max(_NOISE, math.sqrt(1 + (SIGMAS**2 - 1) / self._draws(tally)))

    def _slope(self, tally: Tally) -> tuple[float, float]:
        """Of error against golden, by weighted least squares, and its limit."""
        if not (signal := tally.sums.get("signal", 0.0)):
            return 0.0, math.inf
        sigma = 1 / SIGMAS / math.sqrt(signal)  # if no two elements shared an error
        shared = sigma * math.sqrt(tally.judged / self._draws(tally) - 1)
        return tally.sums["cross"] / signal, math.hypot(self._bias + SIGMAS * sigma, _SHARED_SIGMAS * shared)

    def _draws(self, tally: Tally) -> float:
        return max(1, min(self.bound.draws or math.inf, tally.judged))
