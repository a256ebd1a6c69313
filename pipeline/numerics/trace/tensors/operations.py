"""aten's operations, by the rule that each has."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.core.dtypes import BFLOAT16
from pipeline.numerics.trace import moves, pointwise, steps, sums
from pipeline.numerics.trace.error import BLANK, Error, Value
from pipeline.numerics.trace.front import Key, converted, perform
from pipeline.numerics.trace.rules import RULES, Rule
from pipeline.numerics.trace.secants import shaken
from pipeline.numerics.trace.tensors.memory import TORCH, array_of, numpy_type, tensor_of
from pipeline.numerics.trace.tracer import Tracer
from pipeline.numerics.trace.widths import fits, widened

aten: Any = torch.ops.aten

_SIZES = ("1d", "2d", "3d")
_NEAREST = " ".join(
    f"upsample_nearest{n} _upsample_nearest_exact{n} reflection_pad{n} replication_pad{n}" for n in _SIZES
)
_LINEAR = "upsample_linear1d upsample_bilinear2d upsample_trilinear3d avg_pool2d avg_pool3d _adaptive_avg_pool2d"
_LINEAR += " _adaptive_avg_pool3d _upsample_bilinear2d_aa"
_NAMES: dict[Rule, str] = {
    moves.move: "clone cat stack index _unsafe_index index_select gather take flip roll rot90 repeat tril triu where"
    " masked_fill masked_select masked_scatter index_fill embedding im2col constant_pad_nd diag_embed block_diag"
    " select_scatter slice_scatter diagonal_scatter select_backward slice_backward diagonal_backward pixel_shuffle"
    f" pixel_unshuffle channel_shuffle max_unpool2d max_unpool3d {_NEAREST}",
    sums.total: "sum nansum mean cumsum trace index_add scatter_add col2im unfold_backward embedding_dense_backward "
    + " ".join(f"{name}_backward" for name in _NEAREST.split()),
    sums.weighted: f"{_LINEAR} " + " ".join(f"{name}_backward" for name in _LINEAR.split()),
    sums.contract: "mm bmm mv dot vdot convolution",
    sums.transform: "_fft_c2c _fft_r2c _fft_c2r",
    moves.peak: "max min",
    moves.choose: "median nanmedian mode",
}
ATEN_RULES = RULES | {name: rule for rule, names in _NAMES.items() for name in names.split()}
ATEN_RULES |= {"_conj": moves.mirror, "_conj_physical": moves.mirror, "_neg_view": moves.mirror}

_TABLES = (
    "linspace",
    "logspace",
    "hann_window",
    "hamming_window",
    "blackman_window",
    "bartlett_window",
    "kaiser_window",
)
_FILLED = ("full", "full_like", "new_full", "scalar_tensor", "arange")
_GUIDES = ("index", "indices", "mask", "condition", "repeats", "offsets")
_NUMBERS = ("self", "other", "value", "min", "max", "min_val", "max_val", "exponent", "x", "n")


@cache
def _keys(operation: Any, names: tuple[str, ...]) -> frozenset[Key]:
    """The positions and keywords of the arguments that have these names."""
    arguments = enumerate(operation._schema.arguments)
    return frozenset(key for at, each in arguments if each.name in names for key in (at, each.name))


def _promoted(args: Any) -> np.dtype[Any] | None:
    """The dtype that torch would give to a float result."""
    tensors = [each for arg in args for each in (arg if type(arg) is list else [arg]) if isinstance(each, Tensor)]
    floats = [each for each in tensors if each.dtype.is_floating_point or each.dtype.is_complex]
    dtypes = {each.dtype for each in floats if each.ndim} or {each.dtype for each in floats}
    dtype = dtypes.pop() if dtypes else torch.get_default_dtype()
    for other in dtypes:
        dtype = torch.promote_types(dtype, other)
    return numpy_type(dtype)


def call(tracer: Tracer, rule: Rule, name: str, operation: Any, args: Any, kwargs: Any, **options: Any) -> Any:
    function, dtype = options.pop("function", operation), _promoted(args)
    if (asked := kwargs.get("dtype")) is not None:
        kwargs = {key: each for key, each in kwargs.items() if key != "dtype"}
        function, dtype = partial(_in_dtype, operation, asked), numpy_type(asked)
    keys = {"guides": _keys(operation, _GUIDES), "numbers": _keys(operation, _NUMBERS)}
    return perform(tracer, TORCH, rule, name, function, args, kwargs, dtype=dtype, **keys, **options)


def _in_dtype(operation: Any, dtype: torch.dtype, first: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Floats stay float64, and variances must not be cut to whole numbers."""
    if dtype.is_floating_point or dtype.is_complex or first.is_floating_point():
        dtype = torch.complex128 if dtype.is_complex or first.is_complex() else torch.float64
    return operation(first, *args, **kwargs, dtype=dtype)


