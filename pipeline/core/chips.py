"""The backends and the Ascend products, by the names that suites and reports use."""

from pipeline.core.errors import GoldenError, unknown

BACKENDS = ("ascend", "cpu", "cuda")
CHIPS = ("a2", "a3", "950")


def parse_chip(name: object) -> str:
    """`A2`, `950` (text or number) and `Ascend950` name their chip."""
    chip = str(name).strip().lower().removeprefix("ascend")
    if chip not in CHIPS:
        raise GoldenError(unknown("product", name, CHIPS))
    return chip


def require_backend(name: str) -> None:
    if name not in BACKENDS:
        raise GoldenError(unknown("backend", name, BACKENDS))


def not_for(chip: str, products: tuple[str, ...]) -> str | None:
    """Why a case that names these products is skipped on this chip."""
    return f"the case is for {', '.join(products)}, not {chip}" if products and chip not in products else None
