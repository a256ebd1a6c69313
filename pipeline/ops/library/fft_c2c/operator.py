"""The unscaled discrete Fourier transform over every axis but the first."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pipeline.core.dtypes import DTYPES, FLOAT32, Array
from pipeline.core.errors import FieldError
from pipeline.core.judges import Bound, Output
from pipeline.core.tolerance import Tolerance
from pipeline.numerics.outputs import finite, fixed, make_bound, make_output
from pipeline.numerics.sum_error import HF32_ERROR, accumulator_dtype
from pipeline.ops.checking import at_least
from pipeline.ops.inputs import Input
from pipeline.ops.library.fft_c2c.transform import transform
from pipeline.ops.operator import Operator

COMPLEX64 = DTYPES["complex64"]
_LONGEST_DIRECT = 4096  # no kernel multiplies by a larger DFT matrix; it factors the length
_LONGEST_TRUNCATED = 256  # nor by a larger one than this on a matrix unit
_AXES = {2: ("batch", "frequency"), 3: ("batch", "row", "column"), 4: ("batch", "plane", "row", "column")}


@dataclass(frozen=True, kw_only=True)
class FftC2c(Operator):
    """The unscaled complex Fourier transform over every axis but the first."""

    name = "fft_c2c"
    vendor_api = "torch_sip.asd_fft_c2c"
    no_stress = ("layout",)  # the vendor's kernel is not known to take strided tensors
    example: ClassVar = {"shape": [3, 120]}

    shape: tuple[int, ...]  # the batch, then one to three lengths
    forward: bool = True

    def __post_init__(self) -> None:
        if len(self.shape) not in _AXES:
            raise FieldError("shape", f"expected the batch and then 1 to 3 lengths, got {list(self.shape)}")
        at_least(self, 1, "shape")

    def inputs(self) -> dict[str, Input]:
        return {"x": Input(self.shape, COMPLEX64)}

    def output_names(self) -> tuple[str, ...]:
        return ("y",)

    def golden(self, inputs: dict[str, Any], accumulator: str) -> dict[str, Output]:
        spectrum = transform(inputs["x"].bits(), np.complex64, forward=self.forward)
        if (spectrum.peak > FLOAT32.max).any():
            spectrum = transform(inputs["x"].bits(), np.complex128, forward=self.forward)
        bound = self._bound(spectrum.rms, math.sqrt(2) * spectrum.peak, accumulator)
        return {"y": make_output(spectrum.values, COMPLEX64, bound, axes=_AXES[len(self.shape)])}

    def _bound(self, rms: Array, peak: Array, accumulator: str) -> Bound:
        """Every input feeds every bin, so one signal has one scale. A DFT by matrix is the least accurate way."""
        dtype, lengths = accumulator_dtype(accumulator), self.shape[1:]
        terms = sum(2 * min(length, _LONGEST_DIRECT) for length in lengths)
        truncated = sum(2 * min(length, _LONGEST_TRUNCATED) for length in lengths) if dtype is FLOAT32 else 0
        rate = dtype.roundoff * (2 * math.sqrt(terms) + truncated / 8)
        if accumulator == "hf32":
            rate += HF32_ERROR * len(lengths)
        with np.errstate(all="ignore"):
            # Where one bin holds the energy (a constant, a tone), its terms are alike and its errors reach other bins.
            focus = np.minimum(finite(np.square(peak / rms) / math.prod(lengths)), 1)
            absolute = rate * (rms + peak * np.sqrt(focus) / 2 + 3 * 2.0**dtype.min_exponent * (rms > 0))
        drift = dtype.roundoff * terms / 2 * float(focus.max())
        return make_bound(absolute.reshape(-1, *(1 for _ in lengths)), relative=rate + drift)

    def vendor_tolerance(self) -> Tolerance:
        return fixed(1e-4, 1e-4)

    def kernel(self, x: Any) -> Any:
        import torch

        axes = tuple(range(1, x.ndim))
        return torch.fft.fftn(x, dim=axes) if self.forward else torch.fft.ifftn(x, dim=axes, norm="forward")

    def kernel_ascend(self, x: Any) -> Any:
        import torch_sip

        return torch_sip.asd_fft_c2c(x, self.forward)

    def may_change(self) -> tuple[str, ...]:
        """The vendor's 1-D kernel overwrites a power-of-two length from 32768 on, and the 2-D one calls it."""
        length = self.shape[-1]
        return ("x",) if len(self.shape) <= 3 and length >= 32768 and length.bit_count() == 1 else ()

    def unsupported(self, chip: str) -> str | None:
        if math.prod(self.shape) > 2**30:
            return "asd_fft_c2c takes at most 2^30 elements"
        for length in self.shape[1:]:
            if length > 2**27:
                return "asd_fft_c2c takes lengths of at most 2^27"
            if not _is_smooth(length, 199):
                return f"asd_fft_c2c takes no length with a prime factor above 199, such as {length}"
            if chip == "950" and (length > 256 or len(self.shape) == 3) and not _is_smooth(length, 19):
                return f"on 950, asd_fft_c2c takes no prime factor above 19 in 2-D or past 256, as in {length}"
        return None

    def cost(self) -> float:
        return math.prod(self.shape) * (160 + 5 * math.log2(math.prod(self.shape[1:])))


def _is_smooth(number: int, largest: int) -> bool:
    for factor in range(2, min(number, largest) + 1):
        while number % factor == 0:
            number //= factor
    return number == 1
