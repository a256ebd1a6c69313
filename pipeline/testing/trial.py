"""One call of `check`: its cases, their goldens, and their launches. Each stage asks only for its own part."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import structs

from pipeline.core.errors import GoldenError
from pipeline.core.params import Params
from pipeline.core.records import GoldenCase
from pipeline.sources.case import Case
from pipeline.sources.stress import stressed
from pipeline.stages.compare.trivial import passes_idle
from pipeline.stages.generate.golden import compute
from pipeline.testing.arguments import Arguments
from pipeline.testing.contract import Contract
from pipeline.testing.surroundings import on_the_host

if TYPE_CHECKING:
    from pipeline.testing.launching import Launching

__tracebackhide__ = True


@dataclass(frozen=True, kw_only=True)
class Trial:
    name: str
    kernel: Callable[..., Any] | None = None
    reference: Callable[..., Any]
    arguments: Arguments
    settings: Mapping[str, Any] = field(default_factory=dict)  # fields of `Case`
    stress: tuple[str, ...] = ()
    in_place: tuple[str, ...] = ()
    backward: bool = False

    def goldens(self, case_id: str, test: str = "", identity: Mapping[str, Any] = {}) -> Iterator[GoldenCase]:
        """The caller's own inputs first, and then each kind of stress that applies."""
        contract = Contract(
            function=self._with_gradients(self.reference), arguments=self.arguments, slots=self.arguments.slots()
        )
        # Inputs that the kernel must refuse may be too much for the reference too.
        with on_the_host(), suppress(Exception) if self.settings.get("expect_error") is not None else nullcontext():
            contract = contract.observed(self.in_place, launched=self.kernel is not None)
        case = Case(id=case_id, op=self.name, operator=contract, origin=case_id, owner="none", **self.settings)
        for each in (case, *stressed(case, self.stress)):
            with on_the_host():
                golden = compute(each)
            if golden.error:
                raise GoldenError(f"the reference has no result: {golden.error}")
            if each is case or not (golden.left_out or passes_idle(golden)):
                yield structs.replace(golden, test=test, call=Params({**identity, "in_place": list(contract.changed)}))

    @cached_property
    def launch(self) -> "Launching":
        from pipeline.testing.launching import Launching

        assert self.kernel
        return Launching(self._with_gradients(self.kernel), self.arguments)

    def _with_gradients(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if not self.backward:
            return function
        from pipeline.testing.gradients import with_gradients

        return with_gradients(function, self.arguments)
