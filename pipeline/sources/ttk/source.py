"""What a plugin file's syntax tree tells, without executing it."""

import ast
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline.ops.apis.signature import Parameter
from pipeline.runtime.neighbours import mentioned

Definition = tuple["Source", ast.AST]

_MOST_ALIASES = 16  # ends a circle of names that stand for each other


class Sources:
    """Parses each file once."""

    def __init__(self) -> None:
        self._parsed: dict[Path, Source] = {}

    def __getitem__(self, path: Path) -> "Source":
        if path not in self._parsed:
            self._parsed[path] = Source(path, self)
        return self._parsed[path]


class Source:
    def __init__(self, path: Path, others: Sources) -> None:
        self.path, self._others = path, others
        self.text, self.problem = b"", ""
        self.tree = ast.Module([], [])
        try:
            self.text = path.read_bytes()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.tree = ast.parse(self.text)
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            self.problem = f"{type(error).__name__}: {error}".replace("<unknown>, ", "")

    @cached_property
    def names(self) -> dict[str, ast.AST]:
        return _bound(self.tree.body)

    def define(self, node: ast.AST | None, aliases: int = 0) -> Definition | None:
        """Follow names, imports and attributes to a function, class, module or other value."""
        found: Definition | None = None
        match node:
            case ast.Name(name):
                found = (self, self.names[name]) if name in self.names else None
            case ast.Call(ast.Name("staticmethod"), [function]):
                found = self, function
            case ast.Attribute(owner, name):
                found = (home := self.define(owner, aliases + 1)) and home[0].member(home[1], name)
            case ast.Import([ast.alias(module)]):
                found = (other, other.tree) if (other := self._neighbour(module)) else None
            case ast.ImportFrom(str() as module, [ast.alias(name)]):
                found = other.member(other.tree, name) if (other := self._neighbour(module)) else None
            case _:
                return (self, node) if node else None
        return found[0].define(found[1], aliases + 1) if found and aliases < _MOST_ALIASES else None

    def member(self, owner: ast.AST, name: str, depth: int = 0) -> Definition | None:
        """Of a module or a class, inherited ones included."""
        if not isinstance(owner, ast.Module | ast.ClassDef) or depth > _MOST_ALIASES:
            return None
        if (node := _bound(owner.body).get(name)) is not None:
            return None if isinstance(node, ast.Constant) and node.value is None else (self, node)
        bases = filter(None, map(self.define, owner.bases if isinstance(owner, ast.ClassDef) else []))
        return next(filter(None, (source.member(base, name, depth + 1) for source, base in bases)), None)

    def parameters(self, node: ast.AST) -> tuple[Parameter, ...]:
        """Of a function, or of a class's `__call__`. Empty if the tree does not tell."""
        source, function = self.define(node) or (self, node)
        if call := source.member(function, "__call__"):
            return call[0].parameters(call[1])[1:]
        if not isinstance(function, ast.FunctionDef | ast.Lambda):
            return ()
        arguments = function.args
        positional = arguments.posonlyargs + arguments.args
        defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
        return (
            *(
                Parameter(each.arg, default=_literal(default))
                for each, default in zip(positional, defaults, strict=True)
            ),
            *(Parameter(each.arg, keyword_only=True) for each in arguments.kwonlyargs),
        )

    def _neighbour(self, module: str) -> "Source | None":
        paths = (folder.joinpath(*module.split(".")).with_suffix(".py") for folder in self._folders)
        return next((self._others[path] for path in paths if path.is_file()), None)

    @cached_property
    def _folders(self) -> list[Path]:
        """Its own, and those that it names and may add to `sys.path`."""
        named = (self.path.parent / text for text in sorted(mentioned(self.path)[1]))
        return [self.path.parent, *(path.resolve() for path in named if path.is_dir())]


def _literal(node: ast.expr | None) -> Any:
    try:
        return node and ast.literal_eval(node)
    except (ValueError, TypeError):
        return None


def _bound(body: list[ast.stmt]) -> dict[str, ast.AST]:
    """What each name is last bound to. An import is cut down to that one name."""
    names: dict[str, ast.AST] = {}
    for node in body:
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name):
                names[name] = node
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                names[name] = value
            case ast.Import(aliases):
                names |= {alias.asname or alias.name: ast.Import([alias]) for alias in aliases}
            case ast.ImportFrom(module, aliases):
                names |= {alias.asname or alias.name: ast.ImportFrom(module, [alias], 0) for alias in aliases}
    return names
