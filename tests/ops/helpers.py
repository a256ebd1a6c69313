from pathlib import Path

import numpy as np

from pipeline.core.tensors import Tensor
from pipeline.ops.registry import Registry
from pipeline.sources.case import Case
from pipeline.stages.compare.case import judge_case
from pipeline.stages.generate.golden import as_record, compute

ROOT = Path(__file__).parents[2]
FLOAT32S = {"a_dtype": "float32", "b_dtype": "float32", "matmul_dtype": "float32", "out_dtype": "float32"}


def golden(op, params, *, given=None, accumulator="float32", **fills):
    """A case in memory. `op` is a built-in name or a class, and `given` are values for some inputs."""
    operator = Registry().build(op, params) if isinstance(op, str) else op(**params)
    case = Case(id="case", op=operator.name, operator=operator, origin="", fills=fills, accumulator=accumulator)
    record = compute(case)
    if not given:
        assert record.error is None, record.error
        return record
    inputs = record.inputs | {name: Tensor.from_values(given[name], record.inputs[name].dtype) for name in given}
    with np.errstate(all="ignore"):
        return as_record(case, inputs, operator.golden(inputs, accumulator))


def wide(case, *names):
    values = [case.inputs[name].values() for name in names]
    return [array.astype(np.result_type(array, np.float64)) for array in values]


def expected(case, name=None):
    return case.outputs[name or next(iter(case.outputs))].expected.values()


def passes(case, *values):
    outputs = zip(case.outputs.items(), values, strict=True)
    actual = {name: Tensor.from_values(array, output.dtype) for (name, output), array in outputs}
    return all(result.passed for result in judge_case(case, actual).values())
