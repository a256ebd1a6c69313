"""Notice torch_npu's warning that it computed on the CPU, in a process that is not ours."""

import re
import warnings
from collections.abc import Callable

from msgspec import structs

from pipeline.core.records import Outcome
from pipeline.stages.execute import cann
from pipeline.stages.execute.in_process import copying_stderr
from pipeline.stages.execute.worker.fallback import watch


def on_the_npu_alone(launch: Callable[[], Outcome]) -> Outcome:
    """The warning is printed or raised. It comes once in a process, so its operator is watched from then on."""
    printed: list[bytes] = []
    with warnings.catch_warnings(record=True) as raised, copying_stderr(printed.append):
        outcome = launch()
    for each in raised:
        warnings.showwarning(each.message, each.category, each.filename, each.lineno)
    said = "\n".join([printed[0].decode(errors="replace"), *(str(each.message) for each in raised)])
    if not (found := re.findall(cann.CPU_FALLBACK, said)):
        return outcome
    for name in re.findall(r"aten::(\w+)", " ".join(found)):
        watch(name)
    reason = f"torch_npu fell back to the CPU: {found[0]}"
    return structs.replace(outcome, status="error", reason=reason, cause="", results=[], unwritten={})
