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
_SERVING_AN_NPU = ("PrivateUse1", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
_on_npu: list[Any] = []  # the calls in progress
_noticed: list[Any] = []


@contextmanager
def forbidding_silent_fallback() -> Iterator[None]:
    for name in _OPERATORS:
        watch(name)
    _noticed.clear()
    yield
    if _noticed:
        raise GoldenError(f"torch_npu fell back to the CPU for {_noticed[0]}")


@cache
def watch(name: str) -> Any:
    """Every call passes the key BackendSelect, one from C++ too. The registrations last as long as the result."""
    library: Any = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    if torch.__version__ >= "2.4" and (
        packet := getattr(torch.ops.aten, name, None)
    ):  # 2.4 lets a kernel pass a call on
        taken = torch._C.DispatchKey.CompositeImplicitAutograd, torch._C.DispatchKey.BackendSelect
        for operator in (getattr(packet, overload) for overload in packet.overloads()):
            if not any(map(operator.has_kernel_for_dispatch_key, taken)):
                library.impl(operator, partial(_passing, operator), "BackendSelect", with_keyset=True)
    return library


def _passing(operator: Any, keys: Any, *arguments: Any, **keywords: Any) -> Any:
    below = keys.remove(torch._C.DispatchKey.BackendSelect)
    if not keys.has(torch._C.DispatchKey.PrivateUse1):
        _noticed.extend(_on_npu)
        return operator.redispatch(below, *arguments, **keywords)
    if not any(operator.has_kernel_for_dispatch_key(getattr(torch._C.DispatchKey, key)) for key in _SERVING_AN_NPU):
        _noticed.append(operator)  # torch_npu's general fallback, which does not come by here on its way to the CPU
    _on_npu.append(operator)
    try:
        return operator.redispatch(below, *arguments, **keywords)
    finally:
        _on_npu.pop()
