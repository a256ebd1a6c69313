"""The values that a parameter may take, and those among them at which kernels tend to change their path."""

import math
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any, TypeVar

Value = TypeVar("Value")

TILES = (16, 32, 64, 128, 256, 512)
CORES = (20, 24, 40, 48, 28, 36, 56, 72)  # matrix and vector cores of A2 and A3, and then of 950
_PRIMES = (3, 5, 13, 37, 97, 211, 1009, 4099, 10007, 65537, 1000003)


@dataclass(frozen=True)
class Range:
    """The multiples of `step` from `low` to `high`, which are such multiples themselves."""

    low: int
    high: int
    step: int = 1

    @cached_property
    def boundaries(self) -> dict[int, float]:
        """With how much each one matters, from 0 to 1."""
        doublings = [2**power for power in range(10, self.high.bit_length() + 1)]
        multiples = [times * tile for tile in (*TILES, *doublings) for times in (3, 5)]
        last_tiles = [self.high // tile * tile for tile in TILES[3:]]
        edges = {0.2: [*multiples, *last_tiles, *(2 * cores for cores in CORES)], 0.4: CORES[4:], 0.6: CORES[:4]}
        edges |= {0.8: (8, *doublings), 0.9: TILES}
        found = dict.fromkeys(_PRIMES, 0.5)
        for weight, places in edges.items():
            nearest = [(place - 1) // self.step * self.step for place in places]
            found |= dict.fromkeys([*nearest, *places, *((p // self.step + 1) * self.step for p in places)], weight)
        found |= dict.fromkeys((0, 1, 2, self.low, self.high), 1.0)
        return {value: weight for value, weight in found.items() if value in self}

    def __contains__(self, value: int) -> bool:
        return self.low <= value <= self.high and value % self.step == 0

    def boundary(self, random: Random) -> int:
        return _pick(list(self.boundaries), random)

    def anywhere(self, random: Random) -> int:
        """Half of the draws favour small values, as if each doubling were equally likely."""
        count = (self.high - self.low) // self.step + 1
        if random.random() < 0.5:
            count = max(1, count >> int(random.random() * count.bit_length()))
        return self.low + self.step * int(random.random() * count)


@dataclass(frozen=True)
class Interval:
    """Real numbers."""

    low: float
    high: float

    def boundary(self, random: Random) -> float:
        return _pick([self.low, self.high, *(each for each in (0.0, 1.0) if self.low < each < self.high)], random)

    def anywhere(self, random: Random) -> float:
        high = self.high
        if self.low > 0:
            high = math.ldexp(high, -int(random.random() * math.frexp(high / self.low)[1]))
        return min(max(float(f"{self.low + random.random() * (high - self.low):.3g}"), self.low), self.high)


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]

    def boundary(self, random: Random) -> Any:
        return _pick(list(self.values), random)

    anywhere = boundary


Single = Range | Interval | Choice
Span = Single | tuple[Single, ...]  # a tuple for a parameter that is a list, such as a shape


def _pick(values: list[Value], random: Random) -> Value:
    """Of `Random`'s methods, only `random` gives the same in every version of Python."""
    return values[int(random.random() * len(values))]
