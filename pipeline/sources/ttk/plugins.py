"""Find which plugin file declares what for an operator."""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pipeline.core.errors import GoldenError
from pipeline.ops.apis.header import Parameter as Declaration
from pipeline.ops.apis.header import parse
from pipeline.ops.apis.signature import Parameter
from pipeline.sources.ttk.row import Kind
from pipeline.sources.ttk.source import Source, Sources

_DECLARES = re.compile(rb"__golden__|__input__|__spec__|TestSpec")
COMPARE_HOOKS = ("pre_compare", "compare")


@dataclass(frozen=True)
class Reference:
    """A name in a file, or a member of the class of that name."""

    file: Path
    name: str
    member: str = ""


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """All that is declared for one operator; possibly nothing."""

    spec: Reference | None = None
    golden: Reference | None = None
    customize_inputs: Reference | None = None
    compares: bool = False
    parameters: tuple[Parameter, ...] = ()  # the golden's, else the input hook's
    header: tuple[Declaration, ...] = ()  # of an aclnn API, if its header lies among the plugins
    files: tuple[Path, ...] = ()  # those that declare any of it


class Plugins:
    """The declarations under the `--plugin` paths."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths, self._sources = paths, Sources()
        self._declared: dict[tuple[str, str], list[Reference]] = defaultdict(list)
        self._unreadable: list[tuple[Source, str]] = []
        for path in dict.fromkeys(file.resolve() for root in paths for file in _files(Path(root), r"[^_.].*\.py")):
            if _DECLARES.search(path.read_bytes()):
                self._read(self._sources[path])

    def find(self, op: str, *, kind: Kind, near: Path) -> Plugin:
        """Of several files that declare `op`, the one nearest to the case file counts. A TestSpec wins, by hook."""
        self._require_readable(op)
        spec = _nearest(op, self._specs(op), near)

        def hook(member: str, older: str) -> Reference | None:
            if spec and self._has(spec, member):
                return Reference(spec.file, spec.name, member)
            return _nearest(op, self._declared.get((f"{older} {kind}", op), []), near)

        golden, customize_inputs = hook("golden", "__golden__"), hook("customize_inputs", "__input__")
        return Plugin(
            spec=spec,
            golden=golden,
            customize_inputs=customize_inputs,
            compares=bool(spec and self._compares(spec)),
            parameters=self._parameters(golden) or self._parameters(customize_inputs),
            header=self._header(op, near) if kind == "aclnn" else (),
            files=tuple(sorted({each.file for each in (spec, golden, customize_inputs) if each})),
        )

    def comparing(self, op: str) -> Reference:
        """The TestSpec that has the compare hooks of `op`."""
        self._require_readable(op)
        if spec := _nearest(op, [spec for spec in self._specs(op) if self._compares(spec)], Path("/")):
            return spec
        raise GoldenError(f"the plugin of {op} has its own comparison: pass that plugin to compare with --plugin")

    @cached_property
    def _headers(self) -> dict[Path, dict[str, tuple[Declaration, ...]]]:
        files = (file.resolve() for root in self._paths for file in _files(Path(root), r"aclnn_.*\.h"))
        return {file: parse(file.read_bytes().decode(errors="replace")) for file in files if file.suffix == ".h"}

    def _header(self, op: str, near: Path) -> tuple[Declaration, ...]:
        declaring = (file for file, apis in self._headers.items() if op in apis)
        nearest = max(declaring, key=lambda file: len(os.path.commonpath([file, near])), default=None)
        return self._headers[nearest][op] if nearest else ()

    def _read(self, source: Source) -> None:
        if source.problem:
            self._unreadable.append((source, source.problem))
        try:
            for op, value in _entries(source.names.get("__spec__")):
                self._declared["__spec__", op].append(Reference(source.path, _name(value)))
            for older in ("__golden__", "__input__"):
                for mode, table in _entries(source.names.get(older)):
                    for op, value in _entries(table):
                        self._declared[f"{older} {mode}", op].append(Reference(source.path, _name(value)))
        except ValueError as error:
            self._unreadable.append((source, str(error)))
        for name, node in source.names.items():
            if isinstance(node, ast.ClassDef) and name.endswith("TestSpec"):
                self._declared["class", _letters(name.removesuffix("TestSpec"))].append(Reference(source.path, name))

    def _require_readable(self, op: str) -> None:
        """A broken file costs the operators that it mentions, which must not fall back on another golden."""
        for source, problem in self._unreadable:
            text = source.text.decode(errors="replace")
            if re.search(f"""['"]{re.escape(op)}['"]|class {_letters(op)}TestSpec""", text, re.IGNORECASE):
                raise GoldenError(f"cannot read the plugin {source.path}: {problem}")

    def _specs(self, op: str) -> list[Reference]:
        return self._declared.get(("__spec__", op)) or self._declared.get(("class", _letters(op)), [])

    def _has(self, spec: Reference, member: str) -> bool:
        found = self._sources[spec.file].define(ast.Name(spec.name))
        if found is None:
            raise GoldenError(f"{spec.file} declares {spec.name}, but neither it nor a file beside it defines that")
        return found[0].member(found[1], member) is not None

    def _compares(self, spec: Reference) -> bool:
        return any(self._has(spec, member) for member in COMPARE_HOOKS)

    def _parameters(self, hook: Reference | None) -> tuple[Parameter, ...]:
        if hook is None:
            return ()
        name = ast.Name(hook.name)
        return self._sources[hook.file].parameters(ast.Attribute(name, hook.member) if hook.member else name)


def _files(root: Path, pattern: str) -> Iterator[Path]:
    if root.is_file():
        yield root
    elif not root.is_dir():
        raise GoldenError(f"the plugin {root} does not exist")
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith(("_", ".")))
        paths = (Path(folder, name) for name in sorted(files) if re.fullmatch(pattern, name))
        yield from filter(os.path.isfile, paths)  # not a link that leads nowhere, or in a circle


def _entries(node: ast.AST | None) -> Iterator[tuple[str, ast.AST]]:
    if node is None:
        return
    if not isinstance(node, ast.Dict) or not all(isinstance(key, ast.Constant) for key in node.keys):
        raise ValueError("__golden__, __input__ and __spec__ must be written out as dicts")
    yield from ((_name(key), value) for key, value in zip(node.keys, node.values, strict=True))


def _name(node: ast.AST | None) -> str:
    match node:
        case ast.Constant(str() as name) | ast.Name(name):
            return name
    raise ValueError("__golden__, __input__ and __spec__ must hold plain names")


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _nearest(op: str, candidates: list[Reference], near: Path) -> Reference | None:
    def shared(candidate: Reference) -> int:
        return len(os.path.commonpath([candidate.file, near]))

    most = max(map(shared, candidates), default=0)
    nearest = [candidate for candidate in candidates if shared(candidate) == most]
    for other in nearest[1:]:
        if other.file.read_bytes() != nearest[0].file.read_bytes():
            raise GoldenError(f"both {nearest[0].file} and {other.file} declare {op}: pass only one to --plugin")
    return nearest[0] if nearest else None
