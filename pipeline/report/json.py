"""The whole result as strict JSON, one case a line. An infinite statistic is null."""

import math
from typing import Any

import msgspec

from pipeline.core.encoding import json_encoder
from pipeline.core.params import Params
from pipeline.core.results import Comparison


def render(comparison: Comparison) -> str:
    fields = {"verdict": comparison.verdict, "summary": comparison.summary} | msgspec.structs.asdict(comparison)
    return "{" + ",\n ".join(f'"{name}": {_lines(value)}' for name, value in fields.items()) + "}\n"


def _lines(value: Any) -> str:
    if isinstance(value, list) and value:
        return "[\n  " + ",\n  ".join(map(_line, value)) + "]"
    return _line(value)


def _line(value: Any) -> str:
    return msgspec.json.format(_encode(value), indent=0).decode()


def _plain(value: Any) -> Any:
    """Parameters as a reader expects them: text for what JSON lacks."""
    if isinstance(value, Params | dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    lacking = isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value))
    return str(value) if lacking else value


_encode = json_encoder(_plain)
