"""A Python file as an outline and the bodies of its functions, so that a result depends only on those that ran."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

import xxhash

RAN = "__npu_golden_ran__"  # the global that a `marked` function calls first, with its name
_INERT_DECORATORS = ("staticmethod", "classmethod", "property")  # any other may read the function without calling it


@lru_cache(maxsize=256)
def digests(source: bytes) -> dict[str, str]:
    """By function, and under the empty name all else. Comments and line numbers do not count."""
    try:
        tree = _parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return {}
    texts = defaultdict[str, str](str)
    for name, function, start in _functions(tree):
        texts[name] += ast.dump(function)
        del function.body[start:]
    texts[""] = ast.dump(tree)
    return {name: xxhash.xxh3_128_hexdigest(text.encode()) for name, text in texts.items()}


def marked(source: bytes, path: str) -> ast.Module:
    tree = _parse(source, path)
    for name, function, start in _functions(tree):
        call = ast.Expr(ast.Call(ast.Name(RAN, ast.Load()), [ast.Constant(name)], []))
        function.body.insert(start, ast.copy_location(call, function.body[0]))
    return ast.fix_missing_locations(tree)


def _parse(source: bytes, path: str = "") -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source, path)


def _functions(owner: ast.Module | ast.ClassDef, prefix: str = "") -> Iterator[tuple[str, ast.FunctionDef, int]]:
    """Functions and methods, each with the place where its body starts, after any docstring."""
    for node in owner.body:
        if isinstance(node, ast.ClassDef):
            yield from _functions(node, f"{prefix}{node.name}.")
        elif isinstance(node, ast.FunctionDef) and all(
            ast.unparse(d) in _INERT_DECORATORS for d in node.decorator_list
        ):
            yield prefix + node.name, node, int(ast.get_docstring(node) is not None)
