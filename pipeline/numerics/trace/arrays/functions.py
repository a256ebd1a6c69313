"""NumPy's functions, by the rule that each has."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.numerics.trace import functions, linear, moves, steps, sums
from pipeline.numerics.trace.arrays.formulas import FORMULAS
from pipeline.numerics.trace.arrays.methods import call, leaves, on_copy, put, value_of, view_or_move
from pipeline.numerics.trace.arrays.watched import HANDLERS, NUMPY, paused, plain, watched
from pipeline.numerics.trace.error import Value
from pipeline.numerics.trace.front import assign
from pipeline.numerics.trace.rules import Rule
from pipeline.numerics.trace.secants import shaken
from pipeline.numerics.trace.tracer import Tracer
from pipeline.numerics.trace.widths import widened


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# NumPy's own code for these calls only methods and ufuncs, which are followed.
_OPEN = _names(
    "sum prod max min amax amin any all cumsum cumprod clip ptp diff average append real imag astype flip"
    " cumulative_sum cumulative_prod atleast_1d atleast_2d atleast_3d matmul vecdot"
)
_UNREAD = _names(
    "shape ndim size result_type can_cast iscomplexobj isrealobj may_share_memory shares_memory common_type"
    " min_scalar_type array_repr array_str array2string"
)
_VIEWS = _names(
    "reshape ravel transpose swapaxes moveaxis rollaxis squeeze expand_dims broadcast_to split array_split hsplit"
    " vsplit dsplit unstack diagonal fliplr flipud rot90 sliding_window_view matrix_transpose diag"
)
_MOVES = {
    **dict.fromkeys(
        _names("concatenate stack hstack vstack dstack column_stack block copy tril triu resize diagflat meshgrid"), ()
    ),
    **dict.fromkeys(
        _names("take take_along_axis repeat tile roll delete insert pad fftshift ifftshift"),
        (1, "indices", "repeats", "shift", "obj", "pad_width"),
    ),
    **dict.fromkeys(_names("where choose compress extract"), (0,)),
}
_RULES: dict[str, Rule] = {
    **dict.fromkeys(_names("nanmax nanmin median nanmedian nan_to_num"), moves.choose),
    **dict.fromkeys(_names("round around fix"), steps.step),
    **dict.fromkeys(_names("angle sinc i0 interp"), functions.special),
    **dict.fromkeys(_names("nansum trace nancumsum"), sums.total),
}
_COUNTS: dict[str, Callable[..., float]] = {
    **dict.fromkeys(_names("dot inner"), lambda a, b: np.shape(a)[-1] if np.ndim(a) and np.ndim(b) else 1),
    **dict.fromkeys(_names("vdot convolve correlate"), lambda a, b, *_: min(np.size(a), np.size(b))),
    "kron": lambda *_: 1,
}
_RANKS = _names("argmax argmin sort argsort partition argpartition")
_WRITES = _names("putmask place fill_diagonal")


def _function(tracer: Tracer, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = function.__name__
    kwargs = {
        key: each for key, each in kwargs.items() if each is not np._NoValue and (key, each is None) != ("out", True)
    }
    if name in _UNREAD:
        return function(*plain(args), **{key: plain(each) for key, each in kwargs.items()})
    if name in _OPEN:
        return function.__wrapped__(*args, **kwargs)
    if (out := kwargs.pop("out", None)) is not None:
        watched(plain(out))[...] = _function(tracer, function, args, kwargs)
        return out
    if name in FORMULAS and (result := FORMULAS[name](*args, **kwargs)) is not NotImplemented:
        return result
    return paused(_primitive, tracer, name, function, args, kwargs)


def _ufunc(tracer: Tracer, ufunc: Any, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if ufunc.__name__ in FORMULAS and method == "__call__" and not kwargs:
        return FORMULAS[ufunc.__name__](*inputs)
    return _plain_ufunc(tracer, ufunc, method, inputs, kwargs)


def _primitive(tracer: Tracer, name: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    run = partial(call, tracer, kwargs=kwargs)
    if name in _VIEWS:
        return view_or_move(tracer, function, *args, **kwargs)
    if name == "where" and len(args) == 3:
        return run(moves.move, name, function, *args, guides=(0,), numbers=(1, 2))
    if name in _MOVES and (name != "pad" or kwargs.get("mode", args[2:3] and args[2]) not in ("mean", "linear_ramp")):
        fills = name in ("pad", "insert") or any(isinstance(each, int | float) for each in leaves(args[0]))
        return run(moves.move, name, function, *args, guides=_MOVES[name], fills=fills)
    if name in _RANKS:
        return _rank(tracer, name, function, *args, **kwargs)
    if name in _SPECIAL:
        return _SPECIAL[name](tracer, *args, **kwargs)
    if name in _WRITES:
        changed = run(moves.move, name, partial(on_copy, function), *args, guides=(1,) * (len(args) > 2), fills=True)
        return assign(tracer, plain(args[0]), *value_of(tracer, changed))
    if name in _COUNTS:
        operands = [np.asanyarray(each) for each in args[:2]]
        return run(linear.contract, name, function, *operands, *args[2:], count=lambda _: _COUNTS[name](*args))
    if name == "tensordot":
        return run(
            linear.contract, name, function, *args, count=lambda y: math.sqrt(args[0].size * args[1].size / y.size)
        )
    if name == "einsum" and isinstance(args[0], str):
        return _einsum(run, *args)
    if function.__module__.startswith("numpy.fft"):
        return run(linear.transform, name, function, *args, axes=_transformed_axes(name, *args, **kwargs))
    if name == "bincount":
        weighted = args[1:] or kwargs.get("weights") is not None
        return run(sums.total if weighted else moves.discrete, name, function, *args, guides=(0,))
    rule = _RULES.get(name, shaken)
    return run(rule, "round" if rule is steps.step else name, function, *args)


def _einsum(run: Any, formula: str, *operands: Any) -> Any:
    inputs, arrow, output = formula.replace(" ", "").partition("->")
    lengths: dict[str, int] = {}
    for labels, operand in zip(inputs.split(","), operands, strict=True):
        before, _, after = labels.partition("...")
        shape = np.shape(operand)
        lengths |= dict(zip(before, shape, strict=False)) | dict(zip(after[::-1], shape[::-1], strict=False))
    summed = [n for label, n in lengths.items() if (label not in output if arrow else inputs.count(label) > 1)]
    if len(operands) == 1:
        rule = sums.total if summed else moves.move
        return run(rule, "einsum", lambda *args, **kwargs: np.einsum(*args, **kwargs).copy(), formula, *operands)
    return run(linear.contract, "einsum", _contracted, formula, *operands, count=lambda _: math.prod(summed))


def _contracted(*args: Any, **kwargs: Any) -> Any:
    kwargs.setdefault("optimize", max(map(np.size, args)) > 4096)
    return np.einsum(*args, **kwargs)


def _transformed_axes(name: str, a: Any, sizes: Any = None, axes: Any = None, *_: Any, **kwargs: Any) -> list[int]:
    axes, sizes = kwargs.get("axis", axes), kwargs.get("s", sizes)
    if axes is not None:
        return list(np.atleast_1d(axes))
    return list(range(-(2 if name.endswith("2") else len(sizes or a.shape) if name.endswith("n") else 1), 0))


def _rank(tracer: Tracer, name: str, function: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    (data, error), dtype = value_of(tracer, a)
    single, partitions = name in ("argmax", "argmin"), name.endswith("partition")
    kwargs |= dict(zip(("kth", "axis", "kind")[not partitions :], args, strict=False))
    keepdims, axis = kwargs.pop("keepdims", False), kwargs.pop("axis", None if single else -1)
    data = widened(data)
    if flat := axis is None or not data.ndim:
        error = error if error.uniform else error.sized(0.0, Value(data, error).full_variance().reshape(-1))
        data, axis = data.reshape(-1), 0
    indices = getattr(np, name if name.startswith("arg") else f"arg{name}")(data, axis=axis, **kwargs)
    order: dict[str, Any] = {"descending": name == "argmax", "nan_first": single}
    order["stable"] = single or bool(kwargs.get("stable")) or kwargs.get("kind") in ("stable", "mergesort")
    if partitions:
        order["cuts"] = tuple(int(k) % data.shape[axis] + side for k in np.ravel(kwargs["kth"]) for side in (0, 1))
    values, picks = moves.rank(
        tracer, Value(data, error), np.expand_dims(indices, axis) if single else indices, axis, **order
    )
    if not name.startswith("arg"):
        return NUMPY.shown(tracer, values, dtype)
    shape = ((1,) * a.ndim if flat else picks.data.shape) if keepdims else indices.shape
    return NUMPY.shown(tracer, Value(picks.data.reshape(shape)), indices.dtype)


def _mean(
    tracer: Tracer, a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False, **more: Any
) -> Any:
    kwargs = {"axis": axis, "dtype": dtype, "keepdims": keepdims, **more}
    return call(tracer, sums.total, "mean", np.mean, a, kwargs=kwargs, guides=("where",), mean=True, reduces=True)


def _full_like(tracer: Tracer, a: Any, fill_value: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    full = watched(np.zeros_like(plain(a), dtype, *args, **kwargs))
    assign(tracer, plain(full), *value_of(tracer, fill_value))
    return full


def _put(tracer: Tracer, a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    values = call(tracer, moves.move, "put", np.resize, np.asanyarray(v), np.shape(ind))
    put(tracer, a, lambda places: places.take(plain(ind), mode=mode), values)


def _put_along_axis(tracer: Tracer, arr: Any, indices: Any, values: Any, axis: Any) -> None:
    put(tracer, arr, lambda places: np.take_along_axis(places, plain(indices), axis), values)


def _broadcast_arrays(tracer: Tracer, *args: Any, **kwargs: Any) -> Any:
    return watched(np.broadcast_arrays(*plain(args)))


def _search(function: Any, place: int) -> Callable[..., Any]:
    """The operand at `place` holds the values, and the other one the edges."""

    def search(tracer: Tracer, *args: Any, **kwargs: Any) -> Any:
        def find(values: Array) -> Any:
            return function(
                *[
                    values if at == place else widened(value_of(tracer, each)[0].data) if at < 2 else each
                    for at, each in enumerate(args)
                ],
                **kwargs,
            )

        return call(tracer, steps.step, function.__name__, find, np.asanyarray(args[place]))

    return search


_SPECIAL: dict[str, Callable[..., Any]] = {
    "mean": _mean,
    "full_like": _full_like,
    "ones_like": lambda tracer, a, *args, **kwargs: _full_like(tracer, a, 1, *args, **kwargs),
    **dict.fromkeys(
        ("zeros_like", "empty_like"), lambda _, a, *args, **kwargs: watched(np.zeros_like(plain(a), *args, **kwargs))
    ),
    "put": _put,
    "put_along_axis": _put_along_axis,
    "broadcast_arrays": _broadcast_arrays,
    "searchsorted": _search(np.searchsorted, 1),
    "digitize": _search(np.digitize, 0),
}

_plain_ufunc = HANDLERS["__array_ufunc__"]
HANDLERS.update(__array_function__=_function, __array_ufunc__=_ufunc)
