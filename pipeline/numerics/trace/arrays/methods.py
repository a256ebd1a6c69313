"""Indexing, casts and ufuncs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.numerics.trace import functions, linear, moves, steps, sums
from pipeline.numerics.trace.arrays.watched import HANDLERS, NUMPY, paused, plain, watched
from pipeline.numerics.trace.error import Value
from pipeline.numerics.trace.front import assign, converted, overwritten, perform
from pipeline.numerics.trace.rules import RULES, Rule
from pipeline.numerics.trace.secants import shaken
from pipeline.numerics.trace.tracer import Tracer
from pipeline.numerics.trace.widths import WIDE, is_inexact, is_numeric

_OURS = """subtract=sub multiply=mul divide=div true_divide=div power=pow float_power=pow negative=neg absolute=abs
fabs=abs conjugate=conj_physical rint=round less=lt less_equal=le greater=gt greater_equal=ge equal=eq not_equal=ne
clip=clamp invert=bitwise_not left_shift=bitwise_left_shift right_shift=bitwise_right_shift arcsin=asin arccos=acos
arctan=atan arctan2=atan2 arcsinh=asinh arctanh=atanh radians=deg2rad degrees=rad2deg expit=sigmoid"""
_RENAMED = dict(pair.split("=") for pair in _OURS.split())
_CONTRACTING = ("matmul", "vecdot", "matvec", "vecmat")
_REDUCING: dict[str, Rule] = {
    "add": sums.total,
    "mul": sums.product,
    **dict.fromkeys(("maximum", "minimum", "fmax", "fmin"), moves.peak),
}


def promoted(*arguments: Any) -> np.dtype[Any] | None:
    """The dtype that NumPy would give to a float result from these arguments."""
    dtypes = [each.dtype for each in leaves(arguments) if isinstance(each, np.ndarray) and is_inexact(each.dtype)]
    try:
        return np.result_type(*dtypes) if dtypes else None
    except TypeError:  # such as bfloat16 with float16
        return np.dtype(np.float32)


def leaves(argument: Any) -> list[Any]:
    return [leaf for each in argument for leaf in leaves(each)] if type(argument) in (list, tuple) else [argument]


def call(tracer: Tracer, rule: Rule, name: str, function: Any, *args: Any, **details: Any) -> Any:
    """`kwargs` among the details are the function's keyword arguments."""
    kwargs = dict(details.pop("kwargs", ()))
    if (asked := kwargs.pop("dtype", None)) is not None and is_inexact(asked := np.dtype(asked)):
        details["dtype"] = asked
        args = tuple(_as_float(tracer, each) if place == 0 else each for place, each in enumerate(args))
    elif asked is not None:  # variances must not be cut to whole numbers
        function = partial(_in_integers, function, asked)
    details.setdefault(
        "dtype", promoted(*(each for at, each in enumerate(args) if at not in details.get("guides", ())))
    )
    return perform(tracer, NUMPY, rule, name, function, args, kwargs, **details)


def _as_float(tracer: Tracer, array: Any) -> Any:
    return astype(tracer, array, np.float64) if isinstance(array, np.ndarray) and array.dtype.kind in "biu" else array


def _in_integers(function: Any, dtype: np.dtype[Any], *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs, **({} if promoted(*args) else {"dtype": dtype}))


def value_of(tracer: Tracer, argument: Any) -> tuple[Value, np.dtype[Any]]:
    """With the dtype that the reference sees."""
    if isinstance(argument, list | tuple) and any(isinstance(each, np.ndarray) for each in leaves(argument)):
        argument = call(tracer, moves.move, "array", lambda rows: np.array(rows), argument, numbers=(0,))
    array = NUMPY.array_of(argument)
    if written := not isinstance(argument, np.ndarray):
        tracer.doubt(leaves(argument))
        tracer.foreign.update(array.tobytes())
    return tracer.read(array, trusted=written), array.dtype


def astype(tracer: Tracer, array: Any, dtype: Any, order: Any = "K", *_: Any, copy: bool = True, **__: Any) -> Any:
    dtype = np.dtype(dtype)
    if not is_numeric(dtype):
        return tracer.leave(plain(array)).astype(dtype)
    if not copy and dtype == array.dtype and order == "K":
        return array
    copied = converted(tracer, NUMPY, plain(array), dtype)
    return copied if order == "K" else call(tracer, moves.move, "layout", np.ndarray.copy, copied, order)


def view_or_move(tracer: Tracer, function: Callable[..., Any], array: Any, *args: Any, **kwargs: Any) -> Any:
    """For an operation that copies only if it must."""
    args, source = plain(args), plain(array)
    result = function(source, *args, **kwargs)
    if isinstance(source, np.ndarray) and all(
        isinstance(each, np.ndarray) and (np.may_share_memory(each, source) or not each.size) for each in leaves(result)
    ):
        return watched(result)
    return call(tracer, moves.move, function.__name__, lambda data: function(data, *args, **kwargs), array)


def _is_basic(index: Any) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    return all(
        each is None or each is ... or type(each) in (int, slice) or isinstance(each, np.integer) for each in parts
    )


def _getitem(tracer: Tracer, array: Any, index: Any) -> Any:
    if not _is_basic(index):
        return call(tracer, moves.move, "index", lambda data, at: data[at], array, index, guides=(1,))
    if isinstance(found := plain(array)[index], np.ndarray):
        return watched(found)
    if not is_inexact(array.dtype):
        return found
    data, error = tracer.read(_viewed(array, index))
    return NUMPY.shown(tracer, Value(data.copy(), error), array.dtype)


