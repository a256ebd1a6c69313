"""What an operator's failures share and its passes lack, such as `width % 16 != 0`."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from pipeline.core.results import CaseResult, Comparison, Status, target_of
from pipeline.report import order

_TILES = (16, 32, 8, 64, 128, 4, 2, 256, 512, 1024, 2048, 4096)  # where several fit, the likeliest is named
_CHANCE = 0.001  # a trait that some passes have too is named only if luck explains it this rarely

_Facts = dict[str, Any]


class Pattern(NamedTuple):
    op: str
    target: str
    text: str


class _Trait(NamedTuple):
    """All of the failures have it."""

    text: str
    passes: frozenset[int]  # those that have it too


def patterns(comparison: Comparison) -> list[Pattern]:
    """By operator and chip. Where its failures have nothing in common, those of each cause may."""
    failing = {(case.op, target_of(case)) for case in comparison.cases if _is_wrong(case)}
    groups: dict[tuple[str, str], list[CaseResult]] = {}
    for case in comparison.cases if failing else ():
        if (key := (case.op, target_of(case))) in failing:
            groups.setdefault(key, []).append(case)
    return [Pattern(*key, text) for key, cases in groups.items() for text in _describe(cases)]


def _is_wrong(case: CaseResult) -> bool:
    return case.blocking and case.status in (Status.FAIL, Status.ERROR)


def _describe(cases: Sequence[CaseResult]) -> Iterator[str]:
    failures = list(filter(_is_wrong, cases))
    if not (passes := [_facts(case) for case in cases if case.status is Status.PASS]):
        return
    if text := _shared(failures, passes, ""):
        yield text
    elif len(causes := order.by_cause(failures)) > 1:
        yield from filter(None, (_shared(some, passes, f" ({cause})") for cause, some in list(causes.items())[:5]))


def _shared(failures: Sequence[CaseResult], passes: Sequence[_Facts], which: str) -> str | None:
    facts = list(map(_facts, failures))
    best = (_best(name, [each.get(name) for each in facts], passes) for name in facts[0])
    traits = sorted(filter(None, best), key=lambda trait: len(trait.passes))[:12]
    if not traits:
        return None
    trait = traits[0]
    if trait.passes and len(failures) > 1:
        both = (_Trait(f"{a.text} and {b.text}", a.passes & b.passes) for a, b in combinations(traits, 2))
        trait = next((pair for pair in both if not pair.passes), trait)
    count, also = len(failures), len(trait.passes)
    chance = math.comb(count + also, count) / math.comb(count + len(passes), count)
    if also and (chance > _CHANCE or 2 * also > len(passes)):
        return None
    rivals = [other.text for other in traits[1:3] if not other.passes]
    subject = (
        f"{'both' if count == 2 else f'all {count:,}'} failures{which} have"
        if count > 1
        else f"the one failure{which} has"
    )
    others = f"{also:,} of the {len(passes):,} passes do too" if also else _none_of(len(passes))
    return f"{subject} {', and also '.join([trait.text, *rivals])}; {others}"


def _none_of(passes: int) -> str:
    return f"none of the {passes:,} passes does" if passes > 1 else "the one pass does not"


def _best(name: str, values: list[Any], passes: Sequence[_Facts]) -> _Trait | None:
    """The test on one fact that fewest passes meet; of equals, the first."""
    if None in values:
        return None
    holders: dict[Any, list[int]] = {}
    for number, facts in enumerate(passes):
        if name in facts:
            holders.setdefault(facts[name], []).append(number)
    traits = (
        _Trait(text, frozenset(number for value in holders if test(value) for number in holders[value]))
        for text, test in _tests(name, values)
    )
    return min(traits, key=lambda trait: len(trait.passes), default=None)


def _tests(name: str, values: list[Any]) -> Iterator[tuple[str, Callable[[Any], bool]]]:
    """Those that all of `values` meet, the most telling first."""
    seen = Counter(values)
    numeric = all(isinstance(value, int | float) for value in seen)
    if numeric and len(values) == 1:  # any one case differs from the rest in some number
        return
    if len(seen) == 1:
        yield f"{name}={values[0]}", seen.__contains__
    if numeric:
        for tile in _TILES if all(isinstance(value, int) for value in seen) else ():
            if all(value % tile for value in seen):
                yield f"{name} % {tile} != 0", _of_numbers(lambda value, tile=tile: value % tile != 0)
            elif not any(value % tile for value in seen):
                yield f"{name} % {tile} == 0", _of_numbers(lambda value, tile=tile: value % tile == 0)
        low, high = min(seen), max(seen)
        yield f"{name} >= {low}", _of_numbers(lambda value: value >= low)
        yield f"{name} <= {high}", _of_numbers(lambda value: value <= high)
    if 1 < len(seen) <= 4 and (name == "stress" or min(seen.values()) > 1):
        yield f"{name}={' or '.join(map(str, seen))}", seen.__contains__


def _of_numbers(test: Callable[..., bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, int | float) and test(value)


def _facts(case: CaseResult) -> _Facts:
    """Numbers stay numbers, and all else is text. A list gives its elements, counted from the last, as axes are."""
    facts: _Facts = {"stress": case.stress or "none"}
    for name, value in case.params.items():
        if isinstance(value, list | tuple) and len(value) <= 8:
            facts |= {f"{name}[{-i}]": _fact(item) for i, item in enumerate(reversed(value), 1)}
            facts[f"len({name})"] = len(value)
        else:
            facts[name] = _fact(value)
    return facts


def _fact(value: Any) -> Any:
    return value if type(value) in (int, float) and math.isfinite(value) else str(value)
