import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
import torch

from pipeline import GoldenError
from pipeline.testing import assert_matches, check

pytestmark = pytest.mark.usefixtures("seeded")


@pytest.fixture
def seeded(tmp_path, monkeypatch):
    monkeypatch.setenv("GOLDEN_FAILURES", str(tmp_path))
    torch.manual_seed(0)


def fails(words, call, *args, **options):
    with pytest.raises(AssertionError) as raised:
        call(*args, **options)
    assert re.search(words, " ".join(str(raised.value).split()))
    return str(raised.value)


def softmax(x):
    e = (x - x.amax(-1, keepdim=True)).exp()
    return e / e.sum(-1, keepdim=True)


def double(x):
    return 2 * x


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_right_results_match_and_wrong_ones_do_not(dtype):
    x = torch.randn(16, 100).to(dtype)
    powers = (x - x.amax(-1, keepdim=True)).float().exp().to(dtype)  # torch 2.1 has no float16 exp on the CPU
    eager = powers / powers.sum(-1, keepdim=True)
    fused = x.float().softmax(-1).to(dtype)
    for right in (eager, fused, x.double().softmax(-1).to(dtype)):
        assert_matches(right, softmax, [x])
    fails("scaled", assert_matches, fused * 1.05, softmax, {"x": x})
    fails("shape", assert_matches, fused.T, softmax, [x])
    fails("reference decides the dtype", assert_matches, x.double().softmax(-1), softmax, [x])
    fails("2 result", assert_matches, (x, x), softmax, [x])


def test_precision_tolerance_and_accumulator():
    x = torch.randn(16, 300).bfloat16() * 4
    assert_matches(softmax(x), softmax, [x])
    fails("FAIL", assert_matches, softmax(x), softmax, [x], precision="once")
    assert_matches(x * 2.1, double, [x], tolerance={"rtol": 0.1, "atol": 0})
    fails("FAIL", assert_matches, x * 2.1, double, [x], tolerance="mixed-a")
    terms = torch.rand(64, 200).half()
    running = sum(terms.T)
    fails("FAIL", assert_matches, running, lambda x: x.sum(-1), [terms])
    assert_matches(running, lambda x: x.sum(-1), [terms], accumulator="float16")
    for wrong in ({"precision": "eger"}, {"accumulator": "int8"}, {"tolerance": 1e-3}):
        with pytest.raises(GoldenError):
            assert_matches(2 * x, double, [x], **wrong)


def test_ties_may_go_either_way():
    x = torch.randint(0, 6, (8, 40)).float()
    values, indices = x.flip(-1).topk(4)
    assert_matches((values, 39 - indices), lambda x, k: x.topk(k), [x, 4])
    fails("FAIL", assert_matches, (values, x.argsort()[:, :4]), lambda x, k: x.topk(k), [x, 4])


