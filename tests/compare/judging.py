from pipeline.compare.case import judge_case
from pipeline.compare.rules import stated_rules
from pipeline.tensors import Tensor
from tests.core.build import case


def judge(y, actual, standard=None, *, baseline=None, inputs=None, **options):
    """The result for one output, with `actual` rounded to its dtype."""
    golden = case(y, inputs=inputs or {})
    baseline = None if baseline is None else {"y": Tensor.from_values(baseline, y.dtype)}
    actual = actual if isinstance(actual, Tensor) else Tensor.from_values(actual, y.dtype)
    return judge_case(golden, {"y": actual}, stated_rules(standard, **options), baseline)["y"]
