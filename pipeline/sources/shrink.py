"""Search for the smallest and mildest form of a suite's entry that still fails. A launch is what costs."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from enum import Enum, auto
from functools import reduce
from operator import getitem
from typing import Any

Entry = dict[str, Any]
Place = tuple[Any, ...]  # the keys that lead to a value in an entry

_LONGEST_GAP = 256  # of values in a row that an operator may refuse, as between the multiples of a block


class Tried(Enum):
    FAILS = auto()  # in the same way
    PASSES = auto()
    OTHER = auto()  # it fails in another way, or proves nothing
    REFUSED = auto()  # by the operator, so nothing was launched


class Search:
    """`accepted` holds every better entry that was found, the best last."""

    def __init__(self, entry: Entry, attempt: Callable[[Entry], Tried], found: Callable[[Entry], object]) -> None:
        self.accepted, self._attempt, self._found = [entry], attempt, found
        self._known = {repr(entry): Tried.FAILS}

    def run(self) -> None:
        while True:
            before = len(self.accepted)
            self._first(_milder(self.accepted[-1]))
            while self._first(_shorter(self.accepted[-1])):
                pass
            for places in _sizes(self.accepted[-1]):
                self._lower(places)
            while self._first(_milder(self.accepted[-1])):
                pass
            if len(self.accepted) == before:
                return

    def edges(self, best: Entry) -> Iterator[str]:
        """What has been seen to pass, next to an entry that fails."""
        for place in _numbers(best["params"], ("params",)):
            value, name = _at(best, place), place[1] + "".join(f"[{key}]" for key in place[2:])
            below = (self._known.get(repr(_with(best, [place], each))) for each in range(value - 1, 0, -1))
            gap, tried = next(
                ((gap, each) for gap, each in enumerate(below, 1) if each is not Tried.REFUSED), (0, None)
            )
            if tried is Tried.PASSES:
                yield f"passes at {name} {value - gap}, fails at {value}"
        for place in _hardships(best):
            if self._known.get(repr(_without(best, place))) is Tried.PASSES:
                yield (
                    f"passes without stress={best['stress'][0]}"
                    if place == ("stress",)
                    else f"passes with the usual data for {place[1]}"
                )

    def _try(self, entry: Entry) -> Tried:
        if (key := repr(entry)) not in self._known:
            self._known[key] = self._attempt(entry)
            if self._known[key] is Tried.FAILS:
                self.accepted.append(entry)
                self._found(entry)
        return self._known[key]

    def _first(self, candidates: Iterator[Entry]) -> bool:
        before = len(self.accepted)
        return any(self._try(entry) is Tried.FAILS and len(self.accepted) > before for entry in candidates)

    def _lower(self, places: Sequence[Place]) -> None:
        """Whether a kernel fails seldom follows size: 65 fails, 128 passes, 129 fails. So this is no plain bisection.

        It climbs through the values just past each power of two, which leave a tail for every tile. From the first
        that fails it takes away powers of two, which keeps the remainder by every smaller one.
        """
        entry, top = self.accepted[-1], _at(self.accepted[-1], places[0])
        if any(_at(entry, place) != top for place in places):
            return
        for start in (1, *(2**power + 1 for power in range(top.bit_length()))):
            values = range(start, min(start + _LONGEST_GAP, top))
            tried = (self._try(_with(entry, places, value)) for value in values)
            if next((each for each in tried if each is not Tried.REFUSED), None) is Tried.FAILS:
                break
        while True:
            top = _at(self.accepted[-1], places[0])
            steps = (2**power for power in reversed(range((top - 1).bit_length())))
            for step in steps:
                if (value := _at(self.accepted[-1], places[0]) - step) > 0:
                    self._try(_with(entry, places, value))
            if _at(self.accepted[-1], places[0]) == top and not self._next_below(entry, places, top):
                return

    def _next_below(self, entry: Entry, places: Sequence[Place], top: int) -> bool:
        tried = (self._try(_with(entry, places, value)) for value in range(top - 1, max(top - _LONGEST_GAP, 0), -1))
        return next((each for each in tried if each is not Tried.REFUSED), None) is Tried.FAILS


def _sizes(entry: Entry) -> list[list[Place]]:
    """Each alone, and then those that are equal together, since they may have to be."""
    places = [place for place in _numbers(entry["params"], ("params",)) if _at(entry, place) > 1]
    equal: dict[int, list[Place]] = {}
    for place in places:
        equal.setdefault(_at(entry, place), []).append(place)
    return [[place] for place in places] + [group for group in equal.values() if len(group) > 1]


def _numbers(value: Any, place: Place) -> Iterator[Place]:
    if type(value) is int:
        yield place
    elif isinstance(value, list | dict):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _numbers(value[key], (*place, key))


def _shorter(entry: Entry) -> Iterator[Entry]:
    """Lists of one length lose the same members, since they often describe the same batches."""
    lists = {name: value for name, value in entry["params"].items() if isinstance(value, list) and len(value) > 1}
    for length in dict.fromkeys(map(len, lists.values())):
        for count in dict.fromkeys((length // 2, 1)):
            for start in range(0, length, count):
                cut = {
                    name: [*each[:start], *each[start + count :]] for name, each in lists.items() if len(each) == length
                }
                yield entry | {"params": entry["params"] | cut}


def _hardships(entry: Entry) -> list[Place]:
    return [("stress",)] * ("stress" in entry) + [("inputs", name) for name in entry.get("inputs", ())]


def _milder(entry: Entry) -> Iterator[Entry]:
    """Without what makes the data hard, or else with less of it."""
    yield from (_without(entry, place) for place in _hardships(entry))
    for name, fill in entry.get("inputs", {}).items():
        if "specials" in fill:
            yield _without(entry, ("inputs", name, "specials"))
        for keys in (("mean",), ("std",), ("low", "high"), ("value",)):
            size = max((abs(fill[key]) for key in keys if isinstance(fill.get(key), int | float)), default=0)
            for factor in (16, 2) if 0 < size < float("inf") else ():
                if size >= factor or size * factor <= 1 and keys != ("mean",):  # noqa: RUF021
                    scaled = {key: fill[key] / factor if size > 1 else fill[key] * factor for key in keys}
                    yield _with(entry, [("inputs", name)], fill | scaled)


def _at(entry: Entry, place: Place) -> Any:
    return reduce(getitem, place, entry)


def _with(entry: Entry, places: Sequence[Place], value: Any) -> Entry:
    changed = deepcopy(entry)
    for place in places:
        _at(changed, place[:-1])[place[-1]] = value
    return changed


def _without(entry: Entry, place: Place) -> Entry:
    changed = deepcopy(entry)
    del _at(changed, place[:-1])[place[-1]]
    return {key: value for key, value in changed.items() if value != {} or key == "params"}
