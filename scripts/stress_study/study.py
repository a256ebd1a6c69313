"""Make the cases in memory, and judge kernels on them as `compare` would."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from pipeline.core.dtypes import get_dtype
from pipeline.core.records import GoldenCase
from pipeline.core.torch_tensors import to_torch
from pipeline.ops.checking import construct
from pipeline.ops.operator import Operator
from pipeline.ops.plugins import as_operator
from pipeline.sources.case import Case
from pipeline.sources.explore import DEFAULT_BYTES, explore
from pipeline.sources.stress import stressed
from pipeline.stages.compare.trivial import passes_idle
from pipeline.stages.generate.golden import compute
from scripts.fused_study.fused import Fused, as_tuple
from scripts.stress_study.operators import Planted
from scripts.tolerance_study.counting import verdict
from scripts.tolerance_study.judging import values_of

Pairs = list[tuple[Any, GoldenCase]]  # each golden, with its operator


@dataclass
class Tally:
    caught: dict[str, list[str]] = field(default_factory=dict)  # by bug: the kinds that caught it, and "explore"
    not_hidden: list[str] = field(default_factory=list)  # bugs that a mild case catches, which do not count
    fail_anyway: int = 0  # right kernels that the mild case fails too, which say nothing about stress
    right_runs: int = 0
    right_failures: list[str] = field(default_factory=list)


def planted(kind: type[Planted], tally: Tally, *, held_out: bool, explored: int, seed: int) -> None:
    as_operator(kind)
    dtypes: Any = kind.spans["dtype"]
    mild = [_case(construct(kind, {"dtype": dtype}), dtype, seed) for dtype in dtypes.values]
    drawn = explore(kind.spans, partial(_size, kind), count=explored, budget=DEFAULT_BYTES, seed=f"{seed}:{kind.name}")
    plain = _goldens(mild)
    harder = _goldens(each for case in mild for each in stressed(case))
    harder += _goldens(_case(construct(kind, params), str(params), seed) for params in drawn)

    def failures(bug: str, pairs: Pairs) -> Iterator[tuple[GoldenCase, str]]:
        for operator, golden in pairs:
            if reason := _failure(golden, partial(operator.run, bug, {})):
                yield golden, reason

    tally.right_runs += len(plain + harder)
    tally.right_failures += [f"{golden.id}: {reason}" for golden, reason in failures("", plain + harder)]
    for bug in (*kind.bugs, *kind.held_out * held_out):
        name = f"{kind.name}: {bug}" + " (held out)" * (bug in kind.held_out)
        if any(failures(bug, plain)):
            tally.not_hidden.append(name)
        else:
            tally.caught[name] = list(dict.fromkeys(golden.stress or "explore" for golden, _ in failures(bug, harder)))


def fused(kind: type[Fused], tally: Tally, *, dtypes: Sequence[str], references: Sequence[str], seed: int) -> None:
    """The right kernels of the study of fused operators."""
    for dtype in dtypes:
        for reference in (each for each in references if each in kind.references()):
            operator = kind.with_reference(reference)(dtype=get_dtype(dtype))
            case = _case(operator, dtype, seed)
            mild, offered = compute(case), operator.right_kernels()
            kernels = {name: kernel for name, kernel in offered.items() if not _failure(mild, kernel)}
            tally.fail_anyway += len(offered) - len(kernels)
            for _, golden in _goldens(stressed(case)):
                for name, kernel in kernels.items():
                    tally.right_runs += 1
                    if reason := _failure(golden, kernel):
                        tally.right_failures.append(f"{golden.id} ({reference} reference, {name} kernel): {reason}")


def _case(operator: Operator, label: str, seed: int) -> Case:
    return Case(id=f"{operator.name}.{label}", op=operator.name, operator=operator, origin="", seed=seed)


def _size(kind: type[Planted], params: dict[str, Any]) -> int:
    return 2 * construct(kind, params).input_bytes()


def _goldens(cases: Iterable[Case]) -> Pairs:
    """Those that `gen` would keep."""
    pairs = [(case.operator, compute(case)) for case in cases]
    if errors := [f"{golden.id}: {golden.error}" for _, golden in pairs if golden.error]:
        raise RuntimeError(errors[0])
    return [(operator, golden) for operator, golden in pairs if not golden.left_out and not passes_idle(golden)]


def _failure(golden: GoldenCase, kernel: Callable[..., Any]) -> str:
    results: tuple[torch.Tensor, ...] = ()
    for inputs in filter(None, (golden.earlier_inputs, golden.inputs)):
        try:
            results = as_tuple(kernel(**{name: to_torch(tensor) for name, tensor in inputs.items()}))
        except RuntimeError:
            if any(tensor.view for tensor in inputs.values()):  # it refuses the layout
                return ""
            raise
    passed, reason, _ = verdict(golden, [values_of(result) for result in results])
    return "" if passed else reason or "failed"
