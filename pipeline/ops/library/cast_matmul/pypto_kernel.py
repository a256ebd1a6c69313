"""A fused cast and matmul in PyPTO, which has no ready-made one.

PyPTO compiles `_blocks` from its source text, so that function keeps to plain loops, branches and slices.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from inspect import signature
from typing import Any

import pypto

# A scope above 5000 keeps the cast's result on the chip, going from the vector unit straight into the cube's L1.
FUSED_SCOPE = 10000

_TYPES = {"float16": "DT_FP16", "bfloat16": "DT_BF16", "float32": "DT_FP32", "int8": "DT_INT8", "int32": "DT_INT32"}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """PyPTO caches compiled kernels by this object's text, so it names the shapes and input types too."""

    m: int
    k: int
    n: int
    a_type: Any
    b_type: Any
    matmul_type: Any
    out_type: Any
    rounding: Any
    a_trans: bool
    b_trans: bool
    block_rows: int
    block_columns: int
    cube_tile: list[list[int]]
    a_vec_tile: list[int]
    b_vec_tile: list[int]
    extend_params: dict[str, Any] | None
    scope: int = FUSED_SCOPE

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Plan":
        rows, columns = params["view_shape"] or (128, 128)
        trans_mode = params["extend_params"].get("trans_mode")
        return cls(
            **{name: params[name] for name in ("m", "k", "n", "a_trans", "b_trans")},
            **{f"{name}_type": getattr(pypto, _TYPES[params[f"{name}_dtype"]]) for name in ("a", "b", "matmul", "out")},
            rounding=pypto.CastMode.CAST_TRUNC if params["matmul_dtype"] == "int8" else pypto.CastMode.CAST_NONE,
            block_rows=rows,
            block_columns=columns,
            cube_tile=params["cube_tile"] or [[128, 128], [64, 64], [128, 128]],
            a_vec_tile=params["a_vec_tile"] or [64, 64],
            b_vec_tile=params["b_vec_tile"] or [64, 64],
            extend_params={"trans_mode": getattr(pypto.TransMode, trans_mode)} if trans_mode else None,
        )


def _blocks(a: pypto.Tensor(), b: pypto.Tensor(), out: pypto.Tensor(), plan: Plan):  # type: ignore[no-untyped-def,valid-type]
    """Each block of `out` comes from whole-K strips of `a` and `b`. PyPTO clips slices at a tensor's edge."""
    rows = plan.block_rows
    columns = plan.block_columns
    pypto.set_cube_tile_shapes(*plan.cube_tile)
    pypto.set_pass_options(sg_set_scope=plan.scope)
    for i in pypto.loop(0, (plan.m + rows - 1) // rows, 1, name="ROW_BLOCKS", idx_name="i"):
        for j in pypto.loop(0, (plan.n + columns - 1) // columns, 1, name="COLUMN_BLOCKS", idx_name="j"):
            top = i * rows
            left = j * columns
            if plan.a_trans:  # noqa: SIM108
                a_strip = a[:, top : top + rows]
            else:
                a_strip = a[top : top + rows, :]
            if plan.b_trans:  # noqa: SIM108
                b_strip = b[left : left + columns, :]
            else:
                b_strip = b[:, left : left + columns]
            if plan.a_type != plan.matmul_type:
                pypto.set_vec_tile_shapes(*plan.a_vec_tile)
                a_operand = pypto.cast(a_strip, plan.matmul_type, plan.rounding)
            else:
                a_operand = a_strip
            if plan.b_type != plan.matmul_type:
                pypto.set_vec_tile_shapes(*plan.b_vec_tile)
                b_operand = pypto.cast(b_strip, plan.matmul_type, plan.rounding)
            else:
                b_operand = b_strip
            out[top : top + rows, left : left + columns] = pypto.matmul(
                a_operand,
                b_operand,
                plan.out_type,
                a_trans=plan.a_trans,
                b_trans=plan.b_trans,
                extend_params=plan.extend_params,
            )
    pypto.set_pass_options(sg_set_scope=-1)


# Left to itself, PyPTO may choose its simulator, which returns without writing the output.
_compiled = pypto.frontend.jit(runtime_options={"run_mode": pypto.RunMode.NPU})(_blocks)
# The vendor's own test of the fused path sets this option, which release 0.2.0 does not have.
_CAN_SLICE = "enable_slice" in signature(pypto.set_pass_options).parameters


def launch(a: Any, b: Any, out: Any, plan: Plan) -> None:
    with pypto.options(pass_options={"enable_slice": True}) if _CAN_SLICE else nullcontext():
        _compiled(a, b, out, plan)
