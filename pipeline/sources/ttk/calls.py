"""Call a row's golden: directly, as TTK does, and under the tracer."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pipeline.core.judges import Output
from pipeline.core.tensors import Slot, flatten
from pipeline.numerics.arithmetic import STATED
from pipeline.numerics.calling import argument, call, in_library, seed_globals
from pipeline.numerics.reference import Reference, run_reference
from pipeline.sources.ttk.expected import Place


@dataclass
class Calls:
    compute: Callable[..., list[Any]]  # a row's
    inputs: Mapping[str, Slot]
    library: Literal["numpy", "torch"]
    seed: int
    _results: dict[bool, list[Any] | Exception] = field(default_factory=dict)

    def direct(self, promotions: Sequence[bool]) -> tuple[bool, list[Any]]:
        """The first of these ways that the golden takes, and its results. Many can do only one."""
        problems = []
        for promoted in promotions:
            if promoted not in self._results:
                self._results[promoted] = self._attempt(promoted)
            if not isinstance(results := self._results[promoted], Exception):
                return promoted, results
            problems.append(results)
        raise problems[0]

    def traced(self, places: Mapping[int, Place], accumulator: str, *, promoted: bool) -> dict[str, Output]:
        """`places` are by the index of their result."""
        flat = self._reference(promoted)

        def fitted(**arrays: Any) -> dict[str, Any]:
            results = flat.function(**arrays)
            return {place.name: place.fit(results[i]) for i, place in places.items()}

        reference = replace(flat, function=fitted, dtypes={place.name: place.dtype for place in places.values()})
        return run_reference(reference, self.inputs, replace(STATED.get(), accumulator=accumulator))

    def _attempt(self, promoted: bool) -> list[Any] | Exception:
        reference, tensors = self._reference(promoted), flatten(self.inputs)
        arrays = {name: in_library(reference, argument(tensor, widen=False)) for name, tensor in tensors.items()}
        seed_globals(self.seed)
        try:
            return list(map(_copied, call(reference, self.inputs, arrays)))
        except Exception as problem:
            return problem

    def _reference(self, promoted: bool) -> Reference:
        def function(**arrays: Any) -> list[Any]:
            return self.compute(list(arrays.values()), self.seed, promoted=promoted)

        return Reference(function, self.library, widen=False, seed=self.seed)


def _copied(result: Any) -> Any:
    """The golden may fill the same array again when it is next called."""
    return result.clone() if hasattr(result, "detach") else copy(result)
