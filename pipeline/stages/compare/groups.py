"""Outputs files by backend and chip. Each group must account for every case, and be from what was asked for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path
from typing import Any

from pipeline.core.errors import GoldenError
from pipeline.core.records import Outcome
from pipeline.store import Reader

Held = tuple[Reader[Outcome], Outcome]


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
    if not (differences := _differences(files)):
        return
    require_one_origin([file for file in files if file.header.plan.shard], "compare")
    parts: dict[str, dict[Reader[Outcome], set[str]]] = {}
    for file in files:
        for outcome in file.cases.values():
            parts.setdefault(outcome.op, {}).setdefault(file, set()).add(outcome.id)
    for held in parts.values():
        runs = [set().union(*(held[other] for other in held if (file, other) not in differences)) for file in held]
        if set().union(*runs) not in runs:
            require_one_origin(list(held), "compare")


def require_one_origin(files: Sequence[Reader[Any]], verb: str) -> None:
    """Parts of one run agree in all that decides their results."""
    if differences := _differences(files):
        raise GoldenError(f"refusing to {verb} shards of different {next(iter(differences.values()))}")


def _differences(files: Sequence[Reader[Any]]) -> dict[tuple[Reader[Any], Reader[Any]], str]:
    """For each pair that differs, in what."""
    if len(files) < 2:
        return {}
    origins = {file: _origin(file) for file in files}
    found: dict[tuple[Reader[Any], Reader[Any]], str] = {}
    for first, second in permutations(files, 2):
        for plural, ours in origins[first].items():
            if ours != (theirs := origins[second].get(plural, ours)):
                has = f"{first.path} has {_apart(ours, theirs)}, but {second.path} has {_apart(theirs, ours)}"
                found.setdefault((first, second), f"{plural}: {has}")
    return found


def _origin(file: Reader[Any]) -> dict[str, Any]:
    """Each fact by its plural. What only one of two files has is no difference."""
    made = file.header.provenance
    facts: dict[str, Any] = {"backends": made.backend, "chips": made.chip, "labels": made.labels}
    if not isinstance(next(iter(file.cases.values()), None), Outcome):  # any versions give the same inputs
        return facts | {"suites, seeds, options or reference code": f"the digest {made.code_digest or 'none'}"}
    facts["kernel code, or files that it loads"] = f"the digest {made.code_digest or 'none'}"
    # Files, but not variables: shards of one run differ in those that name their devices.
    loaded = (item for outcome in file.cases.values() if not outcome.stale for item in outcome.loaded.items())
    builds = {f"builds of {path}": digest for path, digest in loaded if Path(path).is_absolute()}
    return facts | {"versions": made.versions} | builds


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
