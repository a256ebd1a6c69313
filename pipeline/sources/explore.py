"""Draw parameters from ranges: boundaries first, covering pairs of parameters, and the rest spread between."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from itertools import combinations
from random import Random
from typing import Any

from pipeline.core.dtypes import get_dtype
from pipeline.core.errors import GoldenError
from pipeline.sources.ranges import CORES, Choice, Range, Single, Span

DEFAULT_CASES, DEFAULT_BYTES = 60, 10**9
_AT_BOUNDARIES = 0.85  # the share of the cases
_CANDIDATES, _PATIENCE = 48, 50  # drawn for each case; and how many such rounds may all be refused
_BLOCK_BYTES = 32  # what an Ascend core moves at once

Point = tuple[Any, ...]  # one value for each single range


def explore(
    spans: Mapping[str, Span], size: Callable[[dict[str, Any]], int | None], *, count: int, budget: int, seed: str
) -> Iterator[dict[str, Any]]:
    """Up to `count` different sets of parameters. `size` gives one's bytes, or None if the operator refuses it."""
    singles = [single for span in spans.values() for single in (span if isinstance(span, tuple) else [span])]
    random, tried, covered = Random(seed), set[str](), set[Hashable]()

    def gain(point: Point) -> float:
        return sum(weight for trait, weight in _traits(singles, point).items() if trait not in covered)

    def candidates(number: int) -> Iterator[Point]:
        if number < 2:  # the least and the most of everything
            yield tuple(_end(single, random, least=not number) for single in singles)
        for attempt in range(_PATIENCE):
            # After a refusal, boundaries alone may never meet the operator's rules.
            share = 0 if number >= _AT_BOUNDARIES * count else 0.5 if attempt else 1
            points = [
                tuple(each.boundary(random) if random.random() < share else each.anywhere(random) for each in singles)
                for _ in range(_CANDIDATES if number < 500 else 2)
            ]
            yield from sorted(points, key=gain, reverse=True)

    for number in range(count):
        room = budget * 8 // (count - number + 7)  # a few may be large, and leave the others their share
        for point in candidates(number):
            if repr(point) in tried:
                continue
            params = _named(spans, point)
            if (nbytes := size(params)) is not None and nbytes <= room:
                tried.add(repr(point))
                covered.update(_traits(singles, point))
                budget -= nbytes
                yield params
                break
        else:
            return


def _named(spans: Mapping[str, Span], point: Point) -> dict[str, Any]:
    values = iter(point)
    return {
        name: [next(values) for _ in span] if isinstance(span, tuple) else next(values) for name, span in spans.items()
    }


def _end(single: Single, random: Random, *, least: bool) -> Any:
    return single.boundary(random) if isinstance(single, Choice) else single.low if least else single.high


def _traits(singles: list[Single], point: Point) -> dict[Hashable, float]:
    """What a case covers, and how much each of those things is worth."""
    traits: dict[Hashable, float] = {}
    classes: list[list[Hashable]] = []
    blocks = [_BLOCK_BYTES // size for size in map(_itemsize, point) if size]
    for place, (single, value) in enumerate(zip(singles, point, strict=True)):
        if isinstance(single, Range):
            size, fit = _size_class(value, single), _fit_class(value, min(blocks, default=16))
            traits[place, value] = 3 * single.boundaries.get(value, 0)
            traits[place, size, fit] = 3
            traits |= {(place, "block", block, value): 3 for block in blocks if abs(value - block) <= 1}
            classes.append([(place, size), (place, fit)])
        else:
            traits[place, repr(value)] = 3 if isinstance(single, Choice) else 0.5
            classes.append([(place, repr(value) if isinstance(single, Choice) else value in (single.low, single.high))])
    pairs = [(first, second) for some, others in combinations(classes, 2) for first in some for second in others]
    return traits | dict.fromkeys(pairs, 6 / max(len(pairs), 1))


def _size_class(value: int, single: Range) -> int:
    """One, less than a block, fewer than the cores, and so on up to the range's upper half."""
    return sum(value > edge for edge in (1, 15, max(CORES[:4]), 128, 512, 2048, single.high // 2))


def _fit_class(value: int, block: int) -> str:
    if value % block == 0:
        return "whole tiles" if value % 256 == 0 else "whole blocks"
    return {1: "one over", block - 1: "one short"}.get(value % block, "odd" if value % 2 else "even")


def _itemsize(value: object) -> int:
    if isinstance(value, str):
        with suppress(GoldenError):
            return get_dtype(value).itemsize
    return 0
