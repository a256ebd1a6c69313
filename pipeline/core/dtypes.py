"""One table of dtypes and one cast.

*Bits* are what a file holds: NumPy's own type where it has one, else unsigned bit patterns, with a last axis of 2 for
16-bit complex pairs. *Values* are the same numbers in a type that NumPy computes with.
"""

from functools import cache
from importlib import import_module
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pipeline.core.errors import GoldenError, unknown

Array = NDArray[Any]


class DType:
    """A row of the table; compare with `is`. Not a dataclass, which files would spell out instead of naming it."""

    def __init__(
        self,
        name: str,
        kind: Literal["float", "complex", "int", "bool"],
        storage: DTypeLike,
        bits: int,
        limits: tuple[float, float] = (0, 0),
        *,
        precision: int = 0,  # significand bits, the hidden one included
        min_exponent: int = 0,  # of the smallest normal number
        overflow: float = np.inf,  # what a value past the limits becomes
        part: "DType | None" = None,  # the real and imaginary parts of a complex type
        library: str = "numpy",  # where the NumPy type of this name lives
        tapered: bool = False,  # precision falls away from 1, so `precision` is only the best case
        gridded: bool = False,  # a host's library may lack it or round it otherwise, so we work out its values
    ) -> None:
        self.name, self.kind, self.bits = name, kind, bits
        self.storage: np.dtype[Any] = np.dtype(storage)
        self.min, self.max = limits
        self.precision, self.min_exponent, self.overflow = precision, min_exponent, overflow
        self.part, self.library, self.tapered, self.gridded = part, library, tapered, gridded
        self.real: DType = part or self
        self.inexact = kind in ("float", "complex")
        self.roundoff = 2.0**-self.real.precision  # the largest relative error of rounding to nearest
        self.paired = part is not None and self.storage.kind != "c"  # the bits carry a last axis of 2
        self.itemsize = self.storage.itemsize * (2 if self.paired else 1)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return get_dtype, (self.name,)

    @property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy type of this name (of its parts, if paired). The slow import of ml_dtypes waits until here."""
        if self.paired:
            return self.real.numpy
        try:
            return np.dtype(self.name if self.library == "numpy" else getattr(import_module(self.library), self.name))
        except (ImportError, AttributeError):
            raise GoldenError(
                f"dtype {self.name} needs a newer {self.library}: pip install -U {self.library}"
            ) from None


def _float(name: str, bits: int, precision: int, min_exponent: int, top: float, overflow: float, **rest: Any) -> DType:
    library, limits = rest.pop("library", "ml_dtypes"), (rest.pop("min", -top), top)
    storage = name if library == "numpy" else f"u{-(-bits // 8)}"
    rest |= {"precision": precision, "min_exponent": min_exponent, "overflow": overflow, "library": library}
    return DType(name, "float", storage, bits, limits, **rest)


def _int(bits: int, *, signed: bool) -> DType:
    name, low = (f"int{bits}", -(2 ** (bits - 1))) if signed else (f"uint{bits}", 0)
    storage, library = (name, "numpy") if bits >= 8 else ("u1", "ml_dtypes")
    return DType(name, "int", storage, bits, (low, low + 2**bits - 1), library=library)


FLOAT64 = _float("float64", 64, 53, -1022, 1.7976931348623157e308, np.inf, library="numpy")
FLOAT32 = _float("float32", 32, 24, -126, 3.4028234663852886e38, np.inf, library="numpy")
FLOAT16 = _float("float16", 16, 11, -14, 65504.0, np.inf, library="numpy")
BFLOAT16 = _float("bfloat16", 16, 8, -126, 3.3895313892515355e38, np.inf)

DTYPES = {
    dtype.name: dtype
    for dtype in (
        FLOAT64,
        FLOAT32,
        FLOAT16,
        BFLOAT16,
        _float("float8_e3m4", 8, 5, -2, 15.5, np.inf),
        _float("float8_e4m3", 8, 4, -6, 240.0, np.inf),
        _float("float8_e4m3fn", 8, 4, -6, 448.0, np.nan),
        _float("float8_e4m3fnuz", 8, 4, -7, 240.0, np.nan),
        _float("float8_e4m3b11fnuz", 8, 4, -10, 30.0, np.nan),
        _float("float8_e5m2", 8, 3, -14, 57344.0, np.inf),
        _float("float8_e5m2fnuz", 8, 3, -15, 57344.0, np.nan),
        _float("float8_e5m3fnu", 8, 4, -14, 114688.0, np.nan, min=0.0, gridded=True),
        _float("float8_e8m0fnu", 8, 1, -127, 2.0**127, np.nan, min=2.0**-127, gridded=True),
        _float("float6_e2m3fn", 6, 4, 0, 7.5, 7.5),
        _float("float6_e3m2fn", 6, 3, -2, 28.0, 28.0),
        _float("float4_e2m1fn", 4, 2, 0, 6.0, 6.0),
        _float("float4_e1m2", 4, 3, 0, 1.75, 1.75, library="en_dtypes", gridded=True),
        _float("hifloat8", 8, 4, -15, 32768.0, np.inf, library="en_dtypes", tapered=True),
        DType("complex128", "complex", "c16", 128, part=FLOAT64),
        DType("complex64", "complex", "c8", 64, part=FLOAT32),
        DType("complex32", "complex", FLOAT16.storage, 32, part=FLOAT16),
        DType("bcomplex32", "complex", BFLOAT16.storage, 32, part=BFLOAT16),
        *(_int(bits, signed=signed) for signed in (True, False) for bits in (1, 2, 4, 8, 16, 32, 64)),
        DType("bool", "bool", bool, 8, (0, 1)),
    )
}

_ALIASES = {
    "fp16": "float16",
    "half": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "float": "float32",  # as in CANN and torch; NumPy alone reads it as float64
    "fp64": "float64",
    "double": "float64",
    "c32": "complex32",
    "c64": "complex64",
    "c128": "complex128",
    "float8_e8m0": "float8_e8m0fnu",
    "float6_e2m3": "float6_e2m3fn",
    "float6_e3m2": "float6_e3m2fn",
    "float4_e2m1": "float4_e2m1fn",
}


def get_dtype(name: "str | DType") -> DType:
    """Look up NumPy's name or a vendor's spelling (`fp16`, `DT_BF16`, `torch.half`), in any letter case."""
    return name if isinstance(name, DType) else _named(name)


@cache
def _named(name: str) -> DType:
    plain = name.strip().lower().removeprefix("dt_").removeprefix("torch.")
    if dtype := DTYPES.get(_ALIASES.get(plain, plain)):
        return dtype
    raise GoldenError(unknown("dtype", name, [*DTYPES, *_ALIASES]))


@cache
def dtype_of(numpy_type: np.dtype[Any]) -> DType:
    return get_dtype(numpy_type.name)


def decode(bits: Array, dtype: DType) -> Array:
    """Bits to values, exactly. Floats narrower than 32 bits come back as float32."""
    if dtype.paired:
        return np.ascontiguousarray(decode(bits, dtype.real)).view(np.complex64)[..., 0]
    if dtype is BFLOAT16:
        wide = bits.astype(np.uint32)
        wide <<= np.uint32(16)
        return wide.view(np.float32)
    if dtype is FLOAT16 and bits.size < 4096:
        return bits.astype(np.float32)
    if dtype is FLOAT16 and _all_finite_halves(bits) and _LEAST_SINGLE * _HALF_TO_SINGLE:  # else the CPU flushes them
        wide = bits.view(np.int16).astype(np.int32).view(np.uint32)
        wide <<= np.uint32(13)
        wide &= np.uint32(0x8FFF_FFFF)
        return np.multiply(wide.view(np.float32), _HALF_TO_SINGLE, out=wide.view(np.float32))
    if dtype is FLOAT16 or dtype.library != "numpy":
        return np.asarray(_every_value(dtype).take(bits.view(f"u{dtype.itemsize}"), mode="wrap"))
    return bits


# A float16's fields, moved to where a float32 has them, are its value over this power of two; subnormals too.
_HALF_TO_SINGLE = np.float32(2.0 ** (127 - 15))
_LEAST_SINGLE = np.uint32(1).view(np.float32)


def _all_finite_halves(bits: Array) -> bool:
    return bool(bits.view(np.int16).max() < 0x7C00 and bits.view(np.uint16).max() < 0xFC00)


@cache
def _every_value(dtype: DType) -> Array:
    """A look-up table by bit pattern, which is several times faster than NumPy's own float16 conversion."""
    patterns = np.arange(2**dtype.bits, dtype=f"u{dtype.itemsize}")
    if dtype.kind == "int":
        return np.where(patterns > dtype.max, patterns.astype(np.int8) - 2**dtype.bits, patterns).astype(np.int8)
    if dtype.gridded:
        return np.concatenate([_magnitudes(dtype), -_magnitudes(dtype)])[: patterns.size]
    with np.errstate(invalid="ignore"):
        return patterns.view(dtype.numpy).astype(np.float32)


