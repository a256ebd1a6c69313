"""A file's case records, decoded when they are asked for: decoded, tens of thousands would take hundreds of MB."""

from collections.abc import Callable, Iterator, Mapping
from typing import Generic

from msgspec import Raw

from pipeline.core.records import CaseRecord


class Records(Mapping[str, CaseRecord], Generic[CaseRecord]):
    """By id, in the file's order. Each access gives a new record, so keep one for as long as its tensors are read."""

    def __init__(self, encoded: dict[str, Raw], decode: Callable[[Raw], CaseRecord]) -> None:
        self._encoded = encoded
        self._decode: Callable[[Raw], CaseRecord] = decode

    def __getitem__(self, name: str) -> CaseRecord:
        return self._decode(self._encoded[name])

    def __contains__(self, name: object) -> bool:
        return name in self._encoded

    def __iter__(self) -> Iterator[str]:
        return iter(self._encoded)

    def __len__(self) -> int:
        return len(self._encoded)