def primitive(tracer: Tracer, name: str, operation: Any, args: Any, kwargs: Any) -> Any:
    """NotImplemented for an operation that has no rule of its own."""
    if name in _SPECIAL and (result := _SPECIAL[name](tracer, name, operation, *args, **kwargs)) is not NotImplemented:
        return result
    if (rule := ATEN_RULES.get(name)) is None:
        return NotImplemented
    options: dict[str, Any] = {}
    if rule is sums.total:
        options = {"mean": name == "mean", "reduces": name in ("sum", "nansum", "mean")}
    elif rule is sums.contract:
        options = {"count": lambda y: args[0].shape[-1] if name != "convolution" else args[1].numel() / y.shape[1]}
    elif rule is sums.transform:
        options = {"axes": args[1]}
    elif "upsample" in name and rule is sums.weighted:  # the weights come from float32 coordinates
        options = {"count": 16 * max(*args[0].shape[2:], *(args[1] or ())) ** 2}
    elif rule is moves.mirror and name.startswith("_"):
        options = {"function": torch.neg if name == "_neg_view" else torch.conj_physical}
    return call(tracer, rule, name, operation, args, kwargs, **options)


def made(tracer: Tracer, name: str, operation: Any, args: Any, kwargs: Any) -> Any:
    """A tensor from sizes and numbers. Its values are float64's, whatever its dtype."""
    tensor = operation(*args, **kwargs)
    if not isinstance(tensor, Tensor):
        return tensor
    dtype, error = numpy_type(tensor.dtype), Error(unrounded=tracer.source("a constant", tensor.numel()))
    if "empty" in name:
        tensor, error = tensor.zero_(), BLANK
    elif tensor.is_floating_point() and name in (*_TABLES, *_FILLED):
        tensor = operation(*args, **kwargs | {"dtype": torch.float64})
    values = array_of(tensor)
    if name in _TABLES and not fits(widened(values), BFLOAT16) and tensor.is_floating_point():
        table = tracer.rounding(tracer.formats.work, tracer.source(name, values.size), 8)
        error = replace(error, absolute=table.relative * float(np.abs(values).max()) ** 2, sources=table.sources)
    return TORCH.shown(tracer, Value(values, error), dtype)


def without_rule(tracer: Tracer, name: str, operation: Any, args: Any, kwargs: Any) -> Any:
    return call(
        tracer, pointwise.special if torch.Tag.pointwise in operation.tags else shaken, name, operation, args, kwargs
    )


def read(tracer: Tracer, tensor: Any) -> tuple[Value, np.dtype[Any]]:
    """With the dtype that the reference sees."""
    array = array_of(tensor) if isinstance(tensor, Tensor) else np.asarray(tensor)
    return tracer.read(array, trusted=not isinstance(tensor, Tensor)), array.dtype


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

        return call(tracer, sums.contract, name, operation, (grad, other), {}, function=gradient, count=lambda _: count)

    axes = [0, *range(2, grad.ndim)]
    parts = (
        lambda: part(0, w, w.numel() / x.shape[1]),
        lambda: part(1, x, max(grad.numel() / grad.shape[1], x.numel() / x.shape[1])),
        lambda: primitive(tracer, "sum", aten.sum.dim_IntList, (grad, axes), {}),
    )
    return tuple(each() if wanted else None for each, wanted in zip(parts, rest[-1], strict=True))


def _pool_backward(tracer: Tracer, name: str, operation: Any, grad: Tensor, x: Tensor, *rest: Any) -> Any:
    def gradient(grad: Tensor) -> Any:
        return operation(grad, torch.zeros(x.shape, dtype=grad.dtype), *rest)

    rule = sums.total if "max" in name else sums.weighted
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
    return call(tracer, pointwise.add if name == "complex" else pointwise.function, name, operation, args, {})


_POOLS = ("max_pool{}_with_indices", "adaptive_max_pool{}", "avg_pool{}", "_adaptive_avg_pool{}")
_PADS = ("reflection_pad{}", "replication_pad{}")
_SPECIAL: dict[str, Callable[..., Any]] = {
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
