"""Python values as aclnn's C arguments."""

import ctypes
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from pipeline.core.dtypes import DType, cast, get_dtype
from pipeline.core.errors import GoldenError, unknown
from pipeline.core.tensors import View
from pipeline.ops.apis.header import ARRAYS, BY_VALUE

# aclDataType and aclFormat, from acl_base_rt.h.
_DTYPES = {
    "float32": 0, "float16": 1, "int8": 2, "int32": 3, "uint8": 4, "int16": 6, "uint16": 7, "uint32": 8, "int64": 9,
    "uint64": 10, "float64": 11, "bool": 12, "complex64": 16, "complex128": 17, "bfloat16": 27, "int4": 29, "uint1": 30,
    "complex32": 33, "hifloat8": 34, "float8_e5m2": 35, "float8_e4m3fn": 36, "float8_e8m0fnu": 37, "float6_e3m2fn": 38,
    "float6_e2m3fn": 39, "float4_e2m1fn": 40, "float4_e1m2": 41,
}  # fmt: skip
FORMATS = {
    "NCHW": 0, "NHWC": 1, "ND": 2, "NC1HWC0": 3, "FRACTAL_Z": 4, "NC1HWC0_C04": 12, "HWCN": 16, "NDHWC": 27,
    "FRACTAL_NZ": 29, "NCDHW": 30, "NDC1HWC0": 32, "FRACTAL_Z_3D": 33, "NC": 35, "NCL": 47, "FRACTAL_NZ_C0_16": 50,
    "FRACTAL_NZ_C0_32": 51, "FRACTAL_NZ_C0_2": 52, "FRACTAL_NZ_C0_4": 53, "FRACTAL_NZ_C0_8": 54,
}  # fmt: skip
# What torch_npu sends where nothing is stated.
_FORMAT_OF_RANK = {3: "NCL", 4: "NCHW", 5: "NCDHW"}
_SCALAR_DTYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


class OnDevice(NamedTuple):
    address: int  # of the storage
    dtype: DType
    view: View
    storage: tuple[int, ...]
    format: str  # or empty


class Arguments(ExitStack):
    """Makes C arguments, and destroys them on leaving. Tensors come as `OnDevice`."""

    def __init__(self, library: ctypes.CDLL) -> None:
        super().__init__()
        self._library = library if hasattr(library, "aclCreateTensor") else ctypes.CDLL("libnnopbase.so")

    def convert(self, kind: str, value: Any, dtype: Any = None) -> Any:
        """`dtype` is that of a scalar, or of each of a list's."""
        if kind in BY_VALUE:
            return _by_value(kind, value)
        if value is None or (kind == "aclTensorList*" and not value):
            return None
        if kind == "char*":
            if not isinstance(value, str):
                raise GoldenError(f"{value!r} is not text")
            return ctypes.create_string_buffer(value.encode())
        made = self._make(kind, value, dtype)
        self.callback(self._library[f"aclDestroy{kind[3:-1]}"], made)
        return made

    def _make(self, kind: str, value: Any, dtype: Any) -> Any:
        members = list(value) if isinstance(value, list) or type(value) is tuple else [value]
        if kind in ARRAYS:
            items = [_by_value(ARRAYS[kind], member) for member in members]
            return self._create(kind, *_array(BY_VALUE[ARRAYS[kind]], items))
        if kind.endswith("List*"):
            each, dtypes = kind.replace("List", ""), dtype if isinstance(dtype, list) else [dtype] * len(members)
            if len(dtypes) != len(members):
                raise GoldenError(f"{len(members)} value(s) have {len(dtypes)} dtype(s)")
            with ExitStack() as unowned:
                made = []
                for member, its_dtype in zip(members, dtypes, strict=True):
                    made.append(None if member is None else self._make(each, member, its_dtype))
                    if made[-1]:
                        unowned.callback(self._library[f"aclDestroy{each[3:-1]}"], made[-1])
                whole = self._create(kind, *_array(ctypes.c_void_p, made))
                unowned.pop_all()  # a list destroys its members
            return whole
        return self._tensor(value) if kind == "aclTensor*" else self._scalar(value, dtype)

    def _tensor(self, tensor: Any) -> Any:
        if not isinstance(tensor, OnDevice):
            raise GoldenError("a list is not one tensor")
        view, name = tensor.view, tensor.format.upper() or _FORMAT_OF_RANK.get(len(tensor.view.shape), "ND")
        if name not in FORMATS:
            raise GoldenError(unknown("format", name, FORMATS))
        return self._create(
            "aclTensor*",
            *_array(ctypes.c_int64, view.shape),
            _code(tensor.dtype),
            _array(ctypes.c_int64, view.strides)[0],
            ctypes.c_int64(view.offset),
            FORMATS[name],
            *_array(ctypes.c_int64, tensor.storage),
            ctypes.c_void_p(tensor.address),
        )

    def _scalar(self, value: Any, stated: str | None) -> Any:
        if type(value) not in _SCALAR_DTYPES:
            raise GoldenError(f"{value!r} is not a number")
        dtype = get_dtype(stated or _SCALAR_DTYPES[type(value)])
        return self._create("aclScalar*", ctypes.create_string_buffer(cast(value, dtype).tobytes(), 16), _code(dtype))

    def _create(self, kind: str, *arguments: Any) -> Any:
        create = self._library[f"aclCreate{kind[3:-1]}"]
        create.restype = ctypes.c_void_p
        if address := create(*arguments):
            return ctypes.c_void_p(address)
        raise GoldenError(f"aclCreate{kind[3:-1]} failed")


def _array(item_type: Any, items: Sequence[Any]) -> tuple[Any, Any]:
    return (item_type * len(items))(*items), ctypes.c_uint64(len(items))


def _code(dtype: DType) -> int:
    if dtype.name not in _DTYPES:
        raise GoldenError(f"CANN has no {dtype.name}")
    return _DTYPES[dtype.name]


def _by_value(kind: str, value: Any) -> Any:
    """ctypes would wrap an integer that does not fit. Many APIs take a dtype as a plain integer."""
    if kind in ("float", "double") and isinstance(value, int | float):
        return BY_VALUE[kind](value)
    if isinstance(value, str) and kind not in ("float", "double", "bool"):
        value = _code(get_dtype(value.lower().removeprefix("acl_")))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and (converted := BY_VALUE[kind](value)).value == value:
        return converted
    raise GoldenError(f"{value!r} is not a value of {kind}")
