"""aten's operations whose arguments must be understood."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.numerics.trace import functions, linear, moves, pointwise, steps, sums
from pipeline.numerics.trace.error import Value
from pipeline.numerics.trace.front import converted
from pipeline.numerics.trace.secants import shaken
from pipeline.numerics.trace.tensors.memory import TORCH, array_of, numpy_type, tensor_of
from pipeline.numerics.trace.tensors.operations import (
    _SIZES,
    aten,
    call,
    primitive,
    read,
)
from pipeline.numerics.trace.tracer import Tracer
from pipeline.numerics.trace.widths import widened


def _to_copy(tracer: Tracer, name: str, operation: Any, x: Tensor, *, dtype: Any = None, **layout: Any) -> Any:
    target = numpy_type(dtype or x.dtype)
    copy = converted(tracer, TORCH, array_of(x), target)
    if (wanted := layout.get("memory_format")) not in (None, torch.preserve_format):
        return primitive(tracer, "clone", aten.clone.default, (copy,), {"memory_format": wanted})
    return copy


def _arguments(operation: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    arguments = operation._schema.arguments
    defaults = {each.name: each.default_value for each in arguments}
    return defaults | {each.name: given for each, given in zip(arguments, args, strict=False)} | dict(kwargs)


def _rank(tracer: Tracer, name: str, operation: Any, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    given = _arguments(operation, (x, *args), kwargs)
    if ("dim" not in given) or not x.numel():
        return NotImplemented
    (data, error), dtype = read(tracer, x)
    data, axis = widened(data), given["dim"]
    found = operation(tensor_of(data), *args, **kwargs)
    indices = array_of(found if name.startswith("arg") else found[1])
    if axis is None or not data.ndim:
        error = error if error.uniform else error.sized(0.0, Value(data, error).full_variance().reshape(-1))
        data, axis = data.reshape(-1), 0
    single = name not in ("topk", "sort", "kthvalue", "median")
    order: dict[str, Any] = {
        "descending": bool(name.endswith("max") or given.get("largest") or given.get("descending")),
        "stable": single or bool(given.get("stable")),
        "nan_first": single,
        "cuts": None if given.get("sorted", True) else (),
    }
    picks = indices.reshape(*data.shape[: axis % data.ndim], -1, *data.shape[axis % data.ndim + 1 :])
    slot: Any = ...
    if name in ("kthvalue", "median"):
        if np.isnan(data).any():
            return call(tracer, moves.choose, name, operation, (x, *args), kwargs)
        k = given.get("k", (data.shape[axis] + 1) // 2)
        picks, order["cuts"] = np.argsort(data, axis), (k - 1, k)
        slot = (*[slice(None)] * (axis % data.ndim), k - 1)
    values, chosen = moves.rank(tracer, Value(data, error), picks, axis, **order)

    def shown(value: Value, dtype: np.dtype[Any]) -> Any:
        error = value.error
        error = error if error.uniform else error.sized(0.0, np.reshape(error.absolute[slot], indices.shape))
        return TORCH.shown(tracer, Value(np.array(value.data[slot], order="C").reshape(indices.shape), error), dtype)

    return (
        shown(chosen, indices.dtype) if name.startswith("arg") else (shown(values, dtype), shown(chosen, indices.dtype))
    )


def _scatter(tracer: Tracer, name: str, operation: Any, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    given = _arguments(operation, (x, *args), kwargs)
    if (how := "sum" if given.get("accumulate") else given.get("reduce")) is not None:
        rule = {"sum": sums.total, "add": sums.total, "amax": moves.choose, "amin": moves.choose}.get(how, shaken)
        return call(tracer, rule, name, operation, (x, *args), kwargs)
    places = torch.arange(x.numel()).reshape(x.shape)
    source = next(given[key] for key in ("values", "src", "source", "value") if key in given)
    if name == "scatter":
        places = places.gather(given["dim"], given["index"].long())
        if isinstance(source, Tensor) and source.ndim and places.ndim:
            source = source[tuple(map(slice, places.shape))]
    elif name == "index_copy":
        places = places.index_select(given["dim"], given["index"])
    elif name == "put":
        places = places.take(given["index"]).reshape(source.shape)
    else:
        places = aten.index(places, given["indices"])
    target, dtype = read(tracer, x)
    value = steps.cast(tracer, *read(tracer, source), dtype)
    return TORCH.shown(tracer, moves.scatter(tracer, target, array_of(places), value), dtype)


def _convolution_backward(
    tracer: Tracer, name: str, operation: Any, grad: Tensor, x: Tensor, w: Tensor, *rest: Any
) -> Any:
    def part(wanted: int, other: Tensor, count: float) -> Any:
        def gradient(grad: Tensor, other: Tensor) -> Any:
            blank = torch.zeros((x, w)[wanted].shape, dtype=grad.dtype)
            operands = (other, blank) if wanted else (blank, other)
            return operation(grad, *operands, *rest[:-1], [not wanted, bool(wanted), False])[wanted]

        return call(
            tracer, linear.contract, name, operation, (grad, other), {}, function=gradient, count=lambda _: count
        )

    axes = [0, *range(2, grad.ndim)]
    parts: tuple[Callable[[], Any], ...] = (
        lambda: part(0, w, w.numel() / x.shape[1]),
        lambda: part(1, x, max(grad.numel() / grad.shape[1], x.numel() / x.shape[1])),
        lambda: primitive(tracer, "sum", aten.sum.dim_IntList, (grad, axes), {}),
    )
    return tuple(each() if wanted else None for each, wanted in zip(parts, rest[-1], strict=True))


def _pool_backward(tracer: Tracer, name: str, operation: Any, grad: Tensor, x: Tensor, *rest: Any) -> Any:
    def gradient(grad: Tensor) -> Any:
        return operation(grad, torch.zeros(x.shape, dtype=grad.dtype), *rest)

    rule = sums.total if "max" in name else linear.weighted
    return call(tracer, rule, name, operation, (grad,), {}, function=gradient)


def _search(tracer: Tracer, name: str, operation: Any, *args: Any, **kwargs: Any) -> Any:
    values, edges = args[:2] if name == "bucketize" else args[1::-1]
    edges = tensor_of(widened(read(tracer, edges)[0].data))

    def find(values: Any) -> Any:
        return operation(*((values, edges) if name == "bucketize" else (edges, values)), *args[2:], **kwargs)

    return call(tracer, steps.step, name, operation, (values,), {}, function=find)


def _running_peak(tracer: Tracer, name: str, operation: Any, x: Tensor, dim: int) -> Any:
    """torch documents no order for ties. It gives the last, and kernels often the first."""
    peaks, last = call(tracer, moves.choose, name, operation, (x, dim), {})
    if tracer.observer and x.ndim and x.numel():
        values, indices = (np.moveaxis(widened(read(tracer, each)[0].data), dim, -1) for each in (peaks, last))
        same = (values[..., 1:] == values[..., :-1]) | np.isnan(values[..., :-1])
        starts = np.insert(np.where(same, 0, np.arange(1, x.shape[dim])), 0, 0, axis=-1)
        first = np.maximum.accumulate(starts, axis=-1)
        tied = np.flatnonzero(first != indices)
        places, both = np.tile(tied, 2), np.concatenate([first.flat[tied], indices.flat[tied]])
        if tied.size and (chosen := tracer.observer.scatter(places, both)) is not None:
            indices.flat[places[chosen]] = both[chosen]
    return peaks, last


def _number(tracer: Tracer, name: str, operation: Any, x: Tensor) -> Any:
    return tracer.leave(array_of(x)).item()


def _complex(tracer: Tracer, name: str, operation: Any, *args: Any) -> Any:
    return call(tracer, pointwise.add if name == "complex" else functions.function, name, operation, args, {})


_POOLS = ("max_pool{}_with_indices", "adaptive_max_pool{}", "avg_pool{}", "_adaptive_avg_pool{}")
_PADS = ("reflection_pad{}", "replication_pad{}")
SPECIAL: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("topk", "sort", "argmax", "argmin", "max", "min", "kthvalue", "median"), _rank),
    **dict.fromkeys(
        ("index_put", "_unsafe_index_put", "scatter", "index_copy", "put", "scatter_reduce", "index_reduce"), _scatter
    ),
    **{f"{name.format(n)}_backward": _pool_backward for name in (*_POOLS, *_PADS) for n in _SIZES},
    **dict.fromkeys(("bucketize", "searchsorted"), _search),
    **dict.fromkeys(("complex", "polar"), _complex),
    **dict.fromkeys(("cummax", "cummin"), _running_peak),
    "_to_copy": _to_copy,
    "_local_scalar_dense": _number,
    "convolution_backward": _convolution_backward,
}
