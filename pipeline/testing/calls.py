"""`assert_matches` and `check`."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, get_args

from pipeline.core.errors import GoldenError, unknown
from pipeline.core.records import ACCUMULATORS, Outcome, Precision
from pipeline.core.stress import kinds_in
from pipeline.core.tolerance import parse_tolerance
from pipeline.testing import stages
from pipeline.testing.arguments import Arguments, Inputs, result_as, results_of
from pipeline.testing.origin import device_of, origin_of
from pipeline.testing.surroundings import undisturbed
from pipeline.testing.trial import Trial

__tracebackhide__ = True  # pytest then shows the user's frames alone

Stated = str | Mapping[str, Any] | None
Names = str | Collection[str]

# A plain function declares no contract, so its integers and its layouts are left as they are.
_WITHOUT_CONTRACT = ("values", "masks", "poison", "state")


def assert_matches(
    actual: Any,
    reference: Callable[..., Any],
    inputs: Inputs,
    *,
    precision: Precision | None = None,
    tolerance: Stated = None,
    accumulator: str = "float32",
    allow_trivial: bool = False,
) -> None:
    """Raise `AssertionError` unless a right kernel could have given `actual` for `reference(*inputs)`.

    `inputs` is a list or a dict, with the values that the kernel was given. `actual` has the form of the reference's
    result. `tolerance` is a standard's name, or a dict such as `{"rtol": 1e-3, "atol": 1e-3}`.
    """
    settings = _settings(precision, tolerance, accumulator, allow_trivial=allow_trivial)
    trial = Trial(name=_name(reference), reference=reference, arguments=Arguments(inputs, reference), settings=settings)
    stage = stages.current()
    with undisturbed():
        case = next(trial.goldens(stage.name(trial, "assert_matches")))
    results = [each for each in results_of(actual, list(case.outputs)) if each is not None]
    if len(results) != len(case.outputs):
        raise AssertionError(f"there are {len(results)} result(s), but the reference gives {', '.join(case.outputs)}")
    tensors = {
        name: result_as(each, case.outputs[name].dtype) for name, each in zip(case.outputs, results, strict=True)
    }
    outcome = Outcome(id=case.id, op=case.op, inputs_digest=case.inputs_digest(), status="ran", results=[tensors])
    stage.judge(case, outcome, origin_of(device_of(results)))


def check(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    inputs: Inputs,
    *,
    precision: Precision | None = None,
    tolerance: Stated = None,
    accumulator: str = "float32",
    allow_trivial: bool = False,
    stress: bool | Names = True,
    no_stress: Names = (),
    backward: bool = False,
    in_place: Names = (),
    deterministic: bool = False,
    expect_error: bool | str = False,
) -> None:
    """Launch `kernel` where `inputs` live, and raise `AssertionError` unless it computes `reference`.

    It runs twice on guarded copies, and again for each kind of `stress`. `backward` judges the inputs' gradients too.
    `in_place` names inputs that the results replace. With `expect_error`, True or a pattern, it must raise instead.
    """
    pattern = None if expect_error is False else "" if expect_error is True else re.compile(expect_error).pattern
    promises = {"allow_trivial": allow_trivial, "deterministic": deterministic, "expect_error": pattern}
    wanted = kinds_in(_WITHOUT_CONTRACT if stress is True else _names(stress or ())) if pattern is None else ()
    unwanted = kinds_in(_names(no_stress or ()))
    trial = Trial(
        name=_name(kernel),
        kernel=kernel,
        reference=reference,
        arguments=Arguments(inputs, reference),
        settings=_settings(precision, tolerance, accumulator, **promises),
        stress=tuple(kind for kind in wanted if kind not in unwanted),
        in_place=_names(in_place or ()),
        backward=backward,
    )
    with undisturbed():
        stages.current().check(trial)


def _settings(precision: str | None, tolerance: Stated, accumulator: str, **others: Any) -> dict[str, Any]:
    if precision not in (None, *get_args(Precision)):
        raise GoldenError(unknown("precision", precision, get_args(Precision)))
    accumulator = str(accumulator).removeprefix("torch.")
    if accumulator not in ACCUMULATORS:
        raise GoldenError(unknown("accumulator", accumulator, ACCUMULATORS))
    if not isinstance(tolerance, str | Mapping | None):
        raise GoldenError(f'tolerance is the name of a standard, or {{"rtol": R, "atol": A}}; got {tolerance!r}')
    stated = (
        parse_tolerance({"standard": tolerance} if isinstance(tolerance, str) else tolerance) if tolerance else None
    )
    return {"precision": precision, "tolerance": stated, "accumulator": accumulator, **others}


def _names(stated: Names) -> tuple[str, ...]:
    return (stated,) if isinstance(stated, str) else tuple(stated)


def _name(function: Callable[..., Any]) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")
