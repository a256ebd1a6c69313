"""Stands in for PyPTO by running a kernel's Python as it is. It has release 0.2.0's options."""

from enum import Enum
from types import SimpleNamespace

import torch
from device import IS_950, launched, on_host

__version__ = "0.2.0"
DT_FP16, DT_BF16, DT_FP32, DT_INT8, DT_INT32 = torch.float16, torch.bfloat16, torch.float32, torch.int8, torch.int32
RunMode = Enum("RunMode", "NPU SIM")
CastMode = Enum("CastMode", "CAST_NONE CAST_TRUNC")
TransMode = Enum("TransMode", "CAST_NONE CAST_RINT CAST_ROUND")
_set = {}


class Tensor:
    pass


def _jit(*, runtime_options=None):
    def decorate(kernel):
        def run(*args):
            if (runtime_options or {}).get("run_mode") is not RunMode.NPU:
                return  # the simulator leaves the output untouched
            _set.clear()
            if launched("cast_matmul"):
                kernel(*(on_host(arg) if isinstance(arg, torch.Tensor) else arg for arg in args))

        return run

    return decorate


frontend = SimpleNamespace(jit=_jit)


def loop(start, stop, step, *, name, idx_name):
    return range(start, stop, step)


def set_pass_options(*, sg_set_scope=None):
    _set["fused"] = (sg_set_scope or 0) > 5000


def set_cube_tile_shapes(m, k, n, enable_split_k=False):
    assert all(l1 % l0 == 0 for l0, l1 in (m, k, n))
    _set["cube"] = True


def set_vec_tile_shapes(*dims):
    _set["vec"] = dims


def cast(input, dtype, mode=CastMode.CAST_NONE):
    assert len(_set.pop("vec")) == input.ndim
    return input.to(dtype)


def matmul(input, mat2, out_dtype, *, a_trans=False, b_trans=False, c_matrix_nz=False, extend_params=None):
    assert _set["cube"] and input.dtype == mat2.dtype
    assert _set["fused"] and IS_950, "only the 950 compiles the fused path"
    wide = torch.int32 if input.dtype == torch.int8 else torch.float32
    return ((input.T if a_trans else input).to(wide) @ (mat2.T if b_trans else mat2).to(wide)).to(out_dtype)
