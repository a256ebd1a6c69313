"""Which stress cases a case has. What can be told without computing anything is told here."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pipeline.core.errors import GoldenError
from pipeline.core.stress import KINDS, USUAL, kinds_in
from pipeline.runtime.workers import describe
from pipeline.sources import limits
from pipeline.sources.case import Case, DoesNotApply
from pipeline.sources.stress.targets import targets

HUGE_ELEMENTS = 2**31 + 2**24  # so that whole rows lie past the reach of 32 bits


def with_stress(cases: Sequence[Case], *, everywhere: bool = False) -> list[Case]:
    """Each case, followed by its stress cases. `everywhere` adds the usual kinds to all that do not say no."""
    found = []
    for case in cases:
        added = USUAL if everywhere and case.stress_kinds != () else ()
        found += [case, *stressed(case, kinds_in([*(case.stress_kinds or ()), *added]))]
    limits.check_case_count(sum(not case.left_out for case in found), "with stress")
    return found


def stressed(base: Case, kinds: Iterable[str] = USUAL) -> list[Case]:
    """One case for each kind. Some are `left_out` already, and more may be once they are computed."""
    if base.error or base.base or base.expect_error is not None:
        return []
    return [_derived(base, kind) for kind in kinds]


def _derived(base: Case, kind: str) -> Case:
    case = replace(base, id=f"{base.id}.stress={kind}", base=base, stress=kind, stress_kinds=(), allow_trivial=False)
    try:
        _require_applicable(base, kind)
        return replace(case, base=(grown := _grown(base)), operator=grown.operator) if kind == "huge" else case
    except DoesNotApply as reason:
        return replace(case, left_out=str(reason))


def _require_applicable(base: Case, kind: str) -> None:
    group, operator = KINDS[kind].group, base.operator
    try:
        ruled_out = kinds_in(_setting(base, "no_stress"))
    except GoldenError as error:
        raise GoldenError(f"{base.origin}: no_stress of {base.op}: {error}") from None
    if kind in ruled_out:
        raise DoesNotApply("the operator rules it out")
    if group not in ("layout", "state", "size") and (base.compare_hook or operator.declared("check_outputs")):
        raise DoesNotApply("the operator's own check was written for the case's own data")
    if kind == "subnormals" and base.subnormals == "flush":
        raise DoesNotApply("the case lets subnormals be flushed")
    if kind != "huge" and not targets(kind, base.wanted()):
        raise DoesNotApply("the case has no input that it may vary in this way")


def _setting(base: Case, name: str) -> tuple[str, ...]:
    value = base.operator.declared(name)
    value = getattr(base.operator, name) if isinstance(value, property) else value
    return (value,) * bool(value) if isinstance(value, str) else tuple(value)


def _grown(base: Case) -> Case:
    """With the least multiple of the parameter's value that is enough, which keeps any rule of divisibility."""
    if not (names := _setting(base, "grows")):
        raise DoesNotApply("the operator names no parameter that `grows`")

    def times(factor: int) -> Case:
        value = getattr(base.operator, names[0])
        grown = (value[0] * factor, *value[1:]) if isinstance(value, tuple) else value * factor
        return replace(base, operator=replace(base.operator, **{names[0]: grown}))

    def enough(factor: int) -> bool:
        return any(math.prod(wanted.shape) >= HUGE_ELEMENTS for wanted in times(factor).wanted().values())

    try:
        high = next((2**power for power in range(33) if enough(2**power)), 0)
        low = high // 2
        while high - low > 1:
            low, high = (low, middle) if enough(middle := (low + high) // 2) else (middle, high)
    except Exception as error:
        raise DoesNotApply(f"the operator refuses a larger {names[0]}: {describe(error)}") from None
    if not high:
        raise DoesNotApply(f"no input grows with {names[0]}")
    return times(high)
