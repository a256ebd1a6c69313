"""Check the value of one cell, and give it its one form. Each function raises ValueError."""

import math
import sys
from typing import Any

from pipeline.core.dtypes import DType, get_dtype
from pipeline.core.nesting import deep_flat
from pipeline.sources.ttk.cells import brief
from pipeline.sources.ttk.row import EN_DTYPES, Shape

_YES = ("true", "1", "1.0", "yes", "y", "on", "是", "真", "启用")
_NO = ("false", "0", "0.0", "no", "n", "off", "否", "假", "禁用")


def spread(value: Any, sizes: tuple[int, ...], tuples: bool) -> list[Any]:
    """One value applies to every tensor, and one in the place of a list to all its members."""

    def is_group(item: Any) -> bool:
        return _is_sequence(item) and (not tuples or any(map(_is_sequence, item)))

    count = sum(sizes)
    entries: list[Any] = list(value) if is_group(value) else [value or None] if _is_sequence(value) else [value]
    if len(entries) > len(sizes) and not any(map(is_group, entries)):
        if len(entries) == count:  # one for each member, without the nesting
            return entries
        entries = entries[:1] if all(entry == entries[0] for entry in entries) else entries
    if len(entries) > max(len(sizes), 1):
        raise ValueError(f"{len(entries)} entries for {len(sizes)} tensor(s)")
    entries = entries * len(sizes) if len(entries) == 1 else entries + [None] * (len(sizes) - len(entries))
    result = []
    for entry, size in zip(entries, sizes, strict=True):
        members = list(entry) if is_group(entry) else [entry]
        if len(members) not in (1, size):
            raise ValueError(f"{brief(entry)} has {len(members)} entries for {size} tensor(s)")
        result += members * size if len(members) == 1 else members
    return result


def shapes(value: Any) -> list[Any]:
    """Shapes are tuples, and tensor lists are lists."""
    if not _is_sequence(value):
        raise ValueError(f"expected shapes such as ((2, 3), (3,)), got {brief(value)}")
    if value and all(isinstance(item, int) for item in value):
        return [shape(value)]
    return [
        [None if member is None else shape(member) for member in entry]
        if _is_sequence(entry) and any(map(_is_sequence, entry))
        else (None if entry is None else shape(entry))
        for entry in value
    ]


def shape(value: Any) -> Shape:
    if not _is_sequence(value) or not all(type(length) is int and 0 <= length < 2**63 for length in value):
        raise ValueError(f"expected whole numbers that are not negative, such as (3,), got {brief(value)}")
    return tuple(value)


def optional_shape(value: Any) -> Shape | None:
    """None for one with lengths of -1 or -2, which stand for any."""
    return None if _is_sequence(value) and any(length in (-1, -2) for length in value) else strides(value)


def strides(value: Any) -> Shape | None:
    """`(None, None)` says nothing of two tensors."""
    return None if _is_sequence(value) and 0 < len(value) == value.count(None) else shape(value)


def data_range(value: Any) -> tuple[float, ...]:
    if not _is_sequence(value) or not all(item is None or _is_number(item) for item in value):
        raise ValueError(f"expected a range such as (-1, 1), got {brief(value)}")
    value = [float(item) if isinstance(item, int) and item.bit_length() > 64 else item for item in value]
    low, high, *others = value if len(value) > 1 else [*value, *value] or [None, None]
    return (-2 if low is None else low, 2 if high is None else high, *(item for item in others if item is not None))


def closeness(value: Any) -> tuple[tuple[float, float] | None, ...]:
    if not value:
        return ()
    if _is_sequence(value) and any(item is None or _is_sequence(item) for item in value):
        return tuple(pair for item in value for pair in closeness(item) or [None])
    if not _is_sequence(value) or len(value) < 2:
        raise ValueError(f"expected (rtol, ptol), where ptol is the share that may miss; got {brief(value)}")
    return ((_amount(value[0]), _amount(value[1])),)


def atols(value: Any) -> tuple[float | None, ...]:
    return tuple(None if item is None else _amount(item) for item in deep_flat(value))


def _amount(value: Any) -> float:
    if not _is_number(value) or not 0 <= value < math.inf:
        raise ValueError(f"expected a finite number that is not negative, got {brief(value)}")
    return float(value)


def indexes(value: Any, tensors: list[Any], *, gaps: bool = True) -> tuple[int | None, ...]:
    stated = [] if value is None else deep_flat(value)
    for index in stated:
        if not (gaps and index is None) and not (type(index) is int and -len(tensors) <= index < len(tensors)):
            raise ValueError(f"{brief(index)} is not the index of one of the {len(tensors)} tensor(s)")
    return tuple(None if index is None else index % len(tensors) for index in stated)


def attributes(value: Any) -> dict[str, Any]:
    if value is not None and not (isinstance(value, dict) and all(isinstance(key, str) for key in value)):
        raise ValueError(f"expected names and values such as {{'axis': 1}}, got {brief(value)}")
    return value or {}


def flag(value: Any) -> bool | None:
    word = str(value).strip("'\"").lower()
    if word not in (*_YES, *_NO, "none"):
        raise ValueError(f"expected True or False, got {brief(value)}")
    return None if word == "none" else word in _YES


def words(value: Any) -> list[str]:
    return [] if value is None else [text(word).strip() for word in deep_flat(value)]


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected text, got {brief(value)}")
    return value


def dtype(value: Any) -> DType:
    return get_dtype(text(value))


def scalar_dtypes(value: Any) -> list[Any]:
    """By scalar: a name, None if it is absent, or a list of names."""
    entries = value if _is_sequence(value) else [] if value is None else [value]
    return [
        list(map(dtype_name, each)) if _is_sequence(each) else None if each is None else dtype_name(each)
        for each in entries
    ]


def dtype_name(value: Any) -> str:
    """NumPy's name, or en_dtypes' if the row uses that: plugins compare these as text."""
    return str(value) if value in EN_DTYPES else dtype(value).name


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list)


def _is_number(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, int) and abs(value) <= sys.float_info.max)
