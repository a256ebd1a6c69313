"""The torch half of `cast_matmul`."""

from typing import Any

import torch
from torch import Tensor

ASCEND_API = "pypto.matmul"


def plain(a: Tensor, b: Tensor, a_trans: bool, b_trans: bool, matmul_dtype: str, out_dtype: str) -> Tensor:
    left, right = _operand(a.T if a_trans else a, matmul_dtype), _operand(b.T if b_trans else b, matmul_dtype)
    product = left @ right
    return (product.long() if matmul_dtype == "int8" else product).to(getattr(torch, out_dtype))


def _operand(matrix: Tensor, dtype: str) -> Tensor:
    """Cast, then widen to the accumulator. GPUs have no integer matmul, but float64 sums int8 products exactly."""
    if dtype != "int8":
        return matrix.to(getattr(torch, dtype)).float()
    whole = matrix.double().nan_to_num(0, 0, 0).trunc()
    return whole.fmod(256).long().to(torch.int8).double()  # wraps, where a direct conversion is undefined


def ascend(a: Tensor, b: Tensor, out: Tensor, **params: Any) -> None:
    from pipeline.ops.library.cast_matmul import pypto_kernel

    pypto_kernel.launch(a, b, out, pypto_kernel.Plan.of(params))
