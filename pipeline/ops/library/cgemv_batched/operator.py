"""y = alpha * op(a) @ x + beta * y, for each matrix of a batch."""

import cmath
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from pipeline.core.dtypes import DTYPES, Array, DType, decode
from pipeline.core.errors import FieldError
from pipeline.core.judges import Output
from pipeline.core.parallel import ranges
from pipeline.core.tolerance import Tolerance
from pipeline.numerics.blocks import BLOCK, map_blocks, row_blocks
from pipeline.numerics.outputs import finite, fixed, make_bound, make_output
from pipeline.numerics.sum_error import (
    NO_ERROR,
    SHORT_SUM,
    SumError,
    accumulator_dtype,
    spread,
    sum_error,
    sums_are_exact,
)
from pipeline.ops.checking import at_least, one_of
from pipeline.ops.inputs import Input
from pipeline.ops.operator import Operator

COMPLEX64, COMPLEX32 = DTYPES["complex64"], DTYPES["complex32"]
_VENDOR = {COMPLEX64: fixed(1e-4, 1e-4), COMPLEX32: fixed(1e-2, 1e-2)}


@dataclass(frozen=True, kw_only=True)
class CgemvBatched(Operator):
    """y = alpha * op(a) @ x + beta * y for a batch of complex matrices, in place."""

    name = "cgemv_batched"
    vendor_api = "torch_sip.asd_blas_cgemv_batched"
    no_stress = ("layout",)  # the vendor's kernel is not known to take strided tensors
    example: ClassVar = {"batch": 3, "m": 13, "n": 7}

    batch: int
    m: int
    n: int
    trans: Literal["N", "T", "C"] = "N"
    alpha: complex = 1 + 0j
    beta: complex = 0j
    dtype: DType = COMPLEX64

    def __post_init__(self) -> None:
        at_least(self, 1, "batch", "m", "n")
        one_of(self, "dtype", COMPLEX64, COMPLEX32)
        for name in ("alpha", "beta"):
            if not cmath.isfinite(getattr(self, name)):
                raise FieldError(name, "must be finite")

    @property
    def lengths(self) -> tuple[int, int]:
        """Of x and of y."""
        return (self.n, self.m) if self.trans == "N" else (self.m, self.n)

    def inputs(self) -> dict[str, Input]:
        x_length, y_length = self.lengths
        return {
            "a": Input((self.batch, self.m, self.n), self.dtype),
            "x": Input((self.batch, x_length), self.dtype),
            "y": Input((self.batch, y_length), self.dtype),
        }

    def output_names(self) -> tuple[str, ...]:
        return ("y",)

    def golden(self, inputs: dict[str, Any], accumulator: str) -> dict[str, Output]:
        a, x = inputs["a"].bits(), inputs["x"].values().astype(np.complex128)
        with np.errstate(all="ignore"):
            # As in BLAS, an operand that is multiplied by zero is not read, so its NaNs do not spread.
            values, bound, rate = np.zeros((self.batch, self.lengths[1]), np.complex128), np.zeros((1, 1)), 0.0
            if self.alpha:
                values, norms = self._products(a, x)
                error = self._sum_error(a, x, values, norms, accumulator)
                bound, rate = abs(self.alpha) * error.absolute(norms), error.rate
            if self.alpha != 1 or self.beta:
                rate += 4 * accumulator_dtype(accumulator).roundoff  # alpha and beta are rounded, as are their products
                values = values if self.alpha == 1 else self.alpha * values
            if self.beta:
                start = self.beta * inputs["y"].values().astype(np.complex128)
                # The sum may start from beta * y, and the two parts may cancel.
                bound = bound + rate * (np.abs(values) + np.abs(start) - np.abs(values + start))
                values += start
        details = {"axes": ("batch", "row"), "overwrites": "y"}
        return {"y": make_output(values, self.dtype, make_bound(bound, relative=rate), **details)}

    def _products(self, a: Array, x: Array) -> tuple[Array, Array]:
        """op(a) @ x, and the root of each element's sum of squared terms."""
        weights = np.square(x.real) + np.square(x.imag)
        if self.trans == "C":
            x = x.conj()  # conj(a).T @ x is conj(a.T @ conj(x)), which leaves the large operand as it is

        def multiply(batches: slice, rows: slice) -> tuple[Array, Array]:
            block = decode(a[batches, rows], self.dtype).astype(np.complex128)
            parts = block.view(np.float64)
            if self.trans == "N":
                sums = (block @ x[batches, :, None])[..., 0]
                return sums, (np.square(parts, out=parts) @ weights[batches].repeat(2, axis=1)[..., None])[..., 0]
            sums = (x[batches, None, rows] @ block)[:, 0]
            squares = (weights[batches, None, rows] @ np.square(parts, out=parts))[:, 0]
            return sums, squares[:, ::2] + squares[:, 1::2]

        def work(span: tuple[slice, int, int]) -> tuple[Array, Array]:
            batches, first, last = span
            sums, squares = np.zeros_like(values[batches]), np.zeros_like(norms[batches])
            for low, high in ranges(last, max(1, BLOCK // 2 // self.n), first):
                place = slice(low, high) if self.trans == "N" else slice(None)
                more_sums, more_squares = multiply(batches, slice(low, high))
                sums[:, place] += more_sums
                squares[:, place] += more_squares
            return sums, squares

        values, norms = np.zeros((self.batch, self.lengths[1]), np.complex128), np.zeros((self.batch, self.lengths[1]))
        if self.batch * self.m * self.n <= BLOCK:
            values, norms = multiply(slice(None), slice(None))
        else:
            # A few large matrices are shared out by rows.
            step = -(-self.m // max(1, min(16 // self.batch, self.m * self.n // BLOCK)))
            spans = [(b, *rows) for b in row_blocks(self.batch, 2 * self.m * self.n) for rows in ranges(self.m, step)]
            for (batches, _, _), (sums, squares) in zip(spans, map_blocks(work, spans), strict=True):
                values[batches] += sums
                norms[batches] += squares
        return values.conj() if self.trans == "C" else values, np.sqrt(norms)

    def _sum_error(self, a: Array, x: Array, values: Array, norms: Array, accumulator: str) -> SumError:
        terms = 2 * x.shape[1]  # real products in the real part, and in the imaginary one
        if terms <= SHORT_SUM:
            return sum_error(terms, accumulator, self.dtype)
        if sums_are_exact(a if self.dtype.paired else a.view(np.float32), x.view(np.float64), terms, accumulator):
            return NO_ERROR
        batches, rows = np.divmod(spread(np.abs(values) / norms, 8), values.shape[1])
        some_a = decode(a[batches, rows] if self.trans == "N" else a[batches, :, rows], self.dtype)
        products = finite((some_a.conj() if self.trans == "C" else some_a) * x[batches])
        return sum_error(terms, accumulator, self.dtype, np.concatenate([products.real, products.imag]))

    def is_no_op(self) -> bool:
        return self.alpha == 0 and self.beta == 1

    def vendor_tolerance(self) -> Tolerance:
        return _VENDOR[self.dtype]

    def kernel(self, a: Any, x: Any, y: Any) -> None:
        import torch

        matrices = a.to(torch.complex64)
        matrices = {"N": matrices, "T": matrices.mT, "C": matrices.mH}[self.trans]
        result = torch.zeros_like(y, dtype=torch.complex64)
        if self.alpha:
            result += self.alpha * torch.bmm(matrices, x.to(torch.complex64)[..., None])[..., 0]
        if self.beta:
            result += self.beta * y.to(torch.complex64)
        torch.view_as_real(y).copy_(torch.view_as_real(result))

    def kernel_ascend(self, a: Any, x: Any, y: Any) -> Any:
        import torch_sip

        return torch_sip.asd_blas_cgemv_batched(a, x, y, alpha=self.alpha, beta=self.beta, trans=self.trans)

    def unsupported(self, chip: str) -> str | None:
        if chip == "950":
            return "asd_blas_cgemv_batched does not run on 950"
        if self.alpha != 1 or self.beta != 0:
            return "asd_blas_cgemv_batched silently ignores alpha and beta; only alpha = 1 and beta = 0 can be tested"
        if max(self.m, self.n) > 32:
            return "asd_blas_cgemv_batched takes m and n of at most 32"
        if not 2 <= self.batch <= 314496:
            return "asd_blas_cgemv_batched takes a batch of 2 to 314496"
        if self.trans != "N" and self.m != self.n:
            return (
                f"torch_sip takes trans {self.trans} only for square matrices; others are refused or overrun a buffer"
            )
        return None

    def golden_bytes(self) -> int:
        return 10 * self.batch * self.lengths[1]
