"""Golden files made by hand, for what no built-in operator has."""

import numpy as np

from pipeline.core.judges import Elementwise, Exact, Output
from pipeline.core.params import Params
from pipeline.core.provenance import provenance
from pipeline.core.records import GoldenCase, Header, Plan
from pipeline.core.tensors import Tensor
from pipeline.store import GOLDEN, Writer


def tensor(values, dtype="float32"):
    return Tensor.from_values(np.asarray(values), dtype)


def output(expected, **fields):
    judge = Elementwise() if expected.dtype.inexact else Exact()
    return Output(dtype=expected.dtype, shape=expected.shape, judge=judge, expected=expected, **fields)


def case(name, inputs, outputs, op=None, params=None, **fields):
    return GoldenCase(id=name, op=op or name, params=Params(params), inputs=inputs, outputs=outputs, **fields)


def doubling(name, op=None, dtype="float32", size=10, **fields):
    """y = 2 x, for an operator named after the case."""
    x = np.arange(1, size + 1)
    return case(name, {"x": tensor(x, dtype)}, {"y": output(tensor(2 * x, dtype))}, op, **fields)


def write_golden(path, cases):
    with Writer(path, GOLDEN) as writer:
        writer.begin(Header(provenance=provenance(), plan=Plan(cases=tuple(case.id for case in cases))))
        for record in cases:
            writer.add(record)
        writer.commit()