@cache
def _magnitudes(dtype: DType) -> Array:
    """What the patterns of a float of up to 8 bits mean, unsigned: rising values, then any infinity and NaN."""
    steps, has_zero = 2 ** (dtype.precision - 1), dtype.min <= 0
    exponent, fraction = np.divmod(np.arange(2 ** (dtype.bits - (dtype.min < 0))), steps)
    significand = fraction / steps + (exponent >= has_zero)
    values = significand * 2.0 ** (dtype.min_exponent + np.maximum(exponent - has_zero, 0))
    beyond = np.flatnonzero(values > dtype.max)
    values[beyond], values[beyond[:1]] = np.nan, dtype.overflow
    return np.asarray(values, np.float32)


def cast(values: ArrayLike, dtype: DType, *, saturate: bool = False) -> Array:
    """Values to bits, with one rounding.

    Floats round to nearest, ties to even (hifloat8: away from zero, as it is defined). Integer targets truncate toward
    zero and wrap, and take 0 for NaN and infinities. With `saturate`, values out of range are clamped instead.
    """
    values = np.asarray(values)
    if dtype.part:
        if dtype.paired or saturate:
            parts = np.stack(
                [cast(part, dtype.part, saturate=saturate) for part in (values.real, values.imag)], axis=-1
            )
            return parts if dtype.paired else parts.view(dtype.storage)[..., 0]
    elif values.dtype.kind == "c":
        raise GoldenError(f"complex values cannot be cast to {dtype.name}")
    with np.errstate(all="ignore"):
        if dtype.kind == "int":
            return _to_integer(values, dtype, saturate=saturate)
        if saturate and dtype.kind == "float":
            values = np.asarray(np.clip(values.astype(np.result_type(values.dtype, np.float32)), dtype.min, dtype.max))
        if dtype.library == "numpy":
            return values.astype(dtype.storage, copy=False)
        odd = round_to_odd(values)
        return _to_grid(odd, dtype) if dtype.gridded else odd.astype(dtype.numpy).view(dtype.storage)


