"""Which standard judges an output: the TestSpec's, else the row's numbers, else `auto`."""

import re
from collections.abc import Mapping
from typing import Any

from pipeline.core.dtypes import DType, get_dtype
from pipeline.core.errors import GoldenError, unknown
from pipeline.core.tolerance import Tolerance, parse_tolerance
from pipeline.sources.ttk.row import Row

_SAME = {"rtol": "rtol", "atol": "atol"}
_THREE_WAY = {"small_value": "small_value", "small_value_atol": "small_error"}
_RATIOS = {name: name for name in ("mare_ratio", "mere_ratio", "rmse_ratio")}
_OLDER_RATIOS = {"max_re_rtol": "mare_ratio", "avg_re_rtol": "mere_ratio", "rmse_rtol": "rmse_ratio"}

# TTK's standards: our name for each, and for each of its options
_STANDARDS: dict[str, tuple[str, dict[str, str]]] = {
    "mix_tolerance": ("mixed-a", _SAME | {"required_matched_ratio": "share", "max_abs_error_limit": "max_abs_error"}),
    "stat_rel_err": ("mere-mare", {"threshold": "threshold"}),
    "cross_check": ("l1", _THREE_WAY | _RATIOS | {"level": "standard"}),
    "benchmarkcomparestandard": ("l1", _THREE_WAY | _OLDER_RATIOS),
    "isclose": ("isclose", _SAME | {"ptol": "share"}),
    "cosine": ("cosine", {"rtol": "rtol"}),
    "binary_equal": ("bitwise", {}),
    "quant": ("quant", {"ptol": "share"}),
    "requant": ("requant", {"ptol": "share"}),
}
_ALIASES = {"mixed": "mix_tolerance", "close": "isclose", "binary": "binary_equal", "bin": "binary_equal"}
_BY_DTYPE = {"hifloat8": "requant", "float8_e8m0fnu": "bitwise", "float4_e2m1fn": "bitwise", "float4_e1m2": "bitwise"}


def tolerance_for(row: Row, index: int, dtype: DType, declared: Mapping[str, Any] | None) -> Tolerance:
    """For the output at this flat index. `declared` is the TestSpec's `tolerance`."""
    try:
        entries = {get_dtype(name): entry for name, entry in (declared or {}).items()}
        stated = _declared(entries[dtype], _closeness(row, index, dtype)) if entries.get(dtype) else None
    except (GoldenError, AttributeError, TypeError) as error:
        raise GoldenError(f"the plugin's tolerance for {dtype}: {error}") from None
    if stated and stated.standard == "quant":
        if dtype.kind != "int" or dtype.bits > 8:
            raise GoldenError(f"the plugin's tolerance for {dtype}: quant is only for integers of up to 8 bits")
        return stated
    if not dtype.inexact:
        return Tolerance()
    if stated:
        return stated
    if dtype.name in _BY_DTYPE:
        return Tolerance(_BY_DTYPE[dtype.name])
    if _pick(row.closeness, index) is None and _pick(row.atols, index) in (None, 1e-8):  # TTK writes out its default
        return Tolerance()
    closeness = _closeness(row, index, dtype)
    # A ptol of 1 would pass any output at all.
    return Tolerance("isclose", closeness) if closeness["share"] < 1 else Tolerance()


def _declared(entry: Mapping[str, Any], closeness: dict[str, float]) -> Tolerance:
    name = str(entry.get("standard", "mix_tolerance")).lower()
    name = _ALIASES.get(name, name)
    if name not in _STANDARDS:
        raise GoldenError(unknown("standard", entry["standard"], _STANDARDS))
    standard, options = _STANDARDS[name]
    stated: dict[str, Any] = {"standard": standard, **(closeness if standard == "isclose" else {})}
    for key, value in entry.items():
        if key == "level" and key in options and not re.fullmatch("[Ll][012]", str(value)):
            raise GoldenError(unknown("level", value, ("L0", "L1", "L2")))
        if key in options:
            stated[options[key]] = round(1 - value, 12) if key == "required_matched_ratio" else value
        elif key != "standard":
            raise GoldenError(unknown(f"option of {name}", key, options))
    return parse_tolerance(stated)


def _closeness(row: Row, index: int, dtype: DType) -> dict[str, float]:
    """The row's numbers, with TTK's defaults for those it leaves out."""
    usual = 1e-3 if dtype.real.bits <= 16 else 1e-4
    (rtol, share), atol = _pick(row.closeness, index) or (usual, usual), _pick(row.atols, index)
    return {"rtol": rtol, "atol": 1e-8 if atol is None else atol, "share": share}


def _pick(values: tuple[Any, ...], index: int) -> Any:
    return values[0] if len(values) == 1 else values[index] if index < len(values) else None
