"""The Ascend products, by the names that suites and reports use."""

from pipeline.errors import GoldenError, unknown

CHIPS = ("a2", "a3", "950")


def parse_chip(name: object) -> str:
    """`A2`, `950` (text or number) and `Ascend950` name their chip."""
    chip = str(name).strip().lower().removeprefix("ascend")
    if chip not in CHIPS:
        raise GoldenError(unknown("product", name, CHIPS))
    return chip
