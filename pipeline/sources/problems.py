"""One error for all that is wrong with some case files."""

from collections.abc import Iterable

from pipeline.core.errors import GoldenError
from pipeline.sources.case import Case

MOST_SHOWN = 20


def summary(messages: list[str]) -> str:
    return "\n".join(messages[:MOST_SHOWN] + ["... and more"] * (len(messages) > MOST_SHOWN))


def require_unique(cases: Iterable[Case]) -> None:
    first: dict[str, Case] = {}
    if repeats := [case for case in cases if first.setdefault(case.id, case) is not case]:
        message = "{0.origin}: case {0.id!r}: id: already used at {1.origin}"
        raise GoldenError(summary([message.format(case, first[case.id]) for case in repeats]))
