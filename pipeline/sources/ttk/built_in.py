"""The golden of a kernel row that has no plugin."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.core.errors import GoldenError
from pipeline.sources.ttk.row import Row

# Operators whose NumPy function has another name, beyond `acos` for `arccos` and `is_nan` for `isnan`
_UFUNCS = {"floor_div": "floor_divide", "neg": "negative", "mod": "fmod", "assign_add": "add", "assign_sub": "subtract"}
# Element-wise functions that are no ufuncs, and how many tensors they take
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    "is_pos_inf": (np.isposinf, 1),
    "is_neg_inf": (np.isneginf, 1),
    "is_close": (np.isclose, 2),
}


def built_in(row: Row) -> Callable[..., Any]:
    """Only element-wise functions, so that a name in a file never reaches the likes of `numpy.load`."""
    if row.op in _FUNCTIONS and _FUNCTIONS[row.op][1] == len(row.inputs):
        return _FUNCTIONS[row.op][0]
    for name in (_UFUNCS.get(row.op, row.op), f"arc{row.op[1:]}" * row.op.startswith("a"), row.op.replace("_", "")):
        function = vars(np).get(name)
        if isinstance(function, np.ufunc) and function.nin == len(row.inputs):
            return function
    raise GoldenError(f"no plugin declares a kernel golden for {row.op}: pass its file or folder to --plugin")
