"""NumPy functions that are a few operations, written as a kernel would compute them."""

from typing import Any

import numpy as np


def _floats(a: Any, dtype: Any = None) -> Any:
    a = np.stack(a) if isinstance(a, list | tuple) else a
    return a.astype(dtype or np.float64) if dtype or a.dtype.kind in "biu" else a


def _squares(a: Any) -> Any:
    return np.square(np.abs(a) if a.dtype.kind == "c" else a)


def var(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, ddof: float = 0, keepdims: bool = False, **more: Any
) -> Any:
    if more.keys() - {"correction"} or out is not None:
        return NotImplemented
    a = _floats(a, dtype)
    mean = np.mean(a, axis, keepdims=True)
    count = a.size // max(mean.size, 1) - more.get("correction", ddof)
    return _squares(a - mean).sum(axis, keepdims=keepdims) / max(count, 0)


def std(*args: Any, **kwargs: Any) -> Any:
    variance = var(*args, **kwargs)
    return variance if variance is NotImplemented else np.sqrt(variance)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = _floats(x)
    of_vectors = x.ndim == 1 if axis is None else np.size(axis) == 1
    if ord in (None, "fro") or (of_vectors and ord == 2):
        return np.sqrt(_squares(x).sum(axis, keepdims=keepdims))
    if not of_vectors or ord == 0:
        return NotImplemented
    if np.isinf(ord):
        return (np.max if ord > 0 else np.min)(np.abs(x), axis, keepdims=keepdims)
    return (np.abs(x) ** ord).sum(axis, keepdims=keepdims) ** (1 / ord)


def outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def copyto(dst: Any, src: Any, casting: str = "", where: Any = True) -> Any:
    if type(dst) is np.ndarray:
        return NotImplemented
    dst[...] = src if where is True else np.where(where, src, dst)
    return None


def logaddexp(a: Any, b: Any) -> Any:
    top = np.maximum(a, b)
    return top + np.log1p(np.exp(np.where(np.isinf(top), -np.inf, np.minimum(a, b) - top)))


FORMULAS = {each.__name__: each for each in (var, std, norm, outer, select, copyto, logaddexp)}
