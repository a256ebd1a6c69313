"""What the command line says about judging. It wins over what the cases say."""

from dataclasses import dataclass
from typing import get_args

from pipeline.core.errors import GoldenError, unknown
from pipeline.core.records import Overflow, Subnormals
from pipeline.core.tolerance import THREE_WAY, Tolerance, parse_tolerance


@dataclass(frozen=True, kw_only=True)
class Rules:
    tolerance: Tolerance | None = None
    overflow: Overflow | None = None
    subnormals: Subnormals | None = None
    explain: bool = True  # look into failures: diagnosis, error map, the vendor's verdict


AS_STATED = Rules()


def stated_rules(
    standard: str | None = None,
    *,
    overflow: Overflow | None = None,
    subnormals: Subnormals | None = None,
    baseline: object = None,
    **numbers: float | None,
) -> Rules:
    """Validate the options of a command; None is an option not given."""
    for policy, choices in ((overflow, get_args(Overflow)), (subnormals, get_args(Subnormals))):
        if policy not in (None, *choices):
            raise GoldenError(unknown("policy", policy, choices))
    stated = {name: value for name, value in {"standard": standard, **numbers}.items() if value is not None}
    tolerance = parse_tolerance(stated) if stated else None
    if tolerance and tolerance.standard in THREE_WAY and baseline is None:
        raise GoldenError(f"standard {tolerance.standard} needs --baseline, the outputs file to measure against")
    return Rules(tolerance=tolerance, overflow=overflow, subnormals=subnormals)
