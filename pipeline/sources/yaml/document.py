"""Read YAML or JSON into nodes that remember their line and their text.

Nothing is given a type here. A field is read as what it has to be, so `id: 010` stays text and `"1e-4"` is a number.
"""

import gc
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import yaml
from yaml.cyaml import CBaseLoader

from pipeline.core.errors import GoldenError, unknown
from pipeline.core.files import read_text
from pipeline.sources.limits import MAX_CASES, MAX_NESTING, MAX_VALUES, MAX_WRITTEN_VALUES, read_case_file

_INTEGER = re.compile(r"[-+]?[0-9](?:_?[0-9]){0,99}|0x[0-9a-fA-F]{1,99}")
_REAL = re.compile(r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|\.?inf|infinity|\.?nan)", re.IGNORECASE)
_BOOLEANS = {"true": True, "false": False}
_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_LOOKALIKES = {
    "\N{NO-BREAK SPACE}": "there is a no-break space (U+00A0) here or on the line before",
    "\N{FULLWIDTH COLON}": "there is a full-width colon (U+FF1A) here or on the line before",
    "\t": "indent with spaces, not tabs",
}
_SURROGATE_PAIR = re.compile(rb"\\\\|\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})", re.IGNORECASE)


class Problem(Exception):
    """Something wrong at one place in a suite."""

    def __init__(self, line: int, field: str, problem: str) -> None:
        super().__init__(line, field, problem)
        self.line, self.field, self.problem = line, field, problem


class Node:
    """Text, None, a list or a mapping. `size` and `depth` count what lies below, with aliases written out."""

    __slots__ = ("depth", "key", "line", "quoted", "repeats", "size", "value")

    def __init__(self, value: "str | list[Node] | dict[str, Node] | None", line: int, key: str) -> None:
        self.value, self.line = value, line
        self.key = key  # the keys that lead here, such as `params.shape`
        self.quoted, self.size, self.depth = False, 1, 0
        self.repeats: Sequence[Problem] = ()  # keys given twice, here or below

    def problem(self, problem: str) -> Problem:
        return Problem(self.line, self.key, problem)

    def expected(self, what: str) -> Problem:
        found = {list: "a list", dict: "a mapping", type(None): "nothing"}.get(type(self.value))
        return self.problem(f"expected {what}, got {found or repr(str(self.value)[:60])}")

    def mapping(self) -> "dict[str, Node]":
        if self.value is not None and not isinstance(self.value, dict):
            raise self.expected("a mapping of names to values")
        return self.value or {}

    def items(self) -> "list[Node]":
        """One value counts as a list of one."""
        if isinstance(self.value, dict):
            raise self.expected("a list")
        return [self] if isinstance(self.value, str) else self.value or []

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.expected("text")
        return self.value

    def choice(self, what: str, choices: Collection[str]) -> str:
        if (name := self.text().strip().lower()) not in choices:
            raise self.problem(unknown(what, self.value, choices))
        return name

    def boolean(self) -> bool:
        if not isinstance(self.value, str) or (value := _BOOLEANS.get(self.value.lower())) is None:
            raise self.expected("true or false")
        return value

    def number(self) -> float:
        if not isinstance(self.value, str) or (value := _number(self.value.strip())) is None:
            raise self.expected("a number")
        return value

    def plain(self) -> Any:
        """Python values, for a field whose type is not known here. Only true and false are booleans; `010` is ten."""
        value = self.value
        if isinstance(value, list):
            return [item.plain() for item in value]
        if isinstance(value, dict):
            return {key: item.plain() for key, item in value.items()}
        if value is None or self.quoted:
            return value
        return _BOOLEANS.get(value.lower(), value) if (number := _number(value)) is None else number


def _number(text: str) -> float | None:
    if _INTEGER.fullmatch(text):
        return int(text, 16 if "x" in text else 10)
    if _REAL.fullmatch(text):
        return float(text.replace(".", "") if text[-1].isalpha() else text)
    return None


def read_document(path: Path) -> Node:
    """Raises `Problem` for what is wrong at a line, and `GoldenError` for the whole file."""
    content = read_text(read_case_file(path), path).encode(errors="replace")
    if path.suffix.lower() == ".json":
        content = _SURROGATE_PAIR.sub(_one_escape, content)
    collecting = gc.isenabled()
    gc.disable()  # nodes form no cycles, and looking for some would double the time
    try:
        return _Composer(content).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise Problem(line, "", f"not valid YAML or JSON: {error.problem}{context}{_evidence(content, line)}") from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise GoldenError(f"{path}:{line}: not text ({error.reason}); a suite is YAML or JSON") from None
    finally:
        if collecting:
            gc.enable()


