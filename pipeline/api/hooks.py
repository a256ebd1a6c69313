"""Find the code behind a case that is judged by a plugin."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from pipeline.core.hooks import CompareHook, Hooked, no_hook
from pipeline.core.records import GoldenCase
from pipeline.core.tensors import Tensor


def plugin_hook(plugins: Sequence[Path], opened: ExitStack) -> CompareHook:
    """Plugins are looked at only once a case needs one, and never unless the user names them."""

    @cache
    def started(*, from_row: bool) -> CompareHook:
        if from_row:
            from pipeline.sources.ttk.hooks import compare_hook
        else:
            from pipeline.ops.own_check import compare_hook
        return opened.enter_context(compare_hook(plugins))

    def hook(case: GoldenCase, actual: dict[str, Tensor]) -> Hooked:
        return started(from_row=bool(case.cells))(case, actual)

    return hook if plugins else no_hook
