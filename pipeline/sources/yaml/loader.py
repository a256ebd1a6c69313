"""Turn a YAML or JSON suite into cases, or into a list of all that is wrong with it."""

import dataclasses
import pickle
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.core.errors import FieldError, GoldenError, unknown
from pipeline.ops.operator import Operator
from pipeline.ops.registry import Registry
from pipeline.runtime.user_code import entered
from pipeline.runtime.workers import describe
from pipeline.sources import limits
from pipeline.sources.alone import rows_alone
from pipeline.sources.case import Case
from pipeline.sources.explore import explore
from pipeline.sources.yaml.document import Node, Problem, read_document
from pipeline.sources.yaml.exploring import Exploration, read_exploration
from pipeline.sources.yaml.fields import FIELDS, RENAMED, SETTINGS, read_id, read_seed, read_switch
from pipeline.sources.yaml.fills import read_fill
from pipeline.sources.yaml.problems import Problems
from pipeline.sources.yaml.sweep import combinations, count_combinations, suffix_of
from pipeline.sources.yaml.tolerances import read_tolerances

_MERGED_BY_KEY = ("params", "inputs", "sweep")
_DEFAULT_KEYS = ("op", *_MERGED_BY_KEY, "tolerance", "explore", "batch_invariant", *FIELDS)


def load_suite(path: Path | str, registry: Registry, seed: int | None = None) -> list[Case]:
    """`seed` replaces every seed that the suite states."""
    loader = _Loader(Path(path), registry, seed)
    cases = loader.problems.attempt(loader.cases)
    loader.problems.raise_any()
    return cases or []


@dataclass(frozen=True, kw_only=True)
class _Entry:
    """An item of `cases`, with the defaults merged in."""

    id: str
    line: int
    op: Node
    params: dict[str, Node]
    inputs: dict[str, Node]
    sweep: dict[str, Node]
    tolerance: Node | None
    exploration: Exploration | None
    batch_invariant: Node | None
    fields: dict[str, Any]
    count: int


