"""Find a task's golden.py among the `--plugin` paths, and read its function's parameters without running it."""

import ast
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.core.errors import GoldenError

_NAME = "golden.py"


@dataclass(frozen=True)
class GoldenFile:
    path: Path
    parameters: tuple[str, ...]
    defaults: dict[str, Any]


def find_golden(function: str, task: Path, plugins: Sequence[Path]) -> GoldenFile:
    """The task's own if a plugin path leads to it, else the only one that defines the function."""
    roots, own = [path.resolve() for path in plugins], task.resolve() / _NAME
    if own.is_file() and any(own.is_relative_to(root) for root in roots):
        files = [own]
    else:
        files = [file for root in roots for file in (sorted(root.rglob(_NAME)) if root.is_dir() else [root])]
    found = [each for file in dict.fromkeys(files) if (each := _read(file, function))]
    if len(found) > 1:
        raise GoldenError(f"both {found[0].path} and {found[1].path} define {function}: pass only one to --plugin")
    if not found:
        raise GoldenError(f"no plugin defines the golden function {function}: pass --plugin {task}")
    return found[0]


def _read(path: Path, function: str) -> GoldenFile | None:
    try:
        if function.encode() not in (text := path.read_bytes()):
            return None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about escapes in strings
            body = ast.parse(text).body
    except (OSError, SyntaxError, ValueError) as error:
        raise GoldenError(f"cannot read the plugin {path}: {error}") from None
    for node in reversed(body):
        if isinstance(node, ast.FunctionDef) and node.name == function:
            positional, keywords = node.args.args, node.args.kwonlyargs
            defaults: dict[str, Any] = {}
            values = [None] * (len(positional) - len(node.args.defaults)) + node.args.defaults + node.args.kw_defaults
            for parameter, value in zip(positional + keywords, values, strict=False):
                with suppress(ValueError):
                    defaults |= {parameter.arg: ast.literal_eval(value)} if value else {}
            return GoldenFile(path, tuple(each.arg for each in positional + keywords), defaults)
    return None
