"""`golden merge`."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import structs

from pipeline.api.paths import Paths, as_paths
from pipeline.core.errors import GoldenError
from pipeline.core.records import GoldenCase, Provenance
from pipeline.core.selection import EVERYTHING, Selection, ids_digest
from pipeline.stages.compare.groups import require_one_origin
from pipeline.store import Reader, Writer, aside_on_failure, kind_of
from pipeline.store.cases import copy, selected


@dataclass(frozen=True, kw_only=True)
class Merged:
    path: Path
    cases: tuple[str, ...]


def merge(
    shards: Paths,
    output: str | Path,
    *,
    select: Selection = EVERYTHING,
    force: bool = False,
    compress: bool = False,
) -> Merged:
    """Join all shards of one golden or outputs file. Raises `GoldenError` unless they make exactly one whole."""
    paths = as_paths(shards)
    with aside_on_failure(output, reading=paths), ExitStack() as opened:
        if not paths:
            raise GoldenError("there is no shard to merge")
        kind = kind_of(paths[0])
        if odd := next((path for path in paths if kind_of(path) is not kind), None):
            raise GoldenError(f"{paths[0]} is {kind.phrase}, but {odd} is {kind_of(odd).phrase}")
        files = [opened.enter_context(Reader(path, kind)) for path in paths]
        require_one_origin(files, "merge")
        _require_whole(files)
        cases = selected(dict(sorted(item for file in files for item in file.cases.items())), select)
        writer = opened.enter_context(Writer(output, kind, reading=paths, compress=compress))
        if not force:
            writer.refuse_to_drop(cases)
        copy(
            writer,
            _joined([file.header.provenance for file in files]),
            cases.values(),
            () if select else _left_out(files),
        )
        writer.commit()
    return Merged(path=Path(output), cases=tuple(cases))


def _require_whole(files: Sequence[Reader[Any]]) -> None:
    first = files[0].header.plan
    holders: dict[int, Path] = {}
    for file in files:
        plan = file.header.plan
        if plan.shard is None or first.shard is None:
            raise GoldenError(f"{file.path} is not a shard: it was not made with --shard")
        number, count = plan.shard
        if count != first.shard[1]:
            raise GoldenError(f"{files[0].path} is one of {first.shard[1]} shards, but {file.path} is one of {count}")
        if plan.whole != first.whole:
            raise GoldenError(f"{files[0].path} and {file.path} are shards of different sets of cases")
        if number in holders:
            raise GoldenError(f"{holders[number]} and {file.path} overlap: both are shard {number}/{count}")
        holders[number] = file.path
    if len(holders) < count:
        gap = next(number for number in range(1, count + 1) if number not in holders)
        others = count - len(holders) - 1
        raise GoldenError(f"shard {gap}/{count} is missing" + f", and {others:,} more" * bool(others))
    # The same ids may still have been dealt out differently, if a case's size changed between the runs.
    if (
        ids_digest([*(name for file in files for name in file.cases), *(case.id for case in _left_out(files))])
        != first.whole
    ):
        raise GoldenError("the shards overlap or leave a gap: they were cut from different versions of the cases")


def _left_out(files: Sequence[Reader[Any]]) -> list[GoldenCase]:
    return [case for file in files for case in file.header.plan.left_out]


def _joined(origins: Sequence[Provenance]) -> Provenance:
    """Dated by the oldest shard, so that a leftover one shows."""
    libraries = dict.fromkeys(name for origin in origins for name in origin.versions)
    return structs.replace(
        origins[0],
        created=min(origin.created for origin in origins),
        host=_distinct(origin.host for origin in origins),
        device=_distinct(origin.device for origin in origins),
        versions={name: _distinct(origin.versions.get(name, "") for origin in origins) for name in libraries},
        sources=tuple(dict.fromkeys(source for origin in origins for source in origin.sources)),
    )


def _distinct(texts: Iterable[str]) -> str:
    return ", ".join(sorted(set(texts) - {""}))
