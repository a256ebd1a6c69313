"""Judge PyTorch's result for each sample, and the same result with one element 25% off."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.testing._internal.opinfo.core import OpInfo

from pipeline.sources.case import Case
from pipeline.stages.generate.golden import compute
from scripts.opinfo_study.samples import samples
from scripts.tolerance_study.counting import Run, Values, errors, fault_kind, verdict
from scripts.tolerance_study.judging import values_of


def examine(entry: OpInfo, dtype: str, seed: int, most: int) -> Iterator[Run]:
    if not entry.supports_dtype(getattr(torch, dtype), "cpu"):
        return
    rng = np.random.default_rng([seed, *f"{entry.full_name}.{dtype}".encode()])
    for sample in samples(entry, getattr(torch, dtype), seed, most):
        try:
            results = sample.results()
            values, exact = ([values_of(y) for y in given] for given in (results, sample.results(wide=True)))
        except (RuntimeError, TypeError):  # PyTorch alone cannot give both as dense tensors
            continue
        if not any(value.size for value in values):
            continue
        golden = compute(Case(id="sample", op="opinfo", operator=sample.operator(results), origin=""))
        where = entry.full_name, dtype, "torch", f"#{sample.number} {sample.summary}"
        right = Run(*where, "PyTorch", "right", *verdict(golden, values))
        yield right
        wrong = right.passed and _one_off(values, results, rng)
        if wrong and (kind := fault_kind(errors(wrong, exact), errors(values, exact))):
            yield Run(*where, "one element 25% off", kind, *verdict(golden, wrong))


def _one_off(values: Values, results: list[torch.Tensor], rng: np.random.Generator) -> Values:
    """Any finite element but a zero, of a float or complex output. Empty if there is none."""
    places = [np.flatnonzero(np.isfinite(value) & (value != 0)) for value in values]
    outputs = [i for i, value in enumerate(values) if value.dtype.kind in "fc" and places[i].size]
    if not outputs:
        return []
    which = rng.choice(outputs)
    wrong = values[which].copy()
    wrong.flat[rng.choice(places[which])] *= 0.75
    return [*values[:which], values_of(torch.from_numpy(wrong).to(results[which].dtype)), *values[which + 1 :]]
