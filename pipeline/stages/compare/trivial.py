"""Would a kernel that does nothing pass this case?"""

from collections.abc import Callable
from dataclasses import replace

from pipeline.core.records import GoldenCase
from pipeline.core.tensors import Tensor, flatten
from pipeline.core.tolerance import Tolerance
from pipeline.stages.compare.case import all_pass
from pipeline.stages.compare.judge import Launch, Outputs
from pipeline.stages.compare.planted import zeros
from pipeline.stages.compare.rules import AS_STATED, Rules
from pipeline.stages.compare.standards import NoBaseline


def idle_results(case: GoldenCase) -> dict[str, Outputs]:
    """What doing nothing gives, by a name for it. Nothing, if the case allows that or has no elements to get wrong."""
    if case.allow_trivial or not any(output.expected and output.expected.size for output in case.outputs.values()):
        return {}
    blank = {name: zeros(output) for name, output in case.outputs.items()}
    inputs, kept = flatten(case.inputs), {}
    for name, output in case.outputs.items():
        if old := inputs.get(output.overwrites or ""):
            old.data.verify()
            kept[name] = Tensor.from_bits(old.bits(), old.dtype) if old.view else old
    return {"all zeros": blank, **({"the input left as it was": blank | kept} if kept else {})}


def idle_pass(case: GoldenCase, accepts: Callable[[Outputs], bool]) -> str | None:
    return next((what for what, idle in idle_results(case).items() if accepts(idle)), None)


def passes_idle(case: GoldenCase, rules: Rules = AS_STATED) -> bool:
    """As far as `gen` can tell, having no baseline and running no compare hook."""
    try:
        return not case.compare_hook and bool(idle_pass(case, lambda idle: all_pass(Launch(case, idle, rules))))
    except NoBaseline:
        return passes_idle(case, replace(rules, tolerance=Tolerance()))
