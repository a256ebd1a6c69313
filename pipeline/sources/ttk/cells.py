"""Read a cell. TTK hands cells to `eval`; here only the syntax tree of a literal is walked."""

import ast
import math
import warnings
from functools import lru_cache
from typing import Any

from pipeline.sources.limits import MAX_NESTING

_WORDS = {"none": None, "true": True, "false": False, "inf": math.inf, "nan": math.nan}
_NUMPY = ("np", "numpy", "math")
# A Chinese keyboard and autocorrection give these.
_TYPED_AS = str.maketrans("（）【】［］｛｝，：‘’“”−–\xa0\u3000", "()[][]{},:''\"\"--  ")


@lru_cache(maxsize=4096)
def parse_cell(text: str, *, signed_zero: bool = False) -> Any:
    """The value, which callers share and must not change. With `signed_zero`, `-0` is a float. Raises ValueError."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about escapes in strings
            tree = ast.parse(text.strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        if (retyped := text.translate(_TYPED_AS)) != text:
            return parse_cell(retyped, signed_zero=signed_zero)
        raise ValueError(f"cannot read {brief(text)}: {getattr(error, 'msg', 'it is nested too deeply')}") from None
    return _value(tree.body, signed_zero, 0)


def brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def _value(node: ast.expr | None, signed_zero: bool, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise ValueError(f"nested deeper than the limit of {MAX_NESTING}")

    def inner(child: ast.expr | None) -> Any:
        return _value(child, signed_zero, depth + 1)

    match node:
        case ast.Constant(None | int() | float() | complex() | str() as value):
            return value
        case ast.Tuple(items):
            return tuple(map(inner, items))
        case ast.List(items):
            return list(map(inner, items))
        case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
            return dict(zip(map(inner, keys), map(inner, values), strict=True))
        case ast.Name(word) if word.lower() in _WORDS:
            return _WORDS[word.lower()]
        case ast.Attribute(ast.Name(library), "inf" | "nan" as word) if library in (*_NUMPY, "torch"):
            return _WORDS[word]
        case ast.Attribute(ast.Name("torch"), name):  # a dtype or layout, which stays text
            return f"torch.{name}"
        case ast.Call(ast.Name("float"), [ast.Constant(str() as word)], []):
            return float(word)
        case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
            if type(number := inner(operand)) in (int, float, complex):
                number = float(number) if signed_zero and number == 0 and isinstance(number, int) else number
                return -number if isinstance(sign, ast.USub) else number
        case ast.BinOp(real, ast.Add() | ast.Sub() as sign, ast.Constant(complex() as imaginary)):
            if type(number := inner(real)) is float or (type(number) is int and number.bit_length() < 1000):
                return complex(number, imaginary.imag if isinstance(sign, ast.Add) else -imaginary.imag)
    what = f"the name {node.id!r}" if isinstance(node, ast.Name) else "an expression"
    raise ValueError(f"holds {what}, but cells are never evaluated: write plain values, with text in quotes")
