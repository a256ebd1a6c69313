"""How a plugin's own comparison reaches `compare`, which loads no code itself."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pipeline.core.records import GoldenCase
from pipeline.core.tensors import Tensor


@dataclass(frozen=True, kw_only=True)
class Hooked:
    """The case and outputs to judge, as the hook left them, and its own verdicts: by output name, passed and why."""

    case: GoldenCase
    actual: dict[str, Tensor]
    verdicts: dict[str, tuple[bool, str]] = field(default_factory=dict)


class HookError(Exception):
    """The hook is missing, raised or hung. Its case is an `error`."""


CompareHook = Callable[[GoldenCase, dict[str, Tensor]], Hooked]


def no_hook(case: GoldenCase, actual: dict[str, Tensor]) -> Hooked:
    raise HookError(f"{case.op} is judged by its plugin's own compare hook: pass --plugin")
