"""Stands in for torch_sip, which is built from source against CANN."""

import os

import numpy as np
import torch
from device import IS_950, fail, launched, on_host

if os.environ.get("STAND_IN_NO_ASDSIP"):
    raise ImportError("libasdsip.so: cannot open shared object file: No such file or directory")

__version__ = "0.1.0"


def asd_blas_cgemv_batched(mat_a, vec_x, vec_y, alpha=1.0, beta=0.0, trans="N"):
    """Discards alpha and beta. The library checks its arguments on the queue."""
    assert mat_a.dtype == vec_x.dtype == vec_y.dtype and mat_a.dtype in (torch.complex64, torch.complex32)
    if not launched("cgemv_batched"):
        return vec_y
    if IS_950 or mat_a.shape[1:] != (vec_y.shape[1], vec_x.shape[1]) or max(mat_a.shape[1:]) > 32:
        fail("asdBlasCgemvBatched failed")
        return vec_y
    a, x = (on_host(each).to(torch.complex64) for each in (mat_a, vec_x))
    product = torch.einsum("bmn,bn->bm" if trans == "N" else "bnm,bn->bm", a.conj_physical() if trans == "C" else a, x)
    on_host(vec_y).copy_(product)
    return vec_y


def asd_fft_c2c(input_tensor, is_forward=True):
    assert input_tensor.dtype == torch.complex64 and 2 <= input_tensor.ndim <= 4
    result = torch.empty_like(input_tensor)
    if launched("fft_c2c"):
        x, y, axes = on_host(input_tensor).numpy(), on_host(result).numpy(), range(1, result.ndim)
        y[...] = np.fft.fftn(x, axes=axes) if is_forward else np.fft.ifftn(x, axes=axes, norm="forward")
        if x.ndim == 2 and x.shape[1] >= 32768 and x.shape[1].bit_count() == 1:
            x[...] = y  # used as workspace
    return result
