"""The torch half of `cgemv_batched`."""

from typing import Any

import torch
from torch import Tensor

ASCEND_API = "torch_sip.asd_blas_cgemv_batched"


def plain(a: Tensor, x: Tensor, y: Tensor, trans: str, alpha: complex, beta: complex) -> None:
    matrices = a.to(torch.complex64)
    matrices = {"N": matrices, "T": matrices.mT, "C": matrices.mH}[trans]
    # As in BLAS, what is scaled by zero is not read.
    result = torch.zeros_like(y, dtype=torch.complex64)
    if alpha:
        result += alpha * torch.bmm(matrices, x.to(torch.complex64)[..., None])[..., 0]
    if beta:
        result += beta * y.to(torch.complex64)
    torch.view_as_real(y).copy_(torch.view_as_real(result))


def ascend(a: Tensor, x: Tensor, y: Tensor, trans: str, alpha: complex, beta: complex) -> Any:
    import torch_sip

    return torch_sip.asd_blas_cgemv_batched(a, x, y, alpha=alpha, beta=beta, trans=trans)
