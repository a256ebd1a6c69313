"""Why `auto` fails PyTorch's own kernel, for the entries in which it does."""

from fnmatch import fnmatch

from scripts.tolerance_study.counting import Run

UNEXPLAINED = "not explained"

# Patterns over `entry:dtype`.
CAUSES: dict[str, str] = {}


def cause_of(run: Run) -> str:
    name = f"{run.operator}:{run.dtype}"
    found = (cause for cause, patterns in CAUSES.items() if any(fnmatch(name, p) for p in patterns.split()))
    return next(found, UNEXPLAINED)
