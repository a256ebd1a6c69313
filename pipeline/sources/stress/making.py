"""The inputs and the golden of a stress case: the harshest of its kind that a right kernel must still pass."""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pipeline.core.dtypes import FLOAT16, FLOAT32
from pipeline.core.judges import Output
from pipeline.core.stress import KINDS
from pipeline.core.tensors import Slot, Tensor, flatten
from pipeline.numerics.probing import ceiling, values_only
from pipeline.ops.inputs import Given, Normal
from pipeline.runtime.workers import describe, restart_timeout
from pipeline.sources.case import Case, DoesNotApply, Drawer, Made, swapped
from pipeline.sources.stress import poison
from pipeline.sources.stress.data import variations
from pipeline.sources.stress.fairness import agree, as_correlated, is_vague, unrepresentable
from pipeline.sources.stress.layouts import relaid
from pipeline.sources.stress.targets import targets

Inputs = dict[str, Slot]
Outputs = dict[str, Output]

_last: list["_Maker"] = []
_SMALL_BYTES = 1 << 22  # only such a case is kept there
_PROBING_COST, _PROBES = 1e10, (16, 400)  # what the search for unread elements may spend on one input


class _Probed(NamedTuple):
    outputs: Outputs
    overflows: bool  # they change if intermediates past a limit are infinite, as those of 1 / exp(x) may not
    undefined: bool  # some intermediate is NaN


def make_stressed(case: Case, draw: Drawer) -> Made:
    """Raises `DoesNotApply`."""
    assert case.base
    # The kinds of one case mostly follow each other, and share what they know of its own data.
    maker = next((copy(last) for last in list(_last) if last.base is case.base), None) or _Maker(case.base, draw)
    maker.kind, _last[:] = case.stress, [maker] * (case.nbytes < _SMALL_BYTES)
    by_group = {"poison": maker.poisoned, "layout": maker.relaid, "state": maker.repeated, "size": maker.huge}
    return by_group.get(KINDS[case.stress].group, maker.varied)()


