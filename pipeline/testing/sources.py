"""The text of a user's function and of all that it names, the same on every machine and Python version."""

import ast
import inspect
import linecache
import sysconfig
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Definition(NamedTuple):
    name: str
    text: str  # without blank lines and lines of comment
    uses: frozenset[str]  # names and attributes


def plain_function(value: Any) -> FunctionType | None:
    """Behind a partial, a module, a bound method, a callable object or a decorator."""
    for wrapper in ("func", "forward", "__func__"):
        value = getattr(value, wrapper, value)
    value = inspect.unwrap(value) if callable(value) else None
    value = value if isinstance(value, FunctionType) else type(value).__call__
    return value if isinstance(value, FunctionType) else None


def is_users(file: str) -> bool:
    return bool(file) and "-packages/" not in file and not file.startswith(_STANDARD_LIBRARY)


def own(function: FunctionType) -> list[Definition]:
    """None if it has no source. Lambdas that share a line are told apart by their order."""
    code = function.__code__
    found = list(dict.fromkeys(_file(code.co_filename).get((code.co_name, code.co_firstlineno), [])))
    if len(found) < 2:
        return found
    whole = _compiled(tuple(linecache.getlines(code.co_filename)))
    bodies = list(dict.fromkeys(_body(each) for each in _inside(whole) if _body(each)[0] == _body(code)[0]))
    return [found[bodies.index(_body(code))]] if len(bodies) == len(found) and _body(code) in bodies else found


def _body(code: CodeType) -> tuple[Any, ...]:
    constants = tuple(_body(each) if isinstance(each, CodeType) else repr(each) for each in code.co_consts)
    return (
        (code.co_name, code.co_firstlineno),
        code.co_code,
        code.co_names,
        code.co_varnames,
        code.co_freevars,
        constants,
    )


def _inside(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from (each, *_inside(each))


@cache
def _compiled(lines: tuple[str, ...]) -> CodeType:
    return compile("".join(lines), "<test>", "exec", dont_inherit=True)


def reached(function: FunctionType, within: str = "") -> set[Definition]:
    """Its own definition, those that it names in its file, and those in the user's files whose paths start `within`."""
    found, seen = set(own(function)), set()
    waiting = [(function.__globals__, name, each.uses) for each in found for name in each.uses]
    while waiting:
        space, name, beside = waiting.pop()
        file, other = space.get("__file__") or "", space.get(name)
        if isinstance(other, FunctionType):
            other = inspect.unwrap(other)
        home = vars(other) if isinstance(other, ModuleType) else getattr(inspect.getmodule(other), "__dict__", {})
        abroad = home.get("__file__") or ""
        if abroad != file and is_users(abroad) and abroad.startswith(within):
            names = beside if isinstance(other, ModuleType) else [getattr(other, "__name__", type(other).__name__)]
            waiting += [(home, each, beside) for each in names if (abroad, each) not in seen]
            seen |= {(abroad, each) for each in names}
        for definition in set(_file(file).get(name, ())) - found:
            found.add(definition)
            waiting += [(space, used, definition.uses) for used in definition.uses]
    return found


def _file(path: str) -> dict[Any, list[Definition]]:
    linecache.checkcache(path)
    return _definitions(tuple(linecache.getlines(path)))


@cache
def _definitions(lines: tuple[str, ...]) -> dict[Any, list[Definition]]:
    """Every function by its name and first line; and whatever no function holds, by its bare name."""
    found: dict[Any, list[Definition]] = defaultdict(list)
    tree = ast.parse("".join(lines))
    functions = [
        node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    ]
    for node in sorted(functions, key=lambda node: node.col_offset):
        name = getattr(node, "name", "<lambda>")
        found[name, _first_line(node)].append(_definition(name, node, lines))
    for name, statement in _outer(tree):
        found[name].append(_definition(name, statement, lines))
    return found


def _outer(parent: ast.AST) -> Iterator[tuple[str, ast.stmt]]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node.name, node
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            targets = [each for target in getattr(node, "targets", None) or [node.target] for each in ast.walk(target)]  # type: ignore[union-attr]
            yield from ((each.id, node) for each in targets if isinstance(each, ast.Name))
        else:
            if isinstance(node, ast.ClassDef):  # these run without being named
                implied = ("__init__", "__call__", "forward", "backward")
                yield from ((node.name, each) for each in node.body if getattr(each, "name", "") in implied)
            yield from _outer(node)


def _definition(name: str, node: ast.stmt | ast.Lambda, lines: Sequence[str]) -> Definition:
    parts = list(ast.walk(node))
    local = {part.arg for part in parts if isinstance(part, ast.arg)}
    uses = {part.id for part in parts if isinstance(part, ast.Name)} - local
    uses |= {part.attr for part in parts if isinstance(part, ast.Attribute)}
    defaults = [part for each in parts if isinstance(each, ast.arguments) for part in ast.walk(each)]
    uses |= {part.id for part in defaults if isinstance(part, ast.Name)}
    own_lines = [line.encode() for line in lines[_first_line(node) - 1 : node.end_lineno]]
    if isinstance(node, ast.Lambda):
        own_lines[-1] = own_lines[-1][: node.end_col_offset]
        own_lines[0] = own_lines[0][node.col_offset :]
    text = b"\n".join(line.rstrip() for line in own_lines if line.strip() and not line.lstrip().startswith(b"#"))
    return Definition(name, text.decode(), frozenset(uses))


def _first_line(node: ast.stmt | ast.Lambda) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