def _viewed(array: Any, index: Any) -> Array:
    parts = index if isinstance(index, tuple) else (index,)
    return np.asarray(plain(array)[parts if any(each is ... for each in parts) else (*parts, ...)])


def _setitem(tracer: Tracer, array: Any, index: Any, source: Any) -> None:
    source = np.ma.getdata(source) if isinstance(source, np.ma.MaskedArray) else source
    if _is_basic(index):
        target = _viewed(array, index)
        if not (isinstance(source, np.ndarray) and overwritten(tracer, target, plain(source))):
            assign(tracer, target, *value_of(tracer, source))
    elif isinstance(index, np.ndarray) and index.dtype.kind == "b" and not np.ndim(source):
        mask = index.reshape(index.shape + (1,) * (array.ndim - index.ndim))
        filled = NUMPY.shown(tracer, steps.cast(tracer, *value_of(tracer, source), array.dtype), array.dtype)
        _setitem(
            tracer,
            array,
            ...,
            call(tracer, moves.move, "where", np.where, mask, np.asanyarray(filled), array, guides=(0,)),
        )
    else:
        put(tracer, array, lambda places: places[plain(index)], source)


def put(tracer: Tracer, array: Any, pick: Callable[[Array], Any], source: Any) -> None:
    """Write at the places that `pick` takes from an array of this shape."""
    target = plain(array)
    places = np.asarray(pick(np.arange(target.size).reshape(target.shape)))
    value = steps.cast(tracer, *value_of(tracer, source), target.dtype)
    tracer.write(target, moves.scatter(tracer, tracer.read(target), places, value))


def _ufunc(tracer: Tracer, ufunc: Any, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = _RENAMED.get(ufunc.__name__, ufunc.__name__)
    function, outs = getattr(ufunc, method), kwargs.pop("out", ())
    inputs = tuple(np.asarray(each) if isinstance(each, list) else each for each in inputs)
    tracer.doubt(inputs)
    if method == "at":
        rule = _REDUCING.get(name, shaken) if name != "mul" else shaken
        result = call(tracer, rule, name, partial(on_copy, ufunc.at), *inputs, guides=(1,), numbers=(2,))
        return _setitem(tracer, inputs[0], ..., result)
    if method in ("reduce", "accumulate", "reduceat"):
        rule = _REDUCING.get(name, shaken)
        details = {"guides": (1, "where"), "numbers": ("initial",), "reduces": method == "reduce"}
        label = {"add": "sum", "mul": "prod"}.get(name, name)
        result = call(tracer, rule, label, function, *inputs, kwargs=kwargs, **details)
    elif name in _CONTRACTING:
        result = call(
            tracer, linear.contract, name, function, *inputs, kwargs=kwargs, count=lambda _: inputs[0].shape[-1]
        )
    else:
        where = kwargs.pop("where", True)
        rule = RULES.get(name, functions.special) if method == "__call__" or name == "mul" else shaken
        if method == "outer" and name in RULES:
            inputs, function, rule = (
                (_getitem(tracer, inputs[0], (..., *[None] * np.ndim(inputs[1]))), inputs[1]),
                ufunc,
                RULES[name],
            )
        dtype = _result_dtype(ufunc, inputs)
        result = call(tracer, rule, name, function, *inputs, kwargs=kwargs, numbers=range(3), dtype=dtype)
        if where is not True and outs:
            result = call(tracer, moves.move, "where", np.where, np.asanyarray(where), result, outs[0], guides=(0,))
    for out, each in zip(outs, result if isinstance(result, tuple) else (result,), strict=False):
        _setitem(tracer, out, ..., each)
    return (watched(outs[0]) if len(outs) == 1 else outs) if outs else result


def on_copy(function: Any, target: Array, *args: Any, **kwargs: Any) -> Array:
    function(changed := target.copy(), *args, **kwargs)
    return changed


def _result_dtype(ufunc: Any, inputs: tuple[Any, ...]) -> np.dtype[Any] | None:
    if any(isinstance(each, np.ndarray) and each.ndim and each.dtype in WIDE for each in inputs):
        return None
    try:
        result = ufunc(*(np.empty(0, np.asarray(each).dtype) if np.ndim(each) else plain(each) for each in inputs))
    except TypeError:
        return promoted(*inputs)
    dtype: np.dtype[Any] = np.asarray(result[0] if isinstance(result, tuple) else result).dtype
    return dtype


def _compress(tracer: Tracer, array: Any, condition: Any, axis: int | None = None) -> Any:
    return call(tracer, moves.move, "compress", np.compress, condition, array, axis, guides=(0,))


def _method(name: str) -> Callable[..., Any]:
    return lambda tracer, *args, **kwargs: view_or_move(tracer, getattr(np.ndarray, name), *args, **kwargs)


def _copy(name: str) -> Callable[..., Any]:
    function = getattr(np.ndarray, name)
    return lambda tracer, *args, **kwargs: call(tracer, moves.move, name, function, *args, kwargs=kwargs)


HANDLERS.update(
    {name: _method(name) for name in ("reshape", "ravel")} | {name: _copy(name) for name in ("copy", "flatten")},
    __getitem__=_getitem,
    __setitem__=_setitem,
    __array_ufunc__=partial(paused, _ufunc),
    astype=astype,
    compress=_compress,
)