def test_numpy_needs_no_torch():
    program = (
        "import sys, numpy as np; from pipeline.testing import assert_matches\n"
        "x = np.linspace(1, 2, 50, dtype='f4'); assert_matches(np.sqrt(x), lambda x: x.astype(float) ** 0.5, [x])\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_numpy_kernel_gets_arrays_with_their_strides():
    x = np.random.default_rng(0).normal(size=(20, 30)).astype(np.float32).T

    def kernel(x, out):
        assert isinstance(x, np.ndarray) and x.strides == (4, 120)
        np.add(x, x, out=out)

    check(kernel, double, [x], stress=False)
    fails("FAIL", check, lambda x: 2 * x.ravel("K").reshape(x.shape), double, [x])


def test_stress_finds_what_the_given_inputs_do_not():
    def naive(x):
        return x.exp() / x.exp().sum(-1, keepdim=True)

    x = torch.randn(8, 64)
    check(naive, softmax, [x], stress=False)
    assert len(fails("stress=large", check, naive, softmax, [x]).splitlines()) < 40
    check(lambda x: x.softmax(-1), softmax, [x])


def test_stress_leaves_integers_and_layouts_alone_unless_asked():
    table, index = torch.randn(30, 8), torch.randperm(30)[:10]

    def kernel(rows, picks):
        assert torch.equal(picks, index)
        return rows.as_strided(rows.shape, (8, 1))[picks]

    check(kernel, lambda table, index: table[index], [table, index])
    fails("stress=", check, kernel, lambda table, index: table[index], [table, index], stress="layout")


def test_the_callers_tensors_stay_as_they_are():
    x = torch.randn(100)
    before = x.clone()
    fails("input x was changed.*in_place", check, lambda x: x.mul_(2), double, [x])
    check(lambda x: x.mul_(2), double, [x], in_place="x")
    assert torch.equal(x, before)


@pytest.mark.parametrize(
    "reference", [lambda x: x.mul_(2), lambda x: {"x": 2 * x}, lambda x: x.mul_(2) is None or None, double]
)
def test_in_place(reference):
    def kernel(x, factor=2):
        x.mul_(factor)

    check(kernel, reference, [torch.randn(100)])
    fails("FAIL", check, lambda x: kernel(x, 3), reference, [torch.randn(100)])


def test_a_side_effect_of_the_reference_is_owed():
    def step(state, x):
        state += x
        return state.sum(-1)

    inputs = [torch.randn(8, 50), torch.randn(8, 50)]
    check(lambda state, x: state.add_(x).sum(-1), step, inputs)
    fails("left state as it was", check, lambda state, x: (state + x).sum(-1), step, inputs)


def test_buffers_by_name_by_position_and_among_the_inputs():
    def both(x):
        return {"low": x.clamp(max=0), "high": x.clamp(min=0)}

    def kernel(x, high, low):
        high.copy_(x.relu())
        low.copy_(x - high)

    def lazy(x, y, count=100):
        y[:count] = 2 * x[:count]

    x = torch.randn(100)
    check(kernel, both, [x])
    check(lambda x: dict(reversed(both(x).items())), both, [x])
    check(lazy, double, [x])
    check(lazy, double, {"x": x, "y": torch.empty(100)})
    fails("FAIL", check, lazy, double, [x, 2 * x, 99])
    fails("507015", check, lambda x, out: lazy(x, out) or 507015, double, [x])


def test_guards_sentinels_and_the_repeat():
    x, calls = torch.randn(100), []

    def overruns(x, out):
        out.copy_(2 * x)
        np.lib.stride_tricks.as_strided(out.numpy(), (101,))[-1] = 0

    def second_time(x):
        calls.append(1)
        return x * len(calls) * 2

    fails("out of bounds", check, overruns, double, [x])
    fails("FAIL", check, torch.empty_like, double, [x])
    fails("2 different results", check, second_time, double, [x])
    fails("ZeroDivisionError", check, lambda x: 1 / 0, double, [x])


def test_lists_absent_tensors_and_modules():
    parts = [torch.randn(40), torch.randn(7)]
    check(lambda parts, bias: torch._foreach_mul(parts, 2), lambda parts, bias: [2 * p for p in parts], [parts, None])
    layer = torch.nn.Linear(32, 16)
    check(lambda x: x @ layer.weight.T + layer.bias, layer, [torch.randn(8, 32)])
    check(torch.add, torch.add, [parts[0], parts[0].flip(0)])


def test_a_case_that_proves_nothing_is_not_green():
    fails("INCONCLUSIVE", check, double, double, [torch.zeros(64)], stress=False)
    check(double, double, [torch.zeros(64)], stress=False, allow_trivial=True)


def test_an_expected_error():
    def refuses(x):
        raise ValueError("rank must be 2")

    check(refuses, double, [torch.randn(3)], expect_error="rank")
    fails("FAIL|ERROR", check, refuses, double, [torch.randn(3)], expect_error="dtype")
    fails("FAIL", check, double, double, [torch.randn(3)], expect_error=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_gradients(dtype):
    def kernel(full):
        class Softmax(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.y = x.float().softmax(-1)
                return ctx.y.to(x.dtype)

            @staticmethod
            def backward(ctx, grad):
                return (ctx.y * (grad - full * (grad * ctx.y).sum(-1, keepdim=True))).to(grad.dtype)

        return Softmax.apply

    x = torch.randn(8, 32).to(dtype)
    check(kernel(1), softmax, [x], backward=True)
    check(kernel(0), softmax, [x])
    fails("x.grad", check, kernel(0), softmax, [x], backward=True)


def test_a_failure_prints_the_command_for_its_report(golden_cli, tmp_path):
    command = fails("FAIL", check, lambda x: 3 * x, double, [torch.randn(100)]).splitlines()[-1]
    result = golden_cli(*shlex.split(command)[1:])
    assert result.exit_code == 1 and "1 fail" in result.output
    assert "scaled" in next(tmp_path.glob("*/report.html")).read_text()


def test_a_numpy_reference_is_numpys_even_for_torch_inputs():
    def layer_norm(x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)

    x = torch.randn(12, 39)
    assert_matches(torch.nn.functional.layer_norm(x, (39,)), layer_norm, [x])
    unbiased = (x - x.mean(-1, keepdim=True)) / (x.var(-1, keepdim=True) + 1e-5).sqrt()
    fails("FAIL", assert_matches, unbiased, layer_norm, [x])


def test_numpy_writes_and_dtypes_that_it_lacks():
    def segment_sum(x, index):
        sums = np.zeros((4, 17))
        np.add.at(sums, index, x)
        return sums

    x, index = torch.randn(200, 17), torch.randint(4, (200,))
    assert_matches(torch.zeros(4, 17).index_add(0, index, x), segment_sum, [x, index])
    x = x.bfloat16()
    assert_matches(x @ x.T, lambda x: np.einsum("mk,nk->mn", x, x), [x])
    fails("FAIL", assert_matches, x @ x.T * 1.05, lambda x: np.einsum("mk,nk->mn", x, x), [x])


def test_the_folder_for_failures_is_made(tmp_path, monkeypatch):
    monkeypatch.setenv("GOLDEN_FAILURES", str(tmp_path / "not" / "yet"))
    fails("not/yet/golden-", assert_matches, torch.randn(40), double, [torch.randn(40)])
