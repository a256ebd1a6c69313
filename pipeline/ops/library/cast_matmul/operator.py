"""out = cast(a) @ cast(b), each operand stored either way round."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from pipeline.core.dtypes import BFLOAT16, DTYPES, FLOAT16, FLOAT32, DType
from pipeline.core.errors import FieldError, unknown
from pipeline.core.judges import Bound, Output
from pipeline.core.tolerance import Tolerance
from pipeline.numerics.matmul import multiply, widen
from pipeline.numerics.outputs import fixed, make_bound, make_output
from pipeline.ops.checking import at_least, one_of
from pipeline.ops.inputs import Fill, Input, Normal, Uniform
from pipeline.ops.operator import Operator

INT8, INT32 = DTYPES["int8"], DTYPES["int32"]
_OUT_DTYPES = {FLOAT16: (FLOAT16, FLOAT32), BFLOAT16: (BFLOAT16, FLOAT32), FLOAT32: (FLOAT32,), INT8: (INT32,)}
_VENDOR = {FLOAT16: fixed(1e-3, 1e-3), FLOAT32: fixed(1e-3, 1e-3), BFLOAT16: fixed(1e-2, 1e-2), INT32: fixed(0, 0)}
# What pypto.cast can make of each dtype on 950.
_CASTS = {FLOAT32: (FLOAT16, BFLOAT16), FLOAT16: (FLOAT32, INT8), BFLOAT16: (FLOAT32, FLOAT16), INT8: (FLOAT16,)}
_TRANS_MODES = ("CAST_NONE", "CAST_RINT", "CAST_ROUND")  # the last two round float32 operands to TF32

Pair = tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class CastMatmul(Operator):
    """Cast two matrices to one dtype, and multiply them."""

    name = "cast_matmul"
    vendor_api = "pypto.matmul"
    no_stress = ("layout",)  # the vendor's kernel is not known to take strided tensors
    example: ClassVar = {
        "m": 33,
        "k": 200,
        "n": 70,
        "a_dtype": "float32",
        "b_dtype": "float16",
        "matmul_dtype": "float16",
        "out_dtype": "float32",
    }

    m: int
    k: int
    n: int
    a_dtype: DType
    b_dtype: DType
    matmul_dtype: DType
    out_dtype: DType
    a_trans: bool = False
    b_trans: bool = False
    view_shape: Pair | None = None  # the block of the output that one step of the kernel's loops makes
    cube_tile: tuple[Pair, Pair, Pair] | None = None  # the L0 and L1 sizes for m, k and n
    a_vec_tile: Pair | None = None
    b_vec_tile: Pair | None = None
    extend_params: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        at_least(self, 1, "m", "k", "n", "view_shape", "a_vec_tile", "b_vec_tile")
        for name in ("a_dtype", "b_dtype", "matmul_dtype"):
            one_of(self, name, *_OUT_DTYPES)
        one_of(self, "out_dtype", *_OUT_DTYPES[self.matmul_dtype])
        if self.cube_tile and min(map(min, self.cube_tile)) < 1:
            raise FieldError("cube_tile", "every size must be at least 1")
        # PyPTO's other keys (a bias, a scale, ReLU) would change the answer.
        for key, value in self.extend_params.items():
            if key != "trans_mode":
                raise FieldError("extend_params", unknown("key", key, ["trans_mode"]))
            if (mode := str(value).upper().removeprefix("TRANSMODE.")) not in _TRANS_MODES:
                raise FieldError("extend_params", unknown("trans_mode", value, _TRANS_MODES))
            object.__setattr__(self, "extend_params", {key: mode})

    def inputs(self) -> dict[str, Input]:
        a_shape = (self.k, self.m) if self.a_trans else (self.m, self.k)
        b_shape = (self.n, self.k) if self.b_trans else (self.k, self.n)
        return {
            "a": Input(a_shape, self.a_dtype, self._fill(self.a_dtype)),
            "b": Input(b_shape, self.b_dtype, self._fill(self.b_dtype)),
        }

    def _fill(self, dtype: DType) -> Fill:
        if dtype is INT8:
            return Uniform(-7, 7) if self.out_dtype is FLOAT16 else Uniform(-128, 127)  # the sums stay finite
        # Floats cast to int8 must have a whole part to keep and a fraction to lose.
        return Uniform(-127, 127) if self.matmul_dtype is INT8 else Normal()

    def output_names(self) -> tuple[str, ...]:
        return ("out",)

    def golden(self, inputs: dict[str, Any], accumulator: str) -> dict[str, Output]:
        a, b = widen(inputs["a"], self.matmul_dtype), widen(inputs["b"], self.matmul_dtype)
        a, b = a.T if self.a_trans else a, b.T if self.b_trans else b
        if self.matmul_dtype is INT8:
            values, bound = (a @ b).astype(np.int64), Bound()  # exact: float64 holds 2^39 products of int8
        else:
            if accumulator == "float32" and self.extend_params.get("trans_mode", "CAST_NONE") != "CAST_NONE":
                accumulator = "hf32"
            product = multiply(a, b, accumulator, self.matmul_dtype)
            first, *rest = product.norms
            values, bound = (
                product.values,
                make_bound(product.error.absolute(first), *rest, relative=product.error.rate),
            )
        details = {"axes": ("row", "column"), "tiles": self._tiles()}
        return {"out": make_output(values, self.out_dtype, bound, **details)}

    def _tiles(self) -> dict[str, tuple[int, ...]]:
        cube = (self.cube_tile[0], self.cube_tile[2]) if self.cube_tile else ((), ())
        view = [(size,) for size in self.view_shape] if self.view_shape else ((), ())
        sizes = [tuple(sorted({*some, *more})) for some, more in zip(cube, view, strict=True)]
        return {axis: tile for axis, tile in zip(("row", "column"), sizes, strict=True) if tile}

    def vendor_tolerance(self) -> Tolerance:
        return _VENDOR[self.out_dtype]

    def kernel(self, a: Any, b: Any) -> Any:
        import torch

        def operand(matrix: Any) -> Any:
            """Cast, then widen. GPUs have no integer matmul, but float64 sums int8 products exactly."""
            if self.matmul_dtype is not INT8:
                return matrix.to(getattr(torch, self.matmul_dtype.name)).float()
            whole = matrix.double().nan_to_num(0, 0, 0).trunc()
            return whole.fmod(256).long().to(torch.int8).double()  # wraps, where a direct conversion is undefined

        product = operand(a.T if self.a_trans else a) @ operand(b.T if self.b_trans else b)
        return (product.long() if self.matmul_dtype is INT8 else product).to(getattr(torch, self.out_dtype.name))

    def kernel_ascend(self, a: Any, b: Any, out: Any) -> None:
        from pipeline.ops.library.cast_matmul import pypto_kernel

        pypto_kernel.launch(a, b, out, pypto_kernel.Plan.of(self.params()))

    def unsupported(self, chip: str) -> str | None:
        if chip != "950":
            return "PyPTO's fused cast and matmul runs only on 950"
        for dtype in (self.a_dtype, self.b_dtype):
            if self.matmul_dtype not in (dtype, *_CASTS[dtype]):
                return f"pypto.cast cannot convert {dtype.name} to {self.matmul_dtype.name}"
        if max(self.m if self.a_trans else self.k, self.k if self.b_trans else self.n) > 65535:
            return "pypto.matmul takes an inner axis of at most 65535"
        aligned = 32 if self.matmul_dtype is INT8 else 16
        for axis, (level0, level1) in zip("mkn", self.cube_tile or (), strict=False):
            if level1 % level0:
                return f"PyPTO needs the L1 size of a cube tile to be a multiple of its L0 size, unlike that for {axis}"
            # The vendor's own int8 case has an m tile of 176, so that axis is not held to the documented alignment.
            if axis != "m" and level0 % aligned:
                return f"PyPTO needs the cube tile for {axis} to be a multiple of {aligned} elements"
        return None

    def golden_bytes(self) -> int:
        return 4 * self.m * self.n

    def cost(self) -> float:
        return 2.0 * self.m * self.k * self.n + super().cost()