class _Loader:
    def __init__(self, path: Path, registry: Registry, seed: int | None) -> None:
        self._path, self._registry = path, registry
        self._forced = {} if seed is None else {"seed": seed}
        self.problems = Problems(path)

    def cases(self) -> list[Case]:
        root = read_document(self._path)
        if not isinstance(root.value, dict):
            raise root.expected("a mapping with the key `cases`")
        entries = self._entries(root)
        limits.check_case_count(sum(entry.count for entry in entries), self._path)
        if sum(entry.count * _values_per_case(entry) for entry in entries) > limits.MAX_VALUES:
            raise GoldenError(
                f"{self._path}: with defaults and sweeps written out, "
                f"this is more than the limit of {limits.MAX_VALUES:,} values"
            )
        cases: dict[str, Case] = {}
        for entry in entries:
            self.problems.case = entry.id
            self.problems.attempt(self._expand, entry, cases)
        return list(cases.values())

    def _entries(self, root: Node) -> list[_Entry]:
        top = self._known(root, ("seed", "defaults", "cases"))
        if "cases" not in top:
            raise root.problem("the suite has no `cases`")
        if not isinstance(top["cases"].value, list):
            raise top["cases"].expected("a list, each case starting with `- `")
        defaults = self._known(top["defaults"], _DEFAULT_KEYS) if "defaults" in top else {}
        shared = {"seed": self.problems.attempt(read_seed, top["seed"]) or 0} if "seed" in top else {}
        shared |= self._fields(defaults)
        entries = [self.problems.attempt(self._entry, node, defaults, shared) for node in top["cases"].value]
        self.problems.case = None
        for repeat in root.repeats:
            self.problems.add(repeat)
        return [entry for entry in entries if entry]

    def _entry(self, node: Node, defaults: dict[str, Node], shared: dict[str, Any]) -> _Entry:
        self.problems.case = None
        stated = node.mapping()
        self.problems.case = case_id = read_id(stated["id"]) if "id" in stated else None
        for repeat in node.repeats:
            self.problems.add(repeat)
        self._known(node, ("id", *_DEFAULT_KEYS))
        own, merged = self._fields(stated), defaults | stated
        if case_id is None or "op" not in merged:
            raise Problem(node.line, "id" if case_id is None else "op", "is required")
        mine = {key: stated[key].mapping() if key in stated else {} for key in _MERGED_BY_KEY}
        base = {key: defaults[key].mapping() if key in defaults else {} for key in _MERGED_BY_KEY}
        # A value that the case itself states is not swept away by the defaults.
        sweep = {key: axis for key, axis in base["sweep"].items() if key not in mine["params"] and key not in own}
        sweep |= mine["sweep"]
        exploration = read_exploration(merged["explore"]) if "explore" in merged else None
        return _Entry(
            id=case_id,
            line=node.line,
            op=merged["op"],
            params=base["params"] | mine["params"],
            inputs=base["inputs"] | mine["inputs"],
            sweep=sweep,
            tolerance=merged.get("tolerance"),
            exploration=exploration,
            batch_invariant=merged.get("batch_invariant"),
            fields=shared | own | {"tags": tuple(dict.fromkeys(shared.get("tags", ()) + own.get("tags", ())))},
            count=count_combinations(sweep) * (exploration.count if exploration else 1),
        )

    def _known(self, node: Node, keys: Collection[str]) -> dict[str, Node]:
        self._refuse_unknown(node.mapping(), "key", keys)
        return node.mapping()

    def _refuse_unknown(self, stated: dict[str, Node], what: str, valid: Collection[str]) -> None:
        for key, node in stated.items():
            if key not in valid:
                self.problems.add(node.problem(unknown(what, key, valid)))

    def _fields(self, nodes: dict[str, Node]) -> dict[str, Any]:
        before = self.problems.count
        read = {key: self.problems.attempt(FIELDS[key], node) for key, node in nodes.items() if key in FIELDS}
        whole = self.problems.count == before  # else None stands for a problem
        return {RENAMED.get(key, key): value for key, value in read.items() if whole or value is not None}

    def _expand(self, entry: _Entry, cases: dict[str, Case]) -> None:
        op = entry.op.text()
        try:
            names = [field.name for field in dataclasses.fields(self._registry.get(op))]
        except GoldenError as error:
            raise entry.op.problem(str(error)) from None
        before = self.problems.count
        self._refuse_unknown(entry.params, "parameter", names)
        self._refuse_unknown(entry.sweep, "parameter", [*names, *SETTINGS])
        self._refuse_unknown(entry.exploration.params if entry.exploration else {}, "parameter", names)
        if self.problems.count > before:
            return
        fixed = {key: node.plain() for key, node in entry.params.items()}
        suffixes: set[str] = set()
        for suffix, swept in combinations(entry.sweep):
            self.problems.case = case_id = entry.id + suffix
            if suffix in suffixes:
                raise Problem(entry.line, "sweep", "two combinations give this id; is a value listed twice?")
            suffixes.add(suffix)
            params = {key: node for key, node in swept.items() if key in names}
            settings = self._fields({key: node for key, node in swept.items() if key not in names})
            if entry.exploration:
                made = list(self._explored(case_id, entry, fixed, params, settings))
            else:
                operator = self.problems.attempt(self._operator, entry, fixed, params)
                made = [self._case(case_id, entry, operator, settings)] if operator else []
            for case in (each for batch in made for each in (batch, *self._rows(batch, entry.batch_invariant))):
                if len(case.id) > limits.MAX_ID_LENGTH:
                    raise Problem(
                        entry.line, "sweep", f"makes an id past the limit of {limits.MAX_ID_LENGTH:,} characters"
                    )
                if case.id in cases:
                    raise Problem(entry.line, "id", f"already used at {cases[case.id].origin}")
                cases[case.id] = case

    def _explored(
        self, case_id: str, entry: _Entry, fixed: dict[str, Any], swept: dict[str, Node], settings: dict[str, Any]
    ) -> Iterator[Case]:
        exploration = entry.exploration
        assert exploration
        refusal = f"none fits into {exploration.budget:,} bytes"

        def size(params: dict[str, Any]) -> int | None:
            nonlocal refusal
            try:
                operator = self._operator(entry, fixed | params, swept)
            except Problem as problem:
                refusal = f"the operator refuses them all, as with {problem.field}: {problem.problem}"
                return None
            return operator.input_bytes() + operator.golden_bytes()

        for name in exploration.params.keys() & swept.keys():
            raise exploration.params[name].problem("is in `sweep` too")
        seed = (entry.fields | settings | self._forced).get("seed", 0)
        spans = exploration.spans(self._registry.get(entry.op.text()))
        count, budget = exploration.count, exploration.budget
        if not (drawn := list(explore(spans, size, count=count, budget=budget, seed=f"{seed}:{case_id}"))):
            raise exploration.node.problem(f"no case can be drawn: {refusal}")
        few = f"{self._path}:{exploration.node.line}: case {case_id!r}: explore found {len(drawn)} cases, not {count}"
        few += ": no more fit the ranges, the operator's rules and `bytes`"
        settings = settings | {"explored": spans, "warnings": (few,) * (len(drawn) < count)}
        for params in drawn:
            yield self._case(case_id + suffix_of(params), entry, self._operator(entry, fixed | params, swept), settings)

    def _rows(self, batch: Case, node: Node | None) -> list[Case]:
        if node is None or (switch := read_switch(node)) is False or batch.expect_error is not None:
            return []
        try:
            return rows_alone(batch, None if switch else node.text().strip())
        except Problem:
            raise
        except Exception as error:
            raise node.problem(describe(error)) from None

    def _operator(self, entry: _Entry, fixed: dict[str, Any], swept: dict[str, Node]) -> Operator:
        try:
            operator = self._registry.build(entry.op.text(), fixed | {key: node.plain() for key, node in swept.items()})
        except FieldError as error:
            if node := (entry.params | swept).get(error.field):
                raise node.problem(error.problem) from None
            raise Problem(entry.line, f"params.{error.field}", error.problem) from None
        except Exception as error:  # a plugin's own checks may raise anything
            raise Problem(entry.line, "params", describe(error)) from None
        try:
            limits.check_tensors(operator)
            if self._registry.files(entry.op.text()):  # all that `gen` asks of a user's code outside a worker
                with entered(type(operator)):
                    pickle.dumps((operator, operator.cost(), operator.golden_bytes(), operator.params().to_json()))
        except FieldError as error:
            raise Problem(entry.line, f"inputs.{error.field}", error.problem) from None
        except Exception as error:
            raise Problem(entry.line, "op", describe(error)) from None
        return operator

    def _case(self, case_id: str, entry: _Entry, operator: Operator, settings: dict[str, Any]) -> Case:
        attempt, op = self.problems.attempt, entry.op.text()
        fills = {
            name: attempt(read_fill, name, node, operator, self._path.parent) for name, node in entry.inputs.items()
        }
        tolerance, per_output = (entry.tolerance and attempt(read_tolerances, entry.tolerance, operator)) or (None, {})
        stated: dict[str, Any] = entry.fields | settings | self._forced
        return Case(
            id=case_id,
            op=op,
            operator=operator,
            owner="api" if "call" in stated else self._registry.owner(op),
            origin=f"{self._path}:{entry.line}",
            fills={name: fill for name, fill in fills.items() if fill},
            tolerance=tolerance,
            output_tolerances=per_output,
            plugin_files=self._registry.files(op)[:1],
            **stated,
        )


def _values_per_case(entry: _Entry) -> int:
    stated = sum([node.size for node in (*entry.params.values(), *entry.inputs.values())])
    return stated + sum([node.size // len(node.items()) for node in entry.sweep.values()])
