"""The error that users are meant to read."""

from collections.abc import Iterable


class GoldenError(Exception):
    """The job could not be done. The message names the cause, and the command exits 2."""


class FieldError(GoldenError):
    """One field of a case is wrong. Whoever knows the file and line adds them."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)
        self.field = field
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.field}: {self.problem}"


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """Say that `name` is not a `what`, and offer the nearest valid name or else all of them."""
    from difflib import get_close_matches

    names = {choice.lower(): choice for choice in valid}
    if nearest := get_close_matches(str(name).lower(), names, n=1):
        return f"unknown {what} {name!r}; did you mean {names[nearest[0]]!r}?"
    choices = list(names.values())
    return (
        f"unknown {what} {name!r}; choose from: {', '.join(choices[:30]) or 'nothing'}{', ...' * (len(choices) > 30)}"
    )
