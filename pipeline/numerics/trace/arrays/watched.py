"""The arrays that a NumPy reference gets: ordinary ones that tell the tracer what is done to them."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.numerics.trace.error import Value
from pipeline.numerics.trace.front import Library
from pipeline.numerics.trace.memory import Lost
from pipeline.numerics.trace.tracer import ACTIVE, Tracer
from pipeline.numerics.trace.widths import is_inexact, is_numeric

# What to do in place of NumPy, by the name of the special method. Each takes the tracer first.
HANDLERS: dict[str, Callable[..., Any]] = {}


def plain(argument: Any) -> Any:
    if type(argument) in (list, tuple):
        return type(argument)(map(plain, argument))
    return np.ndarray.view(argument, np.ndarray) if isinstance(argument, Watched) else argument


def watched(result: Any) -> Any:
    if type(result) in (list, tuple):
        return type(result)(map(watched, result))
    return result.view(Watched) if type(result) is np.ndarray and is_numeric(result.dtype) else result


def paused(work: Callable[..., Any], tracer: Tracer, /, *args: Any, **kwargs: Any) -> Any:
    """Do the tracer's own work, which is not to be traced."""
    token = ACTIVE.set(None)
    try:
        tracer.begin()
        return work(tracer, *args, **kwargs)
    finally:
        ACTIVE.reset(token)


def _handled(name: str) -> Any:
    original = getattr(np.ndarray, name)

    @wraps(original)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if (tracer := ACTIVE.get()) is None:
            return original(self, *args, **kwargs)
        return paused(HANDLERS[name], tracer, self, *args, **kwargs)

    return method


def _as_function(name: str) -> Any:
    """A method that NumPy runs in C, and that has a function of the same name."""
    original = getattr(np.ndarray, name)

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return (original if ACTIVE.get() is None else getattr(np, name))(self, *args, **kwargs)

    return method


def _as_number(name: str) -> Any:
    def method(self: Any, *args: Any) -> Any:
        tracer = ACTIVE.get()
        return getattr(plain(self) if tracer is None else paused(Tracer.leave, tracer, plain(self)), name)(*args)

    return method


class Watched(np.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if (tracer := ACTIVE.get()) is None:
            return getattr(ufunc, method)(*plain(inputs), **{key: plain(each) for key, each in kwargs.items()})
        return HANDLERS["__array_ufunc__"](tracer, ufunc, method, inputs, kwargs)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if (tracer := ACTIVE.get()) is None:
            return super().__array_function__(func, types, args, kwargs)
        return HANDLERS["__array_function__"](tracer, func, args, kwargs)

    def __array_finalize__(self, parent: Any) -> None:
        if self.base is None and isinstance(parent, Watched) and (tracer := ACTIVE.get()) and is_inexact(self.dtype):
            tracer.suspect = tracer.suspect or f"NumPy copies an array unseen, after {tracer.line}"

    def __bool__(self) -> bool:
        return bool(plain(self))

    def __repr__(self) -> str:
        return repr(plain(self))

    def __str__(self) -> str:
        return str(plain(self))

    def __deepcopy__(self, memo: Any = None) -> Any:
        return self.copy("K")

    __copy__ = __deepcopy__

    @property
    def flat(self) -> Any:
        if ACTIVE.get() is None or not is_inexact(self.dtype):
            return plain(self).flat
        if not self.flags.c_contiguous:
            raise Lost("it uses the flat iterator of a strided array")
        return self.reshape(-1)

    @flat.setter
    def flat(self, values: Any) -> None:
        self[...] = np.resize(values, self.shape)

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, *args: Any, **kwargs: Any) -> None:
        if ACTIVE.get() is None:
            return super().sort(*args, **kwargs)
        self[...] = np.sort(self, *args, **kwargs)
        return None

    def partition(self, *args: Any, **kwargs: Any) -> None:
        if ACTIVE.get() is None:
            return super().partition(*args, **kwargs)
        self[...] = np.partition(self, *args, **kwargs)
        return None


for _make, _names in {
    _handled: "__getitem__ __setitem__ astype reshape ravel flatten copy compress",
    _as_function: "take repeat choose dot trace round mean var std argmax argmin argsort argpartition put"
    " searchsorted nonzero",
    _as_number: "item tolist tobytes __float__ __complex__",
}.items():
    for _name in _names.split():
        setattr(Watched, _name, _make(_name))


class Scalar(Watched):
    """Stands for a NumPy scalar, which could not be followed. Like one, it is never changed in place."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.item())

    def __round__(self, digits: int | None = None) -> Any:
        return int(np.round(self)) if digits is None else np.round(self, digits)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Scalar, f"__i{_name}__", getattr(np.ndarray, f"__{_name}__"))


def _shown(tracer: Tracer, value: Value, dtype: np.dtype[Any]) -> Any:
    if not is_numeric(dtype):
        return value.data
    if value.data.ndim:
        return tracer.show(value, dtype).view(Watched)
    if not is_inexact(dtype):
        return value.data.astype(dtype)[()]
    tracer.scalars = True
    return tracer.show(value, dtype).view(Scalar)


def _holds(argument: Any) -> bool:
    if isinstance(argument, np.ma.MaskedArray):
        raise Lost("it computes with a masked array")
    if isinstance(argument, np.ndarray):
        return is_numeric(argument.dtype)
    return hasattr(argument, "__array__") and not isinstance(argument, np.generic | type)  # such as a tensor


def _array_of(argument: Any) -> Array:
    return np.ndarray.view(argument, np.ndarray) if isinstance(argument, np.ndarray) else np.asarray(argument)


NUMPY = Library(_holds, _array_of, lambda array: array, watched, _shown)
