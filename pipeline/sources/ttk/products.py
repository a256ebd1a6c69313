"""TTK's names for chips."""

import re
from collections.abc import Sequence

from pipeline.core.errors import unknown

SHORT_NAMES = {"a2": "Ascend910B", "a3": "Ascend910_93", "950": "Ascend950"}
FULL_NAMES = {"a2": "Ascend910B1", "a3": "Ascend910_9391", "950": "Ascend950PR_9599"}

_OURS = {"a2": r"ascend910b(\d.*)?|a2", "a3": r"ascend910_93\d*|a3", "950": r"ascend(950|910_95).*|950"}
_OTHERS = r"ascend(031|035|[36]10\w*|910[ac]?|910pr\w+|910_[1-8]\w+)|kirin\w+|mc\d\w+"


def products_of(series: Sequence[str]) -> tuple[str, ...]:
    """A leading `-` excludes. A row that is for none of our chips names the others, and so is skipped on ours."""
    wanted = [_chip(name) for name in series if not name.startswith("-")]
    excluded = [_chip(name[1:]) for name in series if name.startswith("-")]
    ours = tuple(chip for chip in SHORT_NAMES if chip in (wanted or SHORT_NAMES) and chip not in excluded)
    return (ours or tuple(chip for chip in wanted if chip not in SHORT_NAMES) or ("other chips",)) if series else ()


def unknown_chips(series: Sequence[str]) -> list[str]:
    """TTK only asks whether its own chip is listed, so such a name is no error; but it may be a slip."""
    names = (name.removeprefix("-") for name in series)
    return [
        unknown("chip", name, SHORT_NAMES.values())
        for name in names
        if _chip(name) not in SHORT_NAMES and not re.fullmatch(_OTHERS, name, re.IGNORECASE)
    ]


def golden_chip(products: Sequence[str]) -> str:
    """The chip that a plugin is told it computes for: the newest that the row allows."""
    return next((chip for chip in reversed(SHORT_NAMES) if chip in products), "950")


def _chip(name: str) -> str:
    return next((chip for chip, pattern in _OURS.items() if re.fullmatch(pattern, name, re.IGNORECASE)), name)
