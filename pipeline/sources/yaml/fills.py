"""Read one entry of a case's `inputs`, and check it against the tensors that it fills."""

import cmath
import math
from pathlib import Path

from pipeline.core.dtypes import DType, get_dtype
from pipeline.core.errors import GoldenError, unknown
from pipeline.core.tensors import flatten
from pipeline.ops.inputs import Constant, Fill, FromFile, Input, Normal, Uniform
from pipeline.ops.operator import Operator
from pipeline.sources.yaml.document import Node
from pipeline.store.raw.mapping import map_input

_OPTIONS = {"normal": ("mean", "std"), "uniform": ("low", "high", "specials"), "constant": ("value",)}


def read_fill(name: str, node: Node, operator: Operator, folder: Path) -> Fill:
    targets, entries = _targets(name, node, operator), node.mapping()
    if "file" in entries:
        _only(entries, "a file", ("file", "key"))
        return _file(entries["file"], entries["key"].text() if "key" in entries else None, targets, folder)
    if "dist" not in entries:
        _only(entries, "an input", ("dist", "file", *(key for keys in _OPTIONS.values() for key in keys)))
        raise node.problem("give `dist` (normal, uniform or constant) or `file`")
    dist = entries["dist"].choice("distribution", _OPTIONS)
    _only(entries, f"dist {dist}", ("dist", *_OPTIONS[dist]))
    read = {"normal": _normal, "uniform": _uniform, "constant": _constant}[dist]
    return [read(node, get_dtype(target.dtype)) for target in targets][0]  # noqa: RUF015 (each dtype is checked)


def _targets(name: str, node: Node, operator: Operator) -> list[Input]:
    slots = operator.inputs()
    present = flatten(slots)
    named = [tensor for flat, tensor in present.items() if name in (flat, flat.partition("/")[0])]
    if targets := [tensor for tensor in named if isinstance(tensor, Input)]:
        return targets
    if named:
        raise node.problem("this input is built from the params, and cannot be filled")
    if name in slots:
        raise node.problem("this input is absent with these params")
    raise node.problem(unknown("input", name, {*slots, *present}))


def _only(entries: dict[str, Node], what: str, keys: tuple[str, ...]) -> None:
    for key, entry in entries.items():
        if key not in keys:
            raise entry.problem(unknown(f"key of {what}", key, keys))


def _file(node: Node, key: str | None, targets: list[Input], folder: Path) -> Fill:
    path = folder / Path(node.text()).expanduser()
    try:
        for target in targets:
            map_input(path, get_dtype(target.dtype), tuple(target.shape), key)
    except GoldenError as error:
        raise node.problem(str(error)) from None
    return FromFile(path.absolute(), key)


def _normal(node: Node, dtype: DType) -> Fill:
    entries = node.mapping()
    fill = Normal(**{key: entries[key].number() for key in ("mean", "std") if key in entries})
    if not 0 <= fill.std < math.inf:
        raise entries["std"].expected("a finite number that is not negative")
    if "mean" in entries:
        _require_in_range(entries["mean"], fill.mean, dtype.real)
    return fill


def _uniform(node: Node, dtype: DType) -> Fill:
    entries = node.mapping()
    if "low" not in entries or "high" not in entries:
        raise node.problem("dist uniform needs both `low` and `high`")
    low, high = entries["low"].number(), entries["high"].number()
    _require_in_range(entries["low"], low, dtype.real)
    _require_in_range(entries["high"], high, dtype.real)
    if low > high:
        raise entries["high"].problem(f"{high} is below low, {low}")
    if not dtype.inexact and math.ceil(low) > high:
        raise node.problem(f"the input is {dtype}, and there is no whole number from {low} to {high}")
    specials = entries["specials"].items() if "specials" in entries else []
    return Uniform(low, high, tuple(_value(special, dtype.real).real for special in specials))


def _constant(node: Node, dtype: DType) -> Fill:
    if "value" not in node.mapping():
        raise node.problem("dist constant needs a `value`")
    return Constant(_value(node.mapping()["value"], dtype))


def _value(node: Node, dtype: DType) -> complex:
    """A number that the dtype can hold. A complex one is `1+2j` or `[1, 2]`."""
    if dtype.part:
        value = _complex(node)
    else:
        value = node.boolean() if dtype.kind == "bool" and node.text().isalpha() else node.number()
    for part in (value.real, value.imag) if dtype.part else (value.real,):
        # A float's overflow value tells what it has: infinity and NaN, NaN alone, or neither.
        overflow = dtype.real.overflow
        if not (
            dtype.inexact and (abs(part) == overflow == math.inf or (part != part and not cmath.isfinite(overflow)))
        ):
            _require_in_range(node, part, dtype.real)
    if not dtype.inexact and value != int(value.real):
        raise node.expected(f"a whole number, since the input is {dtype}")
    return value


def _complex(node: Node) -> complex:
    if len(parts := node.items()) == 2:
        return complex(parts[0].number(), parts[1].number())
    if not node.text().lower().rstrip(") ").endswith("j"):
        return node.number()
    try:
        return complex(node.text().replace(" ", ""))
    except ValueError:
        raise node.expected("a complex number, such as 1+2j") from None


def _require_in_range(node: Node, value: float, dtype: DType) -> None:
    if not dtype.min <= value <= dtype.max:
        raise node.problem(f"{value} is outside the range of {dtype}, {dtype.min} to {dtype.max}")
