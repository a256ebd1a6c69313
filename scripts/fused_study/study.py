"""Judge right and wrong kernels of one operator against each of its references."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from pipeline.core.dtypes import FLOAT16, DType
from pipeline.core.records import GoldenCase, Precision
from pipeline.core.torch_tensors import to_torch
from pipeline.sources.case import Case
from pipeline.stages.generate.golden import compute
from scripts.fused_study.fused import REFERENCES, Fused, as_tuple
from scripts.tolerance_study.counting import Kind, Run, Values, errors, fault_kind, verdict
from scripts.tolerance_study.judging import values_of


def examine(
    kind: type[Fused],
    dtype: DType,
    scale: float,
    seed: int,
    references: Sequence[str] = tuple(REFERENCES),
    device: str = "cpu",
    precision: Precision | None = None,
    widest: int = 400,
) -> Iterator[Run]:
    name = f"{kind.name}.{dtype}.{scale:g}"
    rng = np.random.default_rng([seed, *name.encode()])
    rows, width = int(rng.integers(5, 41)), int(rng.integers(65, widest))
    params = {"dtype": dtype, "scale": scale, "rows": rows, "width": width}
    kernels: list[tuple[str, Kind, Values]] = []
    for reference in (reference for reference in references if reference in kind.references()):
        operator = kind.with_reference(reference)(**params)
        golden = compute(Case(id=name, op=kind.name, operator=operator, origin="", seed=seed, precision=precision))
        where = kind.name, dtype.name, reference, f"x{scale:g} {operator.rows}x{operator.width} seed {seed}"
        if golden.error:
            yield Run(*where, "gen", "right", False, golden.error)
            continue
        kernels = kernels or list(_kernels(operator, golden, rng, device))  # the inputs follow from the id and seed
        for kernel, sort, values in kernels:
            yield Run(*where, kernel, sort, *verdict(golden, values))


def _kernels(
    operator: Fused, golden: GoldenCase, rng: np.random.Generator, device: str
) -> Iterator[tuple[str, Kind, Values]]:
    inputs = {name: to_torch(tensor).to(device) for name, tensor in golden.inputs.items()}
    with np.errstate(all="ignore"):
        exact = as_tuple(operator.in_numpy(**{name: values_of(tensor) for name, tensor in inputs.items()}))

    worst = np.zeros((len(exact), 2))
    for name, kernel in operator.right_kernels(golden.precision).items():
        values = [values_of(result) for result in kernel(**inputs)]
        own = errors(values, exact)
        overflow = operator.dtype is FLOAT16 and not np.isfinite(own).all()
        worst = worst if overflow else np.maximum(worst, own)
        yield name, "overflow" if overflow else "right", values

    for name, results in _faulty(operator, inputs, rng):
        values = [values_of(result) for result in results]
        if sort := fault_kind(errors(values, exact), worst):
            yield name, sort, values


def _faulty(
    operator: Fused, inputs: dict[str, torch.Tensor], rng: np.random.Generator
) -> Iterator[tuple[str, Sequence[torch.Tensor]]]:
    machine = operator.machine()
    right = operator.tiled_kernel(machine)(**inputs)
    for fault in machine.offered:
        yield fault, operator.tiled_kernel(operator.machine(fault))(**inputs)

    for fault in ("one element 25% off", "2% scale", "last element stale"):
        which = rng.integers(len(right))
        flat = right[which].double().flatten().clone()
        if fault == "2% scale":
            flat = flat * 0.98 if right[which].is_floating_point() else (flat * 0.98).round()
        elif fault == "last element stale":
            flat[-1] = flat[-2]
        else:
            flat[rng.integers(len(flat))] *= 0.75
        yield fault, [*right[:which], flat.view(right[which].shape).to(right[which].dtype), *right[which + 1 :]]
