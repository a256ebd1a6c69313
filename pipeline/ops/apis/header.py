"""What an `aclnn_*.h` declares."""

import ctypes
import re
from typing import Any, NamedTuple

TENSORS = ("aclTensor*", "aclTensorList*")
SCALARS = ("aclScalar*", "aclScalarList*")
ARRAYS = {"aclIntArray*": "int64_t", "aclFloatArray*": "float", "aclBoolArray*": "bool"}
BY_VALUE: dict[str, Any] = {
    "bool": ctypes.c_bool,
    "int": ctypes.c_int,
    "size_t": ctypes.c_size_t,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "aclDataType": ctypes.c_int,
} | {f"{u}int{bits}_t": getattr(ctypes, f"c_{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)}
TYPES = frozenset({*TENSORS, *SCALARS, *ARRAYS, *BY_VALUE, "char*"})

_NOT_CODE = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|^[ \t]*#(?:\\\r?\n|[^\n/])*|\bconst\b', re.S | re.M)
_FIRST_PHASE = re.compile(r"\b(aclnn\w+)GetWorkspaceSize\s*\(([^()]*)\)\s*;")


class Parameter(NamedTuple):
    name: str
    type: str  # without `const`, which does not tell inputs from outputs, and without spaces

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def parse(text: str) -> dict[str, tuple[Parameter, ...]]:
    """By API, its parameters up to the workspace size and the executor."""
    return {
        name: tuple(map(_parameter, declared.split(",")[:-2]))
        for name, declared in _FIRST_PHASE.findall(_NOT_CODE.sub(" ", text))
    }


def _parameter(declared: str) -> Parameter:
    *kind, name = re.findall(r"\w+|\S", declared.partition("=")[0]) or [""]
    return Parameter(name, "".join(kind))
