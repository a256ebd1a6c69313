"""Outputs files by backend and chip. Each group must account for every case, and be from what was asked for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pipeline.core.errors import GoldenError
from pipeline.core.records import Outcome
from pipeline.store import Reader

Held = tuple[Reader[Outcome], Outcome]

_ORIGIN = {
    "backend": "backends",
    "chip": "chips",
    "labels": "labels",
    "code_digest": "suites, code or options",
    "versions": "versions",
}


@dataclass
class Group:
    backend: str
    chip: str
    files: list[Reader[Outcome]] = field(default_factory=list)

    def outcomes(self, case_id: str) -> list[Held]:
        return [(file, file.cases[case_id]) for file in self.files if case_id in file.cases]

    def missing_shards(self) -> list[str]:
        shards = {file.header.plan.shard for file in self.files if file.header.plan.shard}
        return [
            f"{number}/{count}"
            for count in sorted({count for _, count in shards})
            for number in range(1, count + 1)
            if (number, count) not in shards
        ]


def group_files(files: Sequence[Reader[Outcome]], expect_chips: Collection[str]) -> list[Group]:
    """An expected chip without any file gets an empty group, so that its cases are `missing`."""
    groups: dict[tuple[str, str], Group] = {}
    for file in files:
        key = file.header.provenance.backend, file.header.provenance.chip
        groups.setdefault(key, Group(*key)).files.append(file)
    for group in groups.values():
        _require_one_run(group.files)
    for chip in expect_chips:
        groups.setdefault(("ascend", chip), Group("ascend", chip))
    return list(groups.values())


def _require_one_run(files: Sequence[Reader[Outcome]]) -> None:
    """Files that differ in origin may repeat a run, or hold different operators. They may not add up to one run."""
    require_one_origin([file for file in files if file.header.plan.shard], "compare")
    if not any(_difference(files[0], file) for file in files):
        return
    parts: dict[str, dict[Reader[Outcome], set[str]]] = {}
    for file in files:
        for outcome in file.cases.values():
            parts.setdefault(outcome.op, {}).setdefault(file, set()).add(outcome.id)
    for held in parts.values():
        runs = [set().union(*(held[other] for other in held if not _difference(file, other))) for file in held]
        if set().union(*runs) not in runs:
            require_one_origin(list(held), "compare")


def require_one_origin(files: Sequence[Reader[Any]], verb: str) -> None:
    """Parts of one run agree in all that decides their results."""
    for file in files[1:]:
        if difference := _difference(files[0], file):
            raise GoldenError(f"refusing to {verb} shards of different {difference}")


def _difference(first: Reader[Any], second: Reader[Any]) -> str:
    for name, plural in _ORIGIN.items():
        ours, theirs = getattr(first.header.provenance, name), getattr(second.header.provenance, name)
        # Golden files have no backend, and any versions give the same inputs.
        if ours != theirs and (name != "versions" or first.header.provenance.backend):
            return f"{plural}: {first.path} has {_apart(ours, theirs)}, but {second.path} has {_apart(theirs, ours)}"
    return ""


def _apart(value: str | dict[str, str], other: Any) -> str:
    """The part of `value` in which it differs."""
    if isinstance(value, dict):
        value = ", ".join(f"{key}={item}" for key, item in value.items() if other.get(key) != item)
    return value or "none"


def require_origin(file: Reader[Outcome], allow_backends: Collection[str], labels: Mapping[str, str]) -> None:
    origin = file.header.provenance
    if origin.backend != "ascend" and origin.backend not in allow_backends:
        raise GoldenError(
            f"{file.path} came from the {origin.backend} backend, not from an NPU; "
            f"pass --allow-backend {origin.backend} to judge it anyway"
        )
    for key, wanted in labels.items():
        if (found := origin.labels.get(key)) != wanted:
            has = f"no label {key}" if found is None else f"the label {key}={found}"
            raise GoldenError(f"{file.path} has {has}, but {key}={wanted} is required")
