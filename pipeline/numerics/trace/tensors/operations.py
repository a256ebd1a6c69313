"""aten's operations, by the rule that each has."""

from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.core.dtypes import BFLOAT16
from pipeline.numerics.trace import functions, linear, moves, sums
from pipeline.numerics.trace.error import BLANK, Error, Value
from pipeline.numerics.trace.front import Key, perform
from pipeline.numerics.trace.rules import RULES, Rule
from pipeline.numerics.trace.secants import shaken
from pipeline.numerics.trace.tensors.memory import TORCH, array_of, numpy_type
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
    linear.weighted: f"{_LINEAR} " + " ".join(f"{name}_backward" for name in _LINEAR.split()),
    linear.contract: "mm bmm mv dot vdot convolution",
    linear.transform: "_fft_c2c _fft_r2c _fft_c2r",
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
    if (rule := ATEN_RULES.get(name)) is None:
        return NotImplemented
    options: dict[str, Any] = {}
    if rule is sums.total:
        options = {"mean": name == "mean", "reduces": name in ("sum", "nansum", "mean")}
    elif rule is linear.contract:
        options = {"count": lambda y: args[0].shape[-1] if name != "convolution" else args[1].numel() / y.shape[1]}
    elif rule is linear.transform:
        options = {"axes": args[1]}
    elif "upsample" in name and rule is linear.weighted:  # the weights come from float32 coordinates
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
        error = error._replace(absolute=table.relative * float(np.abs(values).max()) ** 2, sources=table.sources)
    return TORCH.shown(tracer, Value(values, error), dtype)


def without_rule(tracer: Tracer, name: str, operation: Any, args: Any, kwargs: Any) -> Any:
    return call(
        tracer, functions.special if torch.Tag.pointwise in operation.tags else shaken, name, operation, args, kwargs
    )


def read(tracer: Tracer, tensor: Any) -> tuple[Value, np.dtype[Any]]:
    """With the dtype that the reference sees."""
    array = array_of(tensor) if isinstance(tensor, Tensor) else np.asarray(tensor)
    return tracer.read(array, trusted=not isinstance(tensor, Tensor)), array.dtype
