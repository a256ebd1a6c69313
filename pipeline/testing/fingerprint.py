"""A digest of what a check means, equal on every machine and Python version. The kernel is no part of it."""

import ast
import inspect
import linecache
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import xxhash

from pipeline.core.tensors import flatten
from pipeline.testing.arguments import dense, is_tensor
from pipeline.testing.trial import Trial

Definition = tuple[str, frozenset[str]]  # its text, and the names that it uses


def fingerprint(trial: Trial, test: Any) -> str:
    """The test and the reference, what they use, and the form of the inputs. Their values may be drawn anew."""
    tensors = [
        (name, each.dtype.name, each.shape, each.view) for name, each in flatten(trial.arguments.slots()).items()
    ]
    own = {text for text, _ in _own(test)}
    code = own | _code(trial.reference, abroad=True) | (_code(test) - _code(trial.kernel))
    options = trial.settings, trial.stress, trial.in_place, trial.backward
    meaning = sorted(code), list(_captured(trial.reference)), tensors, trial.arguments.params(), options
    return xxhash.xxh3_128_hexdigest(repr(meaning).encode())


def _function(value: Any) -> FunctionType | None:
    for wrapper in ("func", "forward", "__func__"):
        value = getattr(value, wrapper, value)
    value = inspect.unwrap(value) if callable(value) else value
    return value if isinstance(value, FunctionType) and _is_users(value.__code__.co_filename) else None


def _is_users(file: str) -> bool:
    return "site-packages" not in file and not file.startswith((sys.prefix, sys.base_prefix))


def _own(value: Any) -> Iterator[Definition]:
    if function := _function(value):
        with suppress(OSError):
            yield _text(inspect.getsourcelines(function)[0]), frozenset(_names(function.__code__))


def _code(value: Any, *, abroad: bool = False) -> set[str]:
    """The text of a function and of all that it names in its file; `abroad`, in the user's other files too."""
    function = _function(value)
    found, seen = set(_own(value)), set()
    waiting = [(function.__globals__, name) for _, names in found for name in names] if function else []
    while waiting:
        space, name = waiting.pop()
        if (file := space.get("__file__") or "", name) in seen:
            continue
        seen.add((file, name))
        for definition in _definitions(tuple(linecache.getlines(file))).get(name, ()):
            found.add(definition)
            waiting += [(space, used) for used in definition[1]]
        other = space.get(name) if abroad else None
        if isinstance(other, ModuleType) and _is_users(getattr(other, "__file__", None) or sys.prefix):
            waiting += [(vars(other), used) for _, names in found for used in names]
        elif isinstance(other, FunctionType) and (imported := _function(other)):
            waiting.append((imported.__globals__, imported.__name__))
    return {text for text, _ in found}


@cache
def _definitions(lines: tuple[str, ...]) -> dict[str, list[Definition]]:
    """Functions, methods and assignments, by their bare names."""
    found = defaultdict(list)
    statements = ast.parse("".join(lines)).body
    for node in statements:  # grows on the way
        if isinstance(node, ast.ClassDef):
            statements += node.body
        elif isinstance(node, ast.FunctionDef | ast.Assign | ast.AnnAssign):
            parts = list(ast.walk(node))
            used = frozenset(
                part.id if isinstance(part, ast.Name) else part.attr
                for part in parts
                if isinstance(part, ast.Name | ast.Attribute)
            )
            stored = [part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            for name in [node.name] if isinstance(node, ast.FunctionDef) else stored:
                found[name].append((_text(lines[first - 1 : node.end_lineno]), used))
    return found


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    yield from (name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner))


def _text(lines: Iterable[str]) -> str:
    return "\n".join(line.rstrip() for line in lines if line.strip() and not line.lstrip().startswith("#"))


def _captured(reference: Any) -> Iterator[object]:
    """Numbers and tensors that do not come as inputs are not stored, so the kernel's host must have the same."""
    function = _function(reference)
    values = [*getattr(reference, "args", ()), *getattr(reference, "keywords", {}).values()]
    values += getattr(reference, "state_dict", dict)().values()
    if function:
        named = inspect.getclosurevars(function)
        values += [
            *named.nonlocals.values(),
            *(value for _, value in sorted(named.globals.items()) if is_tensor(value)),
        ]
    for value in values:
        if is_tensor(value) or type(value) in (int, float, bool):
            yield dense(value).data.digest if is_tensor(value) else value
