"""The files that a user's file may need on another machine. They must be sent before it runs, so this is a guess."""

import ast
import os
import re
import warnings
from contextlib import suppress
from pathlib import Path


def neighbours(file: Path) -> list[Path]:
    """The file first, then the modules, packages, libraries and data that it or those mention."""
    files, folders, names = {file: None}, {file.parent}, set[str]()
    read: set[Path] = set()
    while waiting := [each for each in files if each.suffix == ".py" and each not in read]:
        for each in waiting:
            read.add(each)
            modules, texts = mentioned(each)
            names |= modules
            for path in (Path(os.path.normpath(each.parent / text)) for text in sorted(texts)):
                if path.is_file():
                    files[path] = None
                elif path.is_dir():  # it may go on `sys.path`
                    folders.add(path)
        patterns = [pattern for name in sorted(names) for pattern in (f"{name}.py", f"{name}.*so", f"{name}/**/*.py")]
        files |= {path: None for folder in sorted(folders) for each in patterns for path in sorted(folder.glob(each))}
    return list(files)


def mentioned(file: Path) -> tuple[set[str], set[str]]:
    """The top-level modules that a file imports, and its strings that could be paths."""
    nodes: list[ast.AST] = []
    with suppress(OSError, SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        nodes += ast.walk(ast.parse(file.read_bytes()))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    paths = {text for text in texts if re.fullmatch(r"[\w.][\w./+-]{1,200}", text)}
    return {module.partition(".")[0] for module in modules}, paths


def code_beside(file: Path) -> tuple[Path, ...]:
    return tuple(path for path in neighbours(file) if path == file or {".py", ".so"} & set(path.suffixes))
