"""Outputs files by backend and chip. Each group must account for every case, and be from what was asked for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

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
    for chip in expect_chips:
        groups.setdefault(("ascend", chip), Group("ascend", chip))
    return list(groups.values())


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
