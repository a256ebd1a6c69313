"""The torch half of `fft_c2c`."""

from typing import Any

import torch
from torch import Tensor

from pipeline.core.params import Params

ASCEND_API = "torch_sip.asd_fft_c2c"


def plain(x: Tensor, forward: bool) -> Any:
    axes = tuple(range(1, x.ndim))
    return torch.fft.fftn(x, dim=axes) if forward else torch.fft.ifftn(x, dim=axes, norm="forward")


def ascend(x: Tensor, forward: bool) -> Any:
    import torch_sip

    return torch_sip.asd_fft_c2c(x, forward)


def scratch(params: Params) -> tuple[str, ...]:
    """By the vendor's contract, a 1-D transform whose length is a power of two from 32768 on overwrites its input."""
    _, length, *further = params["shape"]
    return ("x",) if not further and length >= 32768 and length.bit_count() == 1 else ()