class _Maker:
    def __init__(self, base: Case, draw: Drawer) -> None:
        self.base, self.kind, self._draw = base, "", draw
        self._wanted, self._drawn = base.wanted(), base.drawn(draw)

    def varied(self) -> Made:
        reason = "it would change no input"
        for inputs in self._variations():
            try:
                outputs, equal = self._admissible(inputs), self.kind == "equal"
                return Made(inputs, {name: as_correlated(each, equal=equal) for name, each in outputs.items()})
            except DoesNotApply as objection:
                reason = str(objection)
        raise DoesNotApply(reason)

    def huge(self) -> Made:
        """Where indices pick from it, all but the ends of the tensor are 0, which takes a reference no memory."""
        if drawn := next(variations("huge", self._wanted, self._drawn), None):
            name = max(drawn, key=lambda name: self._drawn[name].size)
            if drawn[name].dtype.inexact and isinstance(self._wanted[name].fill, Normal):
                data = drawn[name].storage().reshape(-1)
                data[data.size // 64 : -data.size // 64] = 0
        inputs = self.base.arranged(drawn or self._drawn, self._draw)
        return Made(inputs, self.base.golden(inputs))

    def relaid(self) -> Made:
        made = self.varied() if self.kind == "broadcast" else Made(self._inputs, self._outputs)
        names = set(targets(self.kind, self._wanted))
        if self.kind == "broadcast":
            names -= {*self.base.operator.may_change(), *(output.overwrites for output in made.outputs.values())}
        tensors = {name: relaid(self.kind, each) for name, each in flatten(made.inputs).items() if name in names}
        if not (changed := {name: tensor for name, tensor in tensors.items() if tensor}):
            raise DoesNotApply("no input can lie so")
        return Made(swapped(made.inputs, changed), made.outputs)

    def repeated(self) -> Made:
        """The case's own data comes first, and then another draw. A caller's data is put in another order."""
        other = replace(self.base, id=f"{self.base.id}.stress=state")
        given = {
            name: wanted
            for name, wanted in self._wanted.items()
            if isinstance(wanted.fill, Given) and wanted.fill.tensor.dtype.inexact
        }
        inputs = other.arranged(next(variations("state", given, drawn := other.drawn(self._draw)), drawn), self._draw)
        if _digests(inputs) == _digests(self._inputs):
            raise DoesNotApply("it would change no input")
        return Made(inputs, self._admissible(inputs), self._inputs)

    def poisoned(self) -> Made:
        tensors = flatten(self._inputs)
        with values_only():
            usual = _results(self._golden(self._inputs))

        def ignores(name: str, tensor: Tensor) -> bool:
            with suppress(DoesNotApply), values_only():
                return _results(self._golden(swapped(self._inputs, found | {name: tensor}))) == usual
            return False

        # Lengths or indices may put padding anywhere.
        ragged = any(not tensor.dtype.inexact for tensor in tensors.values())
        ragged |= any(isinstance(value, list) for value in self.base.operator.params().values())
        found: dict[str, Tensor] = {}
        for name in targets("poison", self._wanted):
            if not (tensor := tensors.get(name)) or not tensor.size or not tensor.shape or tensor.view:
                continue
            affordable = min(_PROBING_COST / max(self.base.cost, 1), 64 + tensor.size / 64)
            where = poison.unread(
                tensor, partial(ignores, name), ragged=ragged, probes=int(np.clip(affordable, *_PROBES))
            )
            if not where.any() or not ignores(name, poisoned := poison.overwritten(tensor, where, np.nan)):
                continue
            # A right kernel may read what the reference multiplies and only then masks, or what another answer holds.
            traced = self._under(np.inf, swapped(self._inputs, found | {name: poisoned}))
            if not traced.undefined and _answers(traced.outputs) == _answers(self._outputs):
                found[name] = poisoned
        if not found:
            raise DoesNotApply("the reference has no padding that it leaves unread")
        return Made(swapped(self._inputs, found), self._outputs)

    @cached_property
    def _inputs(self) -> Inputs:
        return self.base.arranged(self._drawn, self._draw)

    @cached_property
    def _outputs(self) -> Outputs:
        return self._golden(self._inputs)

    def _variations(self) -> Iterator[Inputs]:
        for drawn in variations(self.kind, self._wanted, self._drawn):
            yield self.base.arranged(drawn, self._draw)

    def _golden(self, inputs: Inputs) -> Outputs:
        restart_timeout()
        try:
            outputs = self.base.golden(inputs)
        except Exception as error:
            raise DoesNotApply(f"the reference refuses it: {describe(error)}") from None
        for tensor in (tensor for name, output in outputs.items() for tensor in output.tensors(name).values()):
            tensor.data.detach()
        return outputs

    def _admissible(self, inputs: Inputs) -> Outputs:
        """The golden, unless it asks more of a kernel than the case's own does."""
        outputs, overflows, undefined = self._under(self._range, inputs)
        infinities = KINDS[self.kind].group in ("masks", "indices")  # a mask may well put -inf into a result
        for name, output in outputs.items():
            beyond = unrepresentable(output, infinities=infinities)
            if beyond and beyond > unrepresentable(self._outputs.get(name), infinities=infinities):
                raise DoesNotApply(f"the true {name} would not be finite in {output.dtype}")
            if is_vague(output) and not is_vague(self._outputs.get(name)):
                raise DoesNotApply(f"rounding would hide the true {name}")
        if undefined and not self._mild.undefined and not infinities:  # such as 0 / 0 on the way to an integer
            raise DoesNotApply("the reference computes NaN on the way")
        if overflows and (not self._mild.overflows or self._under(self._needed_range, inputs).overflows):
            raise DoesNotApply("a right kernel's intermediates would overflow")
        return outputs

    @cached_property
    def _range(self) -> float:
        """Of a right kernel's intermediates, which an eager one may hold in float16."""
        dtypes = {tensor.dtype.real for tensor in self._drawn.values()}
        if FLOAT16 in dtypes and self.base.arithmetic.precision in (None, "eager"):
            return FLOAT16.max
        return FLOAT32.max

    @cached_property
    def _mild(self) -> _Probed:
        return self._under(self._range, self._inputs)

    @cached_property
    def _needed_range(self) -> float:
        """If the case's own data passes that range somewhere, stress goes little further than it does."""
        limits = (self._range * 4**power for power in range(1, 6))
        return next((limit for limit in limits if not self._under(limit, self._inputs).overflows), FLOAT32.max)

    def _under(self, limit: float, inputs: Inputs) -> _Probed:
        with ceiling(limit) as seen:
            cut = self._golden(inputs)
        if not seen.hit:
            return _Probed(cut, False, seen.nan)
        with ceiling(np.inf) as seen:
            true = self._golden(inputs)
        return _Probed(true, not agree(true, cut), seen.nan)


def _digests(inputs: Inputs) -> list[str]:
    return [tensor.data.digest for tensor in flatten(inputs).values()]


def _answers(outputs: Outputs) -> list[str]:
    answers = (output.answers.tensors() for output in outputs.values() if output.answers)
    return [tensor.data.digest for tensors in answers for tensor in tensors.values()]


def _results(outputs: Outputs) -> list[str]:
    return [output.expected.data.digest for output in outputs.values() if output.expected]
