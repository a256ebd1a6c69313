"""One bound, whichever way the reference comes: as an operator, a TTK kernel row or an e2e row."""

import numpy as np
import pytest

from pipeline.core.tensors import Tensor
from pipeline.ops import Input, Operator
from pipeline.ops.plugins import as_operator
from pipeline.stages.generate.golden import as_record
from tests.ops.helpers import expected, golden, passes
from tests.sources.ttk.bench import Bench, e2e_row, kernel_row

LAYER_NORM = "(x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)"
APIS = {
    "np.cumsum(x, -1)": ("torch.cumsum", {"dim": -1}),
    "x.sum(-1)": ("torch.sum", {"dim": -1}),
    "np.tanh(x)": ("torch.tanh", {}),
    "np.floor(x)": ("torch.floor", {}),
    LAYER_NORM: ("torch.nn.functional.layer_norm", {"normalized_shape": [1000]}),
}


@pytest.fixture(params=["native", "kernel row", "e2e row"])
def case_of(request, tmp_path):
    def case_of(formula, values, dtype="float32"):
        """The case, and its input as float32."""
        tensor, reference = Tensor.from_values(values, dtype), eval(f"lambda self, x: {formula}")
        x = tensor.values()
        if request.param == "native":
            members = {"name": "own", "inputs": lambda self: {"x": Input(x.shape, dtype)}, "reference": reference}
            return golden(as_operator(type("Own", (Operator,), members)), {}, given={"x": x}), x
        bench, (api, attributes) = Bench(tmp_path), APIS[formula]
        bench.plugin(f"def golden(x): return {formula}")
        [case] = bench.cases(
            kernel_row(dtype, input_shapes=str((x.shape,)), output_shapes=str((reference(None, x).shape,)))
            if request.param == "kernel row"
            else e2e_row(api, str((x.shape,)), dtype, attributes=str(attributes))
        )
        inputs = dict.fromkeys(case.operator.inputs(), tensor)
        return as_record(case, inputs, case.operator.golden(inputs, "float32")), x

    return case_of


def noise(*shape):
    return np.random.default_rng(0).uniform(-2, 2, shape)


@pytest.mark.parametrize("values", [noise(32, 1000), noise(100_000), np.full(100_000, 0.3)])
def test_a_scan_may_run_in_float32_though_torch_runs_it_in_float64(case_of, values):
    case, x = case_of("np.cumsum(x, -1)", values)
    assert passes(case, np.cumsum(x, -1)) and not passes(case, expected(case) * 1.01)


@pytest.mark.parametrize(("value", "lost"), [(0.3, 1000), (1.0, 64)])
def test_a_long_constant_sum_may_drift_only_if_its_terms_round(case_of, value, lost):
    case, x = case_of("x.sum(-1)", np.full((2, 100_000), value))
    running = np.cumsum(x, -1)
    assert passes(case, running[:, -1]) and not passes(case, running[:, -1 - lost])


def test_a_layer_norm_of_equal_values_magnifies_the_rounding_of_its_mean(case_of):
    case, x = case_of(LAYER_NORM, np.full((4, 1000), 0.3))
    centred = x - np.cumsum(x, -1)[:, -1:] / np.float32(1000)
    assert passes(case, centred / np.sqrt(np.mean(centred**2, -1, keepdims=True) + 1e-5))
    assert not passes(case, (x - x[:, 1:].sum(-1, keepdims=True) / 1000) / np.sqrt(1e-5))


def test_a_step_at_a_constant_input_loosens_nothing(case_of):
    case, x = case_of("np.floor(x)", np.full((4, 100), 2.0 - 2.0**-23))
    assert passes(case, np.floor(x)) and not passes(case, np.floor(x) + 1e-3)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_tanh_may_come_from_a_sigmoid(case_of, dtype):
    case, x = case_of("np.tanh(x)", noise(16, 500) * 5e-4, dtype)
    assert passes(case, 2 / (1 + np.exp(-2 * x)) - 1) and not passes(case, expected(case) * 1.03)


@pytest.mark.parametrize(("formula", "shape"), [("x.sum(-1)", (32, 1000)), ("np.cumsum(x, -1)", (100, 5))])
def test_a_quiet_row_of_bfloat16_keeps_its_own_scale(case_of, formula, shape):
    case, _ = case_of(formula, (noise(*shape) + 3) * np.logspace(-3, 1, shape[0])[:, None], "bfloat16")
    wrong = expected(case).copy()
    wrong[0] *= 1.05
    assert passes(case, expected(case)) and not passes(case, wrong)


def test_numpys_bfloat16_sum_does_not_excuse_a_float16_accumulator(case_of):
    case, x = case_of("x.sum(-1)", noise(32, 1000), "bfloat16")
    assert passes(case, np.cumsum(x, -1)[:, -1]) and not passes(case, np.cumsum(x.astype("f2"), -1)[:, -1])


@pytest.mark.parametrize("result", ["x", "x.astype('f2')"])
def test_a_cast_rounds_once(tmp_path, result):
    bench = Bench(tmp_path)
    bench.plugin(f"def golden(x): return {result}")
    case = bench.golden(kernel_row(output_dtypes="float16"))
    x = case.inputs["x"].values()
    assert passes(case, x) and not passes(case, (x.view("u4") >> 13 << 13).view("f4"))


@pytest.mark.parametrize(("length", "lost"), [(100_000, 8), (2**21, 128)])
def test_a_long_sum_may_not_lose_its_tail(case_of, length, lost):
    case, x = case_of("x.sum(-1)", noise(1, length) + 3)
    assert passes(case, x.sum(-1)) and not passes(case, x[:, :-lost].sum(-1))
