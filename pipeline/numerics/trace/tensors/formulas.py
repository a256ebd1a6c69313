"""Operations that are a few others, written as a kernel would compute them. They come before torch's own."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

FORMULAS: dict[str, Callable[..., Any]] = {}
_NEAREST, _ZEROS, _REFLECTION = 1, 0, 2  # aten's numbers for an interpolation and two paddings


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


@_formula("special_entr")
def _entr(x: Tensor) -> Any:
    """A probability that underflows does not turn negative, where this function is -inf."""
    return NotImplemented if (x < 0).any() else -torch.xlogy(x, x)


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
        scaled = _times(alpha, multiply(a, b))
        return scaled if beta == 0 else scaled + _times(beta, start)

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
    if bias is not None:
        return torch.ops.aten.convolution(x, weight, None, *rest) + bias.reshape(-1, *[1] * (weight.ndim - 2))
    *sizes, transposed, _, groups = rest
    if transposed or not any(sizes[1]) or not (weight.isinf().any() or weight.isnan().any()):
        return NotImplemented
    stride, padding, dilation = (list(each) * ((x.ndim - 2) // len(each)) for each in sizes)
    return _over_padding(x, weight, stride, padding, dilation, groups)


def _over_padding(
    x: Tensor, weight: Tensor, stride: list[int], padding: list[int], dilation: list[int], groups: int
) -> Tensor:
    """A weight that is not finite makes NaN of the padding, unless the kernel skips it. Either result is right."""
    convolve = (F.conv1d, F.conv2d, F.conv3d)[x.ndim - 3]
    margins = [each for each in reversed(padding) for _ in range(2)]
    padded = convolve(F.pad(x, margins), weight, None, stride, 0, dilation, groups)
    doubtful = padded.isnan()
    products = []
    for tap in product(*map(range, weight.shape[2:])):
        one: Any = (..., *(slice(at, at + 1) for at in tap))
        spans = zip(tap, dilation, stride, padded.shape[2:], strict=True)
        window: Any = (..., *(slice(at * gap, at * gap + step * count, step) for at, gap, step, count in spans))
        products.append(F.pad(convolve(x, weight[one], groups=groups), margins)[window][doubtful])
    places = doubtful.flatten().nonzero().flatten()
    # Two writes to one place are two right answers.
    both = torch.cat([torch.stack(products).sum(0), padded[doubtful]])
    return padded.flatten().index_put((places.repeat(2),), both).reshape(padded.shape)


@_formula("grid_sampler_2d", "grid_sampler_3d")
def _nearest_sample(x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Any:
    """Each coordinate is rounded in the open, so that one near half-way may go to either side."""
    if mode != _NEAREST or grid.isnan().any() or grid.isinf().any():
        return NotImplemented
    indices = []
    for size, along in zip(x.shape[2:], reversed(grid.unbind(-1)), strict=True):
        start, span = (0.0, size - 1) if align_corners else (-0.5, size)
        place = (along + 1) * (span / 2)
        if padding == _REFLECTION and span:
            place = span - (place.abs() % (2 * span) - span).abs()
        ends = (-1, size) if padding == _ZEROS else (0, size - 1)
        indices.append((place + start).clamp(*ends).round().long())
    picks: Any = (torch.arange(len(x)).reshape(-1, *[1] * len(indices)), slice(None), *indices)
    bordered = F.pad(x, (0, 2) * len(indices))  # an index just outside, at either end, finds zeros
    return bordered[picks].movedim(-1, 1).contiguous()
