"""NumPy's functions that make arrays tell no subclass, so they are replaced while a reference runs."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from pipeline.numerics.trace.arrays.methods import leaves, value_of
from pipeline.numerics.trace.arrays.watched import Watched, paused, plain
from pipeline.numerics.trace.error import Error, Value
from pipeline.numerics.trace.front import Patches, assign
from pipeline.numerics.trace.tracer import ACTIVE, Tracer, is_library
from pipeline.numerics.trace.widths import is_inexact, is_numeric


def _replaced(work: Callable[..., Any]) -> Callable[[Any], Any]:
    def make(original: Any) -> Any:
        @wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            if (tracer := ACTIVE.get()) is None:
                return original(*args, **kwargs)
            caller = sys._getframe(1)
            if not is_library(caller.f_code.co_filename) or caller.f_code.co_name == "masked_all":
                return paused(work, tracer, original, *args, **kwargs)
            # A library may hand its arrays to compiled code, whose writes would not be seen.
            package = caller.f_globals.get("__name__", "").partition(".")[0]
            if package not in ("numpy", "pipeline", "torch") and args and isinstance(args[0], Watched):
                tracer.suspect = tracer.suspect or f"it calls {package}"
            return original(*args, **kwargs)

        return replacement

    return make


def _blank(tracer: Tracer, original: Any, *args: Any, **kwargs: Any) -> Any:
    """It stays unknown to the trace until written, so that what compiled code writes there is noticed."""
    array = _ZEROS(*args, **kwargs)
    return array.view(Watched) if is_numeric(array.dtype) else array


def _constant(tracer: Tracer, original: Any, *args: Any, **kwargs: Any) -> Any:
    array = original(*(each.item() if isinstance(each, Watched) and not each.ndim else each for each in args), **kwargs)
    if type(array) is not np.ndarray or not is_numeric(array.dtype):
        return array
    if any(isinstance(each, Watched) and is_inexact(each.dtype) for each in leaves(args)):
        return array  # from data, and so not to be trusted
    tracer.foreign.update(array.tobytes() if original.__name__ in _CONVERSIONS else b"")
    error = Error(unrounded=tracer.source("a constant", array.size))
    return tracer.show(Value(array, error), array.dtype).view(Watched)


def _full(tracer: Tracer, original: Any, shape: Any, fill_value: Any, *args: Any, **kwargs: Any) -> Any:
    array = original(shape, plain(fill_value), *args, **kwargs)
    if not is_numeric(array.dtype):
        return array
    assign(tracer, array, *value_of(tracer, fill_value))
    return array.view(Watched)


def _converted(tracer: Tracer, original: Any, source: Any = None, *args: Any, **kwargs: Any) -> Any:
    if hasattr(source, "detach"):
        source = np.ndarray.view(original(source), Watched)
    if not isinstance(source, np.ndarray) and not any(isinstance(each, np.ndarray) for each in leaves(source)):
        if isinstance(source, np.generic) or hasattr(source, "__array__"):
            return original(source, *args, **kwargs)
        tracer.doubt(leaves(source))
        return _constant(tracer, original, source, *args, **kwargs)
    if isinstance(source, np.ma.MaskedArray):
        source = source.data
    result = original(plain(source), *args, **kwargs)
    if not is_numeric(result.dtype):
        return original(source, *args, **kwargs)
    if isinstance(source, np.ndarray) and (np.may_share_memory(result, plain(source)) or not result.size):
        return source if isinstance(source, Watched) and source.shape == result.shape else result.view(Watched)
    assign(tracer, result, *value_of(tracer, source))
    return result.view(Watched)


def _stacking(original: Any) -> Any:
    """NumPy would make one array of a list of them unseen, as in `np.mean(losses)`."""

    @wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        listed = args and type(args[0]) in (list, tuple) and any(isinstance(each, Watched) for each in leaves(args[0]))
        if listed and (tracer := ACTIVE.get()):
            args = (paused(_converted, tracer, _ARRAY, args[0]), *args[1:])
        return original(*args, **kwargs)

    return replacement


_ZEROS, _ARRAY = np.zeros, np.array
_REDUCTIONS = ("sum", "mean", "prod", "max", "min", "amax", "amin", "var", "std", "cumsum", "average", "median")
_CONVERSIONS = ("array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray")
PATCHES = Patches(
    np,
    dict.fromkeys(("zeros", "empty"), _replaced(_blank))
    | dict.fromkeys(("ones", "arange", "linspace", "eye", "identity", "tri"), _replaced(_constant))
    | dict.fromkeys(_CONVERSIONS, _replaced(_converted))
    | dict.fromkeys(_REDUCTIONS, _stacking)
    | {"full": _replaced(_full)},
)