def _evidence(content: bytes, line: int) -> str:
    """Name a character that is hard to see, on the line or the one before, or else quote the line."""
    lines = content.decode(errors="replace").split("\n")[max(0, line - 2) : line]
    for character, advice in _LOOKALIKES.items():
        if character in "".join(lines):
            return f"; {advice}"
    return f": {lines[-1].strip()[:60]!r}" if lines and lines[-1].strip() else ""


def _one_escape(match: re.Match[bytes]) -> bytes:
    """JSON writes an emoji as two escapes, which YAML refuses."""
    if not match[1]:
        return match[0]
    return b"\\U%08x" % ord(bytes.fromhex((match[1] + match[2]).decode()).decode("utf-16-be"))


class _Composer:
    """Works from the C parser's events: its own composer would recurse without limit, and keep no repeated key."""

    def __init__(self, content: bytes) -> None:
        self._next: Any = CBaseLoader(content).get_event
        self._anchors: dict[str, Node] = {}
        self._repeats: list[Problem] = []
        self._written = 0

    def document(self) -> Node:
        self._next()
        if not isinstance(self._next(), yaml.DocumentStartEvent):
            return Node(None, 1, "")
        root = self._node(self._next(), "", 0)
        self._next()
        while isinstance(event := self._next(), yaml.DocumentStartEvent):
            if self._node(self._next(), "", 0).value is not None:
                assert event.start_mark
                raise Problem(event.start_mark.line + 1, "", "a second YAML document starts here; a suite is one")
            self._next()
        return root

    def _node(self, event: Any, key: str, level: int) -> Node:
        node, kind = Node(None, event.start_mark.line + 1, key), type(event)
        self._written += 1
        if self._written > MAX_WRITTEN_VALUES:
            raise Problem(node.line, "", f"the file has more values than the limit of {MAX_WRITTEN_VALUES:,}")
        if kind is yaml.AliasEvent:
            if not (target := self._anchors.get(event.anchor)):
                raise node.problem(unknown("anchor", event.anchor, self._anchors))
            node.value, node.quoted, node.size, node.depth = target.value, target.quoted, target.size, target.depth
        elif event.tag and event.tag != "tag:yaml.org,2002:str":
            raise node.problem(f"YAML tags such as {event.tag!r} are not read; remove it")
        elif kind is yaml.ScalarEvent:
            node.quoted = bool(event.style or event.tag)
            node.value = event.value if node.quoted or event.value not in _NULLS else None
        elif level < MAX_NESTING:
            earlier = len(self._repeats)
            children = (self._list if kind is yaml.SequenceStartEvent else self._mapping)(node, level + 1)
            node.repeats = self._repeats[earlier:] or ()
            node.size += sum([child.size for child in children])
            node.depth = 1 + max([child.depth for child in children], default=0)
        else:
            node.depth = 1
        if level + node.depth > MAX_NESTING:
            raise Problem(node.line, "", f"nested deeper than the limit of {MAX_NESTING} levels")
        if node.size > MAX_VALUES:
            raise node.problem(f"with aliases written out, this is more than the limit of {MAX_VALUES:,} values")
        if event.anchor and kind is not yaml.AliasEvent:
            self._anchors[event.anchor] = node
        return node

    def _list(self, node: Node, level: int) -> Collection[Node]:
        items: list[Node] = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._node(event, node.key, level))
            if len(items) > MAX_CASES:
                raise node.problem(f"the list is longer than the limit of {MAX_CASES:,}")
        node.value = items
        return items

    def _mapping(self, node: Node, level: int) -> Collection[Node]:
        entries: dict[str, Node] = {}
        prefix = f"{node.key[:200]}." if node.key else ""
        while type(event := self._next()) is not yaml.MappingEndEvent:
            line = event.start_mark.line + 1
            if type(event) is not yaml.ScalarEvent:
                raise Problem(line, node.key, "a key must be plain text")
            key = event.value
            value = self._node(self._next(), prefix + key, level)
            value.line = line
            if first := entries.get(key):
                self._repeats.append(value.problem(f"repeated key, first given on line {first.line}"))
            entries[key] = value
        if merge := entries.pop("<<", None):
            for source in merge.value if isinstance(merge.value, list) else [merge]:
                entries |= {key: value for key, value in source.mapping().items() if key not in entries}
        node.value = entries
        return entries.values()
