"""Plain functions as cases, and verdicts on what a kernel might give for them."""

import numpy as np

from pipeline.core.params import Params
from pipeline.core.records import GoldenCase
from pipeline.core.tensors import Tensor
from pipeline.numerics.arithmetic import Arithmetic
from pipeline.numerics.reference import Reference, run_plain, run_reference
from pipeline.stages.compare.case import judge_case


def normal(*shape, dtype="float32", scale=1.0, mean=0.0, seed=0):
    return Tensor.from_values(mean + scale * np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def case_of(function, inputs, library="numpy", *, widen=True, dtypes=None, **arithmetic):
    reference = Reference(function, library, widen, dtypes=dtypes or {})
    outputs = run_reference(reference, inputs, Arithmetic(**arithmetic))
    return GoldenCase(id="case", op="own", params=Params({}), inputs=inputs, outputs=outputs)


def as_written(function, inputs, library="numpy"):
    """What the function gives in the inputs' own dtypes, as an eager kernel."""
    return [tensor.values() for tensor in run_plain(Reference(function, library), inputs).values()]


def passes(case, *values):
    outputs = zip(case.outputs.items(), values, strict=True)
    actual = {name: Tensor.from_values(np.asarray(array), output.dtype) for (name, output), array in outputs}
    return all(result.passed for result in judge_case(case, actual).values())


def golden(case, name="out"):
    return case.outputs[name].expected.values()


def bound(case, name="out"):
    return case.outputs[name].judge.bound


def limits(case, name="out"):
    own = bound(case, name)
    factors = [factor.values().astype(np.float64) for factor in own.factors]
    return own.relative * np.abs(golden(case, name)) + (np.prod(factors, axis=0) if factors else 0)
