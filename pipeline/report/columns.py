"""Fit users' text to a terminal's columns."""

import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from pipeline.core.notation import printable

COLUMNS = 80
_GAP = "  "


def width(text: str) -> int:
    """Columns on a terminal, where Chinese characters take two."""
    return len(_padded(text))


def clip(text: str, columns: int) -> str:
    """Printable, and no wider than `columns`."""
    text = printable(text[: columns + 1])
    return text if width(text) <= columns else _padded(text)[: columns - 3].replace("\0", "") + "..."


def wrap(text: str, first: str = "", rest: str | None = None, *, most: int | None = 6) -> list[str]:
    """At `most` so many printable lines that fit the terminal. `first` and `rest` are what they start with."""
    text = printable(text[: most * COLUMNS] if most else text)
    if width(first + text) <= COLUMNS:
        return [(first + text).rstrip()]
    lines = textwrap.wrap(
        _padded(text),
        COLUMNS - (width(text) > len(text)),  # a break may part a wide character from its padding
        initial_indent=first,
        subsequent_indent=first if rest is None else rest,
        break_on_hyphens=False,
        max_lines=most,
        placeholder=" ...",
    )
    return [line.replace("\0", "") for line in lines]


def table(rows: Sequence[Sequence[str]], indent: str = "", *, align: str = ">") -> list[list[str]]:
    """The lines of each row. The first column gets the room that is left, and a line of its own if it needs more."""
    cells = [[printable(cell) for cell in row] for row in rows]
    name_width, *widths = (max(map(width, column)) for column in zip(*cells, strict=True))
    name_width = max(0, min(name_width, COLUMNS - len(indent) - sum(widths) - len(_GAP) * len(widths)))
    lines = []
    for name, *values in cells:
        above = wrap(name, indent, indent + _GAP, most=3) if width(name) > name_width else []
        line = indent + _fill("" if above else name, "<", name_width)
        line += "".join(_GAP + _fill(value, align, columns) for value, columns in zip(values, widths, strict=True))
        lines.append(above + wrap(line, "", indent + _GAP))
    return lines


def pairs(values: Mapping[str, Any]) -> str:
    """Those that are set."""
    stated = {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}
    return ", ".join(f"{key}={value}" for key, value in stated.items() if value not in (None, {}))


def tail(log: str, lines: int) -> list[str]:
    """The last lines of a log, printable."""
    kept = log.rstrip().split("\n")[-lines:] if log.strip() else []
    return [printable(line.removesuffix("\r").expandtabs(4)) for line in kept]


def _fill(text: str, align: str, columns: int) -> str:
    return f"{text:{align}{columns - width(text) + len(text)}}"


def _padded(text: str) -> str:
    """A NUL before each wide character, so that length is width."""
    if text.isascii():
        return text
    return "".join("\0" * (unicodedata.east_asian_width(char) in "WF") + char for char in text)
