import numpy as np
from msgspec import structs

from pipeline.core.dtypes import get_dtype
from pipeline.core.judges import Elementwise, Output, TopK
from pipeline.core.tensors import Tensor
from pipeline.stages.compare.case import judge_case
from pipeline.stages.compare.rules import stated_rules
from tests.core.build import case, output


def judge(y, actual, standard=None, *, baseline=None, inputs=None, **options):
    """The result for one output, with `actual` rounded to its dtype."""
    golden = case(y, inputs=inputs or {})
    baseline = None if baseline is None else {"y": Tensor.from_values(baseline, y.dtype)}
    actual = actual if isinstance(actual, Tensor) else Tensor.from_values(actual, y.dtype)
    return judge_case(golden, {"y": actual}, stated_rules(standard, baseline=True, **options), baseline)["y"]


BAND = 0.01


def topk_golden(scores, visible, k):
    """A top-k golden built the slow and obvious way. Keys within BAND of the cut are tied."""
    rows, keys = scores.shape
    scores = np.where(np.arange(keys) < np.array(visible)[:, None], scores, -np.inf)
    scores = np.pad(scores, ((0, 0), (0, k)), constant_values=-np.inf)
    order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    top = np.take_along_axis(scores, order, axis=1)
    band = (scores >= top[:, -1:] - BAND) & (scores <= top[:, -1:] + BAND) & np.isfinite(scores)
    judge = TopK(
        scores=Tensor.from_values(top, "float32"),
        visible=Tensor.from_values(visible, "int32"),
        band=Tensor.from_array(np.packbits(band[:, :keys], axis=1, bitorder="little")),
        band_floor=Tensor.from_values(top[:, -1] - BAND, "float32"),
    )
    expected = Tensor.from_values(np.where(np.isfinite(top), order, -1), "int32")
    indices = Output(dtype=get_dtype("int32"), shape=(rows, k), judge=judge, expected=expected, axes=("query", "slot"))
    values = output(top, slack=np.full(top.shape, 1e-4))
    values = structs.replace(values, judge=Elementwise(bound=values.judge.bound, follows="indices"))
    return case({"indices": indices, "values": values}), scores
