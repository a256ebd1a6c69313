"""Cases and files made by hand, so that the store and `compare` are tested without operators."""

import numpy as np

from pipeline.core.dtypes import get_dtype, round_to_odd
from pipeline.core.judges import Bound, Elementwise, Exact, Output
from pipeline.core.params import Params
from pipeline.core.provenance import provenance
from pipeline.core.records import GoldenCase, Header, Outcome, Plan
from pipeline.core.tensors import Tensor
from pipeline.store import GOLDEN, OUTPUTS, Writer


def output(values, dtype="float32", *, slack=0.0, relative=0.0, **fields):
    """`slack` is the absolute part of the bound: a number, or an array that broadcasts."""
    values, dtype = np.asarray(values), get_dtype(dtype)
    if not dtype.inexact:
        expected = Tensor.from_values(values, dtype)
        return Output(dtype=dtype, shape=values.shape, judge=Exact(), expected=expected, **fields)
    if dtype.paired:
        expected = Tensor.from_array(round_to_odd(values.astype(complex).view(float)).view(np.complex64))
    else:
        expected = (
            Tensor.from_array(round_to_odd(values)) if dtype.real.precision < 24 else Tensor.from_values(values, dtype)
        )
    slack = np.asarray(slack, np.float64)
    factors = (
        (Tensor.from_array(slack.reshape((1,) * (values.ndim - slack.ndim) + slack.shape)),) if slack.any() else ()
    )
    judge = Elementwise(bound=Bound(relative=relative, factors=factors))
    return Output(dtype=dtype, shape=values.shape, judge=judge, expected=expected, **fields)


def case(y, id="c", **fields):
    fields = {"op": "op", "params": Params({"n": 1}), "inputs": {"x": Tensor.from_values([1, 2], "float16")}} | fields
    return GoldenCase(id=id, outputs=y if isinstance(y, dict) else {"y": y}, **fields)


def outcome(golden, *results, **fields):
    """One result per array; with none, the right one."""
    y = golden.outputs["y"]
    tensors = [{"y": Tensor.from_values(values, y.dtype)} for values in results or [y.expected.values()]]
    fields = {"status": "ran", "results": tensors, "launches": len(tensors)} | fields
    return Outcome(id=golden.id, op=golden.op, inputs_digest=golden.inputs_digest(), **fields)


def write(path, kind, records, *, shard=None, compress=False, **origin):
    plan = Plan(cases=tuple(record.id for record in records), shard=shard)
    with Writer(path, kind, compress=compress) as writer:
        writer.begin(Header(provenance=provenance(**origin), plan=plan))
        for record in records:
            writer.add(record)
        writer.commit()
    return path


def write_golden(path, cases, **options):
    return write(path, GOLDEN, cases, **options)


def write_outputs(path, outcomes, **options):
    return write(path, OUTPUTS, outcomes, **{"backend": "ascend", "chip": "a2"} | options)