def rounded(values: ArrayLike, dtype: DType, *, saturate: bool = False) -> Array:
    """The values that `dtype` would hold."""
    return decode(cast(values, dtype, saturate=saturate), dtype)


def round_to_odd(values: Array) -> Array:
    """Narrow to float32 so that rounding again, to anything narrower, equals rounding the original once."""
    if values.dtype.kind != "f":
        values = values.astype(np.longdouble if values.itemsize == 8 else np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = values.astype(np.float32)
    if values.itemsize > 4:
        inexact, overshot = narrow != values, np.abs(narrow) > np.abs(values)
        patterns = narrow.view(np.uint32)
        patterns -= overshot
        patterns |= inexact
    return narrow


def spacing(magnitudes: Array, dtype: DType, *, out: Array | None = None) -> Array:
    """The distance between neighbouring values of `dtype` (one ULP) at each float32 or float64 magnitude."""
    dtype, out = dtype.real, np.empty_like(magnitudes) if out is None else out
    if dtype.tapered:
        grid = np.unique(np.abs(_every_value(dtype)))[:-2]
        out[...] = np.diff(grid).take(np.searchsorted(grid, magnitudes, side="right") - 1, mode="clip")
        return out
    exponent_field = _EXPONENT_FIELDS[magnitudes.itemsize]
    np.bitwise_and(magnitudes.view(exponent_field.dtype), exponent_field, out=out.view(exponent_field.dtype))
    if out.size and not out.min() >= 2.0**dtype.min_exponent:  # looking is quicker than clamping
        fields = out.view(exponent_field.dtype)  # which compare as the floats do, and faster
        fields.clip(out.dtype.type(2.0**dtype.min_exponent).view(fields.dtype), exponent_field, out=fields)
    out *= 2 * dtype.roundoff
    return out


_EXPONENT_FIELDS: dict[int, Any] = {4: np.uint32(0xFF << 23), 8: np.uint64(0x7FF << 52)}


def _to_grid(values: Array, dtype: DType) -> Array:
    wide, grid = values.astype(np.float64), _magnitudes(dtype)
    step = spacing(np.where(np.isfinite(wide), wide, 1.0), dtype)
    size = np.maximum(np.rint(np.abs(wide) / step) * step, dtype.min)
    size = np.where(size > dtype.max, dtype.overflow, size)
    nan = np.isnan(size) | ((dtype.min >= 0) & (wide < 0)) | ((dtype.min > 0) & (wide == 0))
    code, negative = np.where(nan, grid.size - 1, np.searchsorted(grid, size)), np.signbit(wide) & (dtype.min < 0)
    return np.asarray(code + grid.size * negative, np.uint8)


def _to_integer(values: Array, dtype: DType, *, saturate: bool) -> Array:
    if values.dtype.kind == "f":
        # C leaves out-of-range conversions undefined, so wrap to 64 bits by exact arithmetic first.
        whole = np.trunc(values.astype(np.float64))
        low_bits = np.fmod(np.abs(np.where(np.isfinite(whole), whole, 0.0)), 2.0**64).astype(np.uint64)
        bits = np.where(whole < 0, -low_bits, low_bits).astype(dtype.storage)
    else:
        bits = values.astype(dtype.storage)
    if saturate:
        bits[values >= dtype.max] = np.array(dtype.max).astype(dtype.storage)
        bits[values <= dtype.min] = np.array(dtype.min).astype(dtype.storage)
    if dtype.bits < 8:
        bits &= np.uint8(2**dtype.bits - 1)
    return bits
