"""Gather what is wrong with a suite, so that one run reports it all."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pipeline.core.errors import GoldenError
from pipeline.sources.problems import MOST_SHOWN, summary
from pipeline.sources.yaml.document import Problem

Result = TypeVar("Result")


class Problems:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._messages: dict[tuple[int, str, str], str] = {}
        self.count = 0  # repeats included, such as one mistake in `defaults` for every case
        self.case: str | None = None  # the one being read

    def add(self, found: Problem) -> None:
        self.count += 1
        case = "" if self.case is None else f"case {self.case[:200]!r}"
        parts = (f"{self._path}:{found.line}", case, found.field.removeprefix("cases."), found.problem)
        self._messages.setdefault((found.line, found.field, found.problem), ": ".join(filter(None, parts)))
        if len(self._messages) > MOST_SHOWN:
            self.raise_any()

    def attempt(self, read: Callable[..., Result], *args: Any) -> Result | None:
        try:
            return read(*args)
        except Problem as found:
            self.add(found)
            return None

    def raise_any(self) -> None:
        if messages := [self._messages[key] for key in sorted(self._messages, key=lambda key: key[0])]:
            raise GoldenError(summary(messages)) from None
