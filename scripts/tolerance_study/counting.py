"""Which planted faults count, by a rule that knows nothing of the tolerance under study; and the table of results.

Errors are measured against the reference in float64, run directly. A fault counts if, in some output, its largest
error or its RMS error is at least `CLEAR` times that of every right kernel of the case. NaN is an infinite error.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import click
import numpy as np

from pipeline.core.dtypes import Array
from pipeline.core.records import GoldenCase
from pipeline.core.tensors import Tensor
from pipeline.stages.compare.case import judge_case
from pipeline.stages.compare.rules import Rules
from scripts.tolerance_study.judging import passed, print_list, ratio, reasons, share

CLEAR = 4
Values = Sequence[Array]  # one for each output

# `faint` errs more than every right kernel, but not `CLEAR` times more. `overflow` would be right, had it not left
# the range of float16 on the way.
Kind = Literal["right", "overflow", "fault", "faint"]


@dataclass(frozen=True)
class Run:
    operator: str
    dtype: str
    reference: str
    case: str
    kernel: str
    kind: Kind
    passed: bool
    detail: str
    fallback: str = ""  # why the reference was not traced

    def __str__(self) -> str:
        return f"{self.operator} {self.dtype} {self.case}, {self.reference} reference, {self.kernel}: {self.detail}"


def errors(values: Values, exact: Values) -> Array:
    """For each output, the largest and the RMS, over the elements that should be finite."""
    with np.errstate(all="ignore"):
        pairs = zip(values, exact, strict=True)
        gaps = [np.where(np.isfinite(wanted), np.abs(value * 1.0 - wanted * 1.0), 0.0) for value, wanted in pairs]
        both = [(gap.max(initial=0), np.linalg.norm(gap.ravel()) / np.sqrt(gap.size or 1)) for gap in gaps]
    return np.nan_to_num(both, nan=np.inf, posinf=np.inf)


def fault_kind(wrong: Array, worst_right: Array) -> Kind | None:
    """From two results of `errors`. None if the fault does no harm."""
    if ((wrong >= CLEAR * worst_right) & (wrong > worst_right)).any():
        return "fault"
    return "faint" if (wrong > worst_right).any() else None


def verdict(golden: GoldenCase, values: Values) -> tuple[bool, str, str]:
    """The last three fields of a `Run`."""
    if golden.error:
        return False, golden.error, ""
    outputs = zip(golden.outputs.items(), values, strict=True)
    actual = {name: Tensor.from_values(value, output.dtype) for (name, output), value in outputs}
    results = judge_case(golden, actual, Rules(explain=False))
    fallback = max(result.fallback for result in results.values())
    return passed(results), reasons(results) or f"ratio {ratio(results):.3g}", fallback


def print_table(runs: Sequence[Run], *groupings: Callable[[Run], str]) -> None:
    click.echo(f"| | Operators | Right kernels failed | Faults caught | Fainter ones caught |\n|---{'|--:' * 4}|")
    for group_of in (lambda run: "**All**", *groupings):
        for title in dict.fromkeys(map(group_of, runs)):
            group = [run for run in runs if group_of(run) == title]
            cells = [_failed([run for run in group if run.kind == kind]) for kind in ("right", "fault", "faint")]
            click.echo(f"| {title} | {len({run.operator for run in group})} | {' | '.join(cells)} |")
    click.echo()


def print_untraced(runs: Sequence[Run], *, shown: bool) -> None:
    untraced = [run for run in runs if run.fallback and run.kind == "right"]
    lines = dict.fromkeys(f"{run.operator}, {run.reference} reference: {run.fallback}" for run in untraced)
    print_list(f"References not traced, in {len(untraced):,} runs of right kernels", lines, shown=shown)


def _failed(runs: Sequence[Run]) -> str:
    failed = sum(not run.passed for run in runs)
    return f"{failed:,} of {len(runs):,} ({share(failed, len(runs))})"
