"""Stands in for torch_sip, with the schemas that its bindings register."""

import os

import numpy as np
import torch
from fake_npu import IS_950, Queue, allocate, launched, operator

if os.environ.get("FAKE_NO_ASDSIP"):
    raise ImportError("libasdsip.so: cannot open shared object file: No such file or directory")

__version__ = "0.1.0"
_library = torch.library.Library("torch_sip", "DEF")


def _from_storage_start(tensor):
    return tensor.as_strided(tensor.shape, tensor.stride(), 0)


@operator(
    _library,
    "asd_blas_cgemv_batched(Tensor A, Tensor x, Tensor(a!) y, Scalar alpha, Scalar beta, int trans) -> Tensor(a!)",
)
def _cgemv(a, x, y, alpha, beta, trans):
    """Discards alpha, beta and storage offsets. The library checks its arguments on the queue."""
    assert a.dtype == x.dtype == y.dtype and a.dtype in (torch.complex64, torch.complex32)
    if not launched("cgemv_batched"):
        return y
    if IS_950 or a.shape[1:] != (y.shape[1], x.shape[1]) or max(a.shape[1:]) > 32:
        Queue.fail("asdBlasCgemvBatched failed")
        return y
    a, x = (_from_storage_start(item).to(torch.complex64) for item in (a, x))
    product = torch.einsum("bnm,bn->bm" if trans else "bmn,bn->bm", a.conj_physical() if trans == 2 else a, x)
    _from_storage_start(y).copy_(product)
    return y


@operator(_library, "asd_fft_c2c(Tensor input, bool is_forward) -> Tensor")
def _fft(x, is_forward):
    assert x.dtype == torch.complex64 and 2 <= x.ndim <= 4
    y = allocate(x.shape, x.dtype)
    if launched("fft_c2c"):
        data, axes = _from_storage_start(x).numpy(), range(1, x.ndim)
        y.numpy()[...] = np.fft.fftn(data, axes=axes) if is_forward else np.fft.ifftn(data, axes=axes, norm="forward")
        if x.ndim == 2 and x.shape[1] >= 32768 and x.shape[1].bit_count() == 1:
            x.copy_(y)  # used as workspace
    return y


def asd_blas_cgemv_batched(mat_a, vec_x, vec_y, alpha=1.0, beta=0.0, trans="N"):
    code = "NTC".index(trans.upper())
    return torch.ops.torch_sip.asd_blas_cgemv_batched(mat_a, vec_x, vec_y, complex(alpha), complex(beta), code)


def asd_fft_c2c(input_tensor, is_forward=True):
    return torch.ops.torch_sip.asd_fft_c2c(input_tensor, is_forward)
