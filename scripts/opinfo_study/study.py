"""Judge PyTorch's result for each sample, and the same result with one element 25% off."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch.testing._internal.opinfo.core import OpInfo

from pipeline.sources.case import Case
from pipeline.stages.generate.golden import compute
from scripts.opinfo_study.samples import Sample, samples
from scripts.tolerance_study.counting import Run, Values, errors, fault_kind, verdict
from scripts.tolerance_study.judging import values_of

LIBRARIES = ("torch", "numpy")


def examine(entry: OpInfo, dtype: str, seed: int, most: int, libraries: Sequence[str] = LIBRARIES) -> Iterator[Run]:
    if not entry.supports_dtype(getattr(torch, dtype), "cpu"):
        return
    rng = np.random.default_rng([seed, *f"{entry.full_name}.{dtype}".encode()])
    for sample in samples(entry, getattr(torch, dtype), seed, most):
        try:
            results = sample.results()
            values, exact = [values_of(result) for result in results], sample.exact("torch")
        except (RuntimeError, TypeError):  # PyTorch alone cannot give both as dense tensors
            continue
        if not any(value.size for value in values):
            continue
        wrong = _one_off(values, results, rng)
        kind = wrong and fault_kind(errors(wrong, exact), errors(values, exact))
        for library in (library for library in libraries if library == "torch" or _has_twin(sample, exact)):
            golden = compute(Case(id="sample", op="opinfo", operator=sample.operator(library, results), origin=""))
            where = entry.full_name, dtype, library, sample.summary
            yield (right := Run(*where, "PyTorch", "right", *verdict(golden, values)))
            if kind and right.passed:
                yield Run(*where, "one element 25% off", kind, *verdict(golden, wrong))


def _has_twin(sample: Sample, exact: Values) -> bool:
    """Whether the entry has a NumPy reference that takes this sample, and means the same in float64."""
    try:
        pairs = zip(sample.exact("numpy"), exact, strict=True)
        return all(a.shape == b.shape and np.allclose(a, b, 1e-10, 1e-13, equal_nan=True) for a, b in pairs)
    except Exception:
        return False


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
