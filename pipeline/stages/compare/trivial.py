"""Weak cases: those that a kernel could pass without doing the work."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from pipeline.core.dtypes import decode
from pipeline.core.judges import Output
from pipeline.core.parallel import ranges
from pipeline.core.records import GoldenCase
from pipeline.core.results import OutputResult
from pipeline.core.tensors import Tensor, flatten
from pipeline.core.tolerance import Tolerance
from pipeline.stages.compare.case import all_pass, judges
from pipeline.stages.compare.judge import Launch, Outputs
from pipeline.stages.compare.pairs import PIECE_ELEMENTS
from pipeline.stages.compare.planted import filled, undefined, zeros
from pipeline.stages.compare.rules import AS_STATED, Rules
from pipeline.stages.compare.standards import NoBaseline

_NEARLY_ALL = 0.9


def idle_results(launch: Launch, *, decisive: bool = False) -> Iterator[tuple[str, Outputs]]:
    """What doing nothing gives, by a name for it. With `decisive`, constants are known to fail and are left out."""
    case = launch.case
    due = {name: output for name, output in case.outputs.items() if output.expected}
    if case.allow_trivial or (decisive and not any(output.overwrites for output in due.values())):
        return
    if not any(output.expected and output.expected.size for output in due.values()):
        return
    blank = {name: zeros(output) for name, output in due.items()}
    if not decisive:
        yield "all zeros", blank
    inputs, kept = flatten(case.inputs), {}
    for name, output in due.items():
        if old := inputs.get(output.overwrites or ""):
            old.data.verify()
            kept[name] = Tensor.from_bits(old.bits(), old.dtype) if old.view else old
    if kept:
        yield "the input left as it was", blank | kept
    if not decisive and (constants := _constants(replace(launch, actual=blank))):
        yield "a constant", blank | constants


def _constants(launch: Launch) -> dict[str, Tensor]:
    """The constant outputs most likely to pass. None where the goldens truly are constants, as a scalar is."""
    if launch.case.compare_hook:  # its limits are its own, so any will do to find a typical value
        launch = replace(launch, rules=Rules(tolerance=Tolerance()))
    found = {judge.name: best for judge in judges(launch) if (best := judge.constant())}
    if all(best.is_golden for best in found.values()):
        return {}
    return {name: filled(launch.case.outputs[name], best.value) for name, best in found.items()}


def weakness(
    launch: Launch, results: Mapping[str, OutputResult], accepts: Callable[[Outputs], bool], *, decisive: bool
) -> str:
    """Why outputs that match prove little; empty for a sound case."""
    judged = [result for result in results.values() if result.judged]
    if not judged:
        return "no output can be judged: " + "; ".join(f"{name}: {each.reason}" for name, each in results.items())
    elements, blind = sum(each.elements for each in judged), sum(each.unjudged + each.expected_nan for each in judged)
    if _nearly_all(blind, elements) and not launch.case.allow_trivial:
        what = "have a golden of NaN" if not any(each.unjudged for each in judged) else "may hold anything, or NaN"
        return f"the outputs match, but {blind:,} of {elements:,} elements {what}; use other inputs"
    for what, idle in idle_results(launch, decisive=decisive):
        if accepts(idle):
            return f"the outputs match, but so would {what}; use other inputs or tolerances, or `allow_trivial: true`"
    return ""


def passes_idle(case: GoldenCase, rules: Rules = AS_STATED) -> bool:
    """Whether the case is weak, as far as `gen` can tell with no baseline and no compare hook."""
    if case.compare_hook or case.allow_trivial or not case.outputs or case.expect_error is not None:
        return False
    if is_mostly_blind(case):
        return True
    launch = Launch(case, {name: zeros(output) for name, output in case.outputs.items() if output.expected}, rules)
    try:
        decisive = any(not judge.constant() and judge.decisive for judge in judges(launch))
        return any(all_pass(replace(launch, actual=idle)) for _, idle in idle_results(launch, decisive=decisive))
    except NoBaseline:
        return passes_idle(case, replace(rules, tolerance=Tolerance()))


def is_mostly_blind(case: GoldenCase) -> bool:
    if case.allow_trivial:
        return False
    due = [output for output in case.outputs.values() if output.expected]
    elements = blind = sum(math.prod(each.shape) for each in due)  # until they are seen not to be
    for count in (count for output in due for count in _telling(output)):
        if not _nearly_all(blind := blind - count, elements):
            return False
    return _nearly_all(blind, elements)


def _nearly_all(count: int, elements: int) -> bool:
    return count > 0 and count >= _NEARLY_ALL * elements


def _telling(output: Output) -> Iterator[int]:
    """Piece by piece, how many elements are neither NaN nor unjudged."""
    assert output.expected
    free = undefined(output)
    for start, stop in ranges(output.expected.size, PIECE_ELEMENTS):
        blind = np.isnan(decode(output.expected.read(start, stop), output.expected.dtype))
        yield blind.size - int(np.count_nonzero(blind | free(start, stop) if free else blind))
