"""Operations that are a few others, written as a kernel would compute them. They come before torch's own."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

FORMULAS: dict[str, Callable[..., Any]] = {}


def _formula(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        FORMULAS.update(dict.fromkeys(names, function))
        return function

    return register


def _times(factor: Any, tensor: Any) -> Any:
    return tensor if factor == 1 else tensor * factor


def _finite(x: Tensor) -> Tensor:
    return x.clamp(torch.finfo(x.dtype).min, torch.finfo(x.dtype).max)


@_formula("add")
def _add(a: Any, b: Any, alpha: Any = 1) -> Any:
    return NotImplemented if alpha == 1 else a + b * alpha


@_formula("sub")
def _sub(a: Any, b: Any, alpha: Any = 1) -> Any:
    return NotImplemented if alpha == 1 else a - b * alpha


@_formula("rsub")
def _rsub(a: Tensor, b: Any, alpha: Any = 1) -> Any:
    return -_times(alpha, a) + b


@_formula("div")
def _div(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "trunc" and torch.result_type(a, b).is_floating_point:
        return torch.div(a, b).trunc()
    return torch.floor_divide(a, b) if rounding_mode == "floor" else NotImplemented


@_formula("_softmax")
def _softmax(x: Tensor, dim: int, half_to_float: bool = False) -> Any:
    if not x.numel():
        return x.clone()
    powers = (x - x.amax(dim, keepdim=True)).exp()
    return powers / powers.sum(dim, keepdim=True)


@_formula("_safe_softmax")
def _safe_softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Any:
    """A row of -inf gives zeros. Any other has a sum of at least 1."""
    x = x.to(dtype or x.dtype)
    if not x.numel():
        return x.clone()
    powers = (x - _finite(x.amax(dim, keepdim=True))).exp()
    return powers / powers.sum(dim, keepdim=True).clamp_min(0.5)


@_formula("_log_softmax")
def _log_softmax(x: Tensor, dim: int, half_to_float: bool = False) -> Any:
    if not x.numel():
        return x.clone()
    shifted = x - x.amax(dim, keepdim=True)
    return shifted - shifted.exp().sum(dim, keepdim=True).log()


@_formula("logsumexp")
def _logsumexp(x: Tensor, dim: list[int], keepdim: bool = False) -> Any:
    if not x.numel() or not x.is_floating_point():
        return NotImplemented
    peak = _finite(x.amax(dim, keepdim=True))
    total = (x - peak).exp().sum(tuple(dim), keepdim=keepdim).log()
    return total + peak.reshape(total.shape)


@_formula("silu")
def _silu(x: Tensor) -> Any:
    return x * x.sigmoid()


@_formula("gelu")
def _gelu(x: Tensor, approximate: str = "none") -> Any:
    if approximate == "none":
        return 0.5 * x * (1 + (x * math.sqrt(0.5)).erf())
    return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh())


@_formula("var_mean")
def _var_mean(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    mean = x.mean(dim or None, keepdim=True)
    deviations = (x - mean).abs() if x.is_complex() else x - mean
    count = x.numel() // max(mean.numel(), 1) - (1 if correction is None else correction)
    variance = deviations.square().sum(dim or None, keepdim=keepdim) / max(count, 0)
    return variance, mean.reshape(variance.shape)


@_formula("std_mean")
def _std_mean(*args: Any, **kwargs: Any) -> Any:
    variance, mean = _var_mean(*args, **kwargs)
    return variance.sqrt(), mean


FORMULAS["var"] = lambda *args, **kwargs: _var_mean(*args, **kwargs)[0]
FORMULAS["std"] = lambda *args, **kwargs: _std_mean(*args, **kwargs)[0]


@_formula("native_layer_norm")
def _layer_norm(x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    axes = tuple(range(-len(shape), 0))
    mean = x.mean(axes, keepdim=True)
    deviations = x - mean
    rstd = (deviations.square().mean(axes, keepdim=True) + eps).rsqrt()
    y = deviations * rstd if weight is None else deviations * rstd * weight
    return (y if bias is None else y + bias).to(x.dtype), mean, rstd


@_formula("linalg_vector_norm")
def _norm(x: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    if ord != 2 or x.is_complex():
        return NotImplemented
    return x.to(dtype or x.dtype).square().sum(dim, keepdim=keepdim).sqrt()


def _plus_product(multiply: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def formula(start: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Any:
        product = _times(alpha, multiply(a, b))
        return product if beta == 0 else product + _times(beta, start)

    return formula


FORMULAS |= dict.fromkeys(("addmm", "addmv", "baddbmm"), _plus_product(torch.matmul))
FORMULAS["addbmm"] = _plus_product(lambda a, b: (a @ b).sum(0))
FORMULAS["addcmul"] = lambda start, a, b, value=1: start + _times(value, a * b)
FORMULAS["addcdiv"] = lambda start, a, b, value=1: start + _times(value, a / b)
FORMULAS["_int_mm"] = lambda a, b: a.int() @ b.int()
FORMULAS["aminmax"] = lambda x, dim=None, keepdim=False: tuple(
    extreme(x, () if dim is None else dim, keepdim) for extreme in (torch.amin, torch.amax)
)


@_formula("convolution")
def _convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> Any:
    if bias is None:
        return NotImplemented
    return torch.ops.aten.convolution(x, weight, None, *rest) + bias.reshape(-1, *[1] * (weight.ndim - 2))
