"""How numbers, counts and users' text are written in any message."""

import unicodedata
from collections.abc import Sequence
from typing import Any


def printable(text: str) -> str:
    """Spell out control characters, line breaks and direction overrides, as Python would."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or unicodedata.category(char) == "Zs" else ascii(char)[1:-1] for char in text
    )


def number(value: float | str | None, digits: int = 3) -> str:
    if isinstance(value, str):
        value = _parsed(value)
    if value is None or isinstance(value, int | str):
        return "-" if value is None else str(value)
    return f"{value:.0f}" if isinstance(value, float) and 10**digits <= abs(value) < 1e6 else f"{value:.{digits}g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def byte_size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def listed(items: Sequence[object], *, most: int = 4, total: int | None = None) -> str:
    more = (len(items) if total is None else total) - min(most, len(items))
    return ", ".join(map(str, items[:most])) + (f" and {more:,} more" if more else "")


def _parsed(text: str) -> Any:
    try:
        return complex(text) if "j" in text else text
    except ValueError:
        return text
