"""One call tests a kernel. Run it with `pytest examples/test_rms_norm.py`."""

import pytest
import torch

from pipeline.testing import assert_matches, check, device


def reference(x, gamma, eps):
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + eps) * gamma


def rms_norm(x, gamma, eps):  # on an NPU: torch_npu.npu_rms_norm(x, gamma, eps)[0]
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + eps).rsqrt() * gamma).to(x.dtype)


def inputs(dtype):
    x, gamma = torch.randn(33, 100), 1 + torch.randn(100) / 10
    return [x.to(device(), dtype), gamma.to(device(), dtype), 1e-6]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_forward(dtype):
    check(rms_norm, reference, inputs(dtype))


def test_backward():
    check(rms_norm, reference, inputs(torch.bfloat16), backward=True)


def test_a_result_that_is_already_there():
    given = inputs(torch.float16)
    assert_matches(rms_norm(*given), reference, given)
