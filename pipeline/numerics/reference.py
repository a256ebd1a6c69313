"""The one way from a reference to goldens, for operators, TTK rows, cann-bench tasks and plain functions."""

from collections.abc import Mapping
from contextlib import suppress

from pipeline.core.answers import Answers
from pipeline.core.judges import Output
from pipeline.core.tensors import Slot, Tensor, flatten
from pipeline.numerics.arithmetic import Arithmetic
from pipeline.numerics.calling import Reference, argument, call_untraced
from pipeline.numerics.choices import explore
from pipeline.numerics.choices.observer import Observer, Traced
from pipeline.numerics.evaluation import Again, Evaluation, Runner
from pipeline.numerics.result import Result

__all__ = ["Evaluation", "Reference", "Result", "evaluate", "explored", "run_plain", "run_reference"]

_USUAL = Arithmetic()


def run_reference(
    reference: Reference, inputs: Mapping[str, Slot], arithmetic: Arithmetic = _USUAL
) -> dict[str, Output]:
    """An output that is named after an input replaces it."""
    evaluation, answers = explored(reference, inputs, arithmetic)
    names = flatten(inputs)
    return {
        name: result.output(overwrites=name if name in names else None, answers=answers.get(name))
        for name, result in evaluation.results.items()
    }


def explored(
    reference: Reference, inputs: Mapping[str, Slot], arithmetic: Arithmetic = _USUAL
) -> tuple[Evaluation, dict[str, Answers]]:
    """The reference's own results, and the other answers that are as right."""
    runner = Runner(reference, inputs, arithmetic)
    first: list[Evaluation] = []

    def run(observer: Observer) -> dict[str, Traced]:
        evaluation = runner.run(observer)
        first[:] = first or [evaluation]
        return {name: result.traced() for name, result in evaluation.results.items()}

    while True:
        with suppress(Again):
            answers = explore(run, any_tie_order=reference.any_tie_order)
            return first[0], answers


def evaluate(reference: Reference, inputs: Mapping[str, Slot], arithmetic: Arithmetic = _USUAL) -> Evaluation:
    """The reference's own results, with their errors."""
    runner = Runner(reference, inputs, arithmetic)
    while True:
        with suppress(Again):
            return runner.run()


def run_plain(reference: Reference, inputs: Mapping[str, Slot]) -> dict[str, Tensor]:
    """What the reference gives for the inputs in their own dtypes, untraced."""
    arrays = {name: argument(tensor, widen=False) for name, tensor in flatten(inputs).items()}
    return {name: Tensor.from_array(each.array) for name, each in call_untraced(reference, inputs, arrays).items()}
