"""Notice the operators that torch_npu computes on the CPU without its warning."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch

from pipeline.core.errors import GoldenError

# For some arguments, op-plugin's kernel copies to the host and calls the same operator there.
_OPERATORS = (
    *("scatter_reduce", "scatter_reduce_", "var", "var_mean", "std", "std_mean", "isin"),
    "_embedding_bag_per_sample_weights_backward",
    *(
        f"_upsample_{kind}{direction}"
        for kind in ("nearest_exact1d", "nearest_exact2d", "nearest_exact3d", "bilinear2d_aa", "bicubic2d_aa")
        for direction in ("", "_backward")
    ),
)
_on_npu: list[Any] = []  # the calls in progress
_noticed: list[Any] = []


@contextmanager
def forbidding_silent_fallback() -> Iterator[None]:
    _watch()
    _noticed.clear()
    yield
    if _noticed:
        raise GoldenError(f"torch_npu fell back to the CPU for {_noticed[0]}")


@cache
def _watch() -> Any:
    """Every call passes the key BackendSelect, one from C++ too. The registrations last as long as the result."""
    library: Any = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    if torch.__version__ >= "2.4":  # which lets a kernel pass a call on
        for packet in (getattr(torch.ops.aten, name) for name in _OPERATORS):
            for operator in (getattr(packet, overload) for overload in packet.overloads()):
                if not operator.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
                    library.impl(operator, partial(_passing, operator), "BackendSelect", with_keyset=True)
    return library


def _passing(operator: Any, keys: Any, *arguments: Any, **keywords: Any) -> Any:
    below = keys.remove(torch._C.DispatchKey.BackendSelect)
    if not keys.has(torch._C.DispatchKey.PrivateUse1):
        _noticed.extend(_on_npu)
        return operator.redispatch(below, *arguments, **keywords)
    _on_npu.append(operator)
    try:
        return operator.redispatch(below, *arguments, **keywords)
    finally:
        _on_npu.pop()
