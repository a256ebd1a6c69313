"""The names and options of the standards that outputs are judged by. The rules themselves are in `compare`."""

import math
from collections.abc import Mapping

from msgspec import Struct

from pipeline.core.errors import FieldError, unknown

CANN_BENCH = "cann-bench"
# How many times the baseline's MARE, MERE and RMSE
THREE_WAY = {"l0": (10.0, 2.0, 2.0), "l1": (5.0, 1.5, 1.5), "l2": (2.0, 1.2, 1.2)}

_MIXED = ("rtol", "atol", "share", "max_abs_error")
_RATIOS = ("mare_ratio", "mere_ratio", "rmse_ratio", "small_value", "small_error")

# Each standard and the numbers that may be overridden. `share` is the part of the elements that may miss.
STANDARDS: dict[str, tuple[str, ...]] = {
    "auto": (),
    "vendor": (),
    "isclose": ("rtol", "atol", "share", "max_rel_error", "rel_floor"),
    "mixed-a": _MIXED,
    "mixed-b": _MIXED,
    "mere-mare": ("threshold",),
    "l0": _RATIOS,
    "l1": _RATIOS,
    "l2": _RATIOS,
    "cosine": ("rtol",),
    "bitwise": (),
    "quant": ("share",),
    "requant": ("share",),
    CANN_BENCH: ("threshold",),
}
_ALIASES = {"mixed": "mixed-a"}  # the table that TTK uses


class Tolerance(Struct, frozen=True, omit_defaults=True):
    standard: str = "auto"
    options: dict[str, float] = {}


def parse_tolerance(stated: Mapping[str, object]) -> Tolerance:
    """Validate `{rtol, atol}` or `{standard: NAME, ...}`. The field of an error is a key of `stated`."""
    options = {key: value for key, value in stated.items() if key != "standard"}
    name = str(stated.get("standard", "isclose" if options else "auto")).strip().lower().replace("_", "-")
    name = _ALIASES.get(name, name)
    if name not in STANDARDS:
        raise FieldError("standard", unknown("standard", stated["standard"], STANDARDS))
    numbers = {key: _number(name, key, value) for key, value in options.items()}
    if name == "isclose" and ("rtol" in numbers) != ("atol" in numbers):
        # A default for the other one would silently decide the verdict.
        raise FieldError("rtol" if "rtol" in numbers else "atol", "give rtol and atol together (either may be 0)")
    return Tolerance(name, numbers)


def _number(standard: str, key: str, value: object) -> float:
    if not STANDARDS[standard]:
        raise FieldError(key, f"standard {standard!r} takes no options")
    if key not in STANDARDS[standard]:
        raise FieldError(key, unknown(f"option of {standard}", key, STANDARDS[standard]))
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise FieldError(key, f"expected a finite number that is not negative, got {value!r}")
    if key == "share" and value >= 1:
        raise FieldError(key, f"expected a share below 1 (0.01 is 1%), got {value!r}")
    return float(value)
