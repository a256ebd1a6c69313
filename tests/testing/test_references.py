"""References, inputs and surroundings as real tests have them."""

import random
import traceback
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pipeline import GoldenError
from pipeline.testing import assert_matches, check
from tests.testing.test_calls import double, fails, seeded, softmax  # noqa: F401 - a fixture

pytestmark = pytest.mark.usefixtures("seeded")
once = partial(check, stress=False)


def test_a_numpy_reference_for_torch_tensors_and_the_reverse():
    def norm(x):
        wide = x.astype(np.float32)
        return (wide / np.sqrt(np.mean(wide**2, axis=-1, keepdims=True))).astype(x.dtype)

    x = torch.randn(8, 64).half()
    once(lambda x: torch.nn.functional.normalize(x.float()).mul(8).half(), norm, [x])
    fails("rounding in", once, lambda x: torch.nn.functional.normalize(x.float()).mul(8.1).half(), norm, [x])
    assert_matches(x.float().softmax(-1).half().numpy(), softmax, [x.numpy()])


def test_a_reference_that_only_takes_float32():
    def attend(scores, v):
        return scores.softmax(-1, dtype=torch.float32) @ v

    inputs = [torch.randn(8, 32).bfloat16(), torch.randn(32, 16).bfloat16()]
    once(lambda scores, v: scores.softmax(-1) @ v, attend, inputs)
    fails("FAIL", once, lambda scores, v: scores.softmax(0) @ v, attend, inputs)


def test_a_reference_that_shows_no_care_for_dtypes_leaves_two_open():
    x = torch.randn(8, 64).bfloat16()
    wide = x.float().softmax(-1)
    for reference in (lambda x: x.float().softmax(-1), lambda x: x.double().softmax(-1)):
        assert_matches(wide, reference, [x], precision="fused")
        assert_matches(wide.bfloat16(), reference, [x], precision="fused")
        fails("over the limit", assert_matches, wide.bfloat16().float(), reference, [x], precision="fused")
        fails("over the limit", assert_matches, wide.bfloat16() * 1.02, reference, [x], precision="fused")
        fails("dtype is float16", assert_matches, wide.half(), reference, [x])
        once(lambda x, out: out.copy_(x.softmax(-1)), reference, [x, torch.empty_like(x)])
    once(softmax, lambda x: x.float().softmax(-1), [x], backward=True)
    fails("dtype is bfloat16", assert_matches, wide.bfloat16(), softmax, [x.float()])
    fails("dtype is float32", assert_matches, wide, softmax, [x])


@pytest.mark.parametrize("narrow", [torch.bfloat16, torch.int8], ids=str)
def test_a_reference_that_narrows_one_result_means_its_float32_ones(narrow):
    def both(x):
        return x.to(narrow), x.float().abs().amax(-1)

    x = (torch.randn(8, 64) * 9).round().bfloat16()
    assert_matches(both(x), both, [x])
    fails("out1: dtype is bfloat16", assert_matches, (x.to(narrow), x.abs().amax(-1)), both, [x])


def test_a_reference_and_a_kernel_with_a_backward_pass_of_their_own():
    def gradient(x, power=3):
        (x**power).sum().backward()
        return x.grad

    x = torch.randn(100, requires_grad=True)
    check(gradient, gradient, [x])
    fails("FAIL", once, partial(gradient, power=2), gradient, [x])
    once(double, lambda x: 2 * x.numpy(), [x])
    assert x.grad is None


@dataclass
class Pair:
    low: object
    high: object


@pytest.mark.parametrize("kind", [Pair, SimpleNamespace, dict])
def test_results_in_an_object(kind):
    def reference(x):
        return kind(low=x.clamp(max=0), high=x.clamp(min=0))

    once(lambda x: (x - x.relu(), x.relu()), reference, [torch.randn(100)])
    once(reference, reference, [torch.randn(100)])
    fails("FAIL", once, lambda x: (x.relu(), x - x.relu()), reference, [torch.randn(100)])


def test_inputs_in_containers():
    def step(state, pair, log):
        assert isinstance(pair, tuple) and log == []
        log.append(1)
        state["m"].add_(pair[0] * pair[1] * state["rate"])

    inputs = [{"rate": 0.5, "m": torch.randn(100)}, (torch.randn(100), 3), []]
    check(step, step, inputs)
    fails("left state/0 as it was", once, lambda state, pair, log: None, step, inputs)
    parts = [torch.randn(40), torch.randn(7)]
    once(lambda parts: torch._foreach_mul_(parts, 2), lambda parts: [2 * p for p in parts], [parts], in_place="parts")


def test_a_right_copy_does_not_excuse_an_input_that_was_not_written():
    x = torch.randn(100)
    fails("left x as it was", once, double, lambda x: x.mul_(2), [x])
    fails("left x as it was", once, double, double, [x], in_place="x")
    once(lambda x: x.mul_(2).clone(), double, [x], in_place="x")
    once(lambda x: (x.sum(), x.mul_(2)), lambda x: (x.sum(), 2 * x), [x], in_place="x")
    with pytest.raises(GoldenError, match="shape of x"):
        once(torch.sum, lambda x: x.sum(), [x], in_place="x")


def test_scalars_and_empty_tensors():
    x = torch.rand(100)
    check(torch.mul, torch.mul, [x, torch.tensor(3.0)])
    check(lambda x: x.sum().item(), torch.sum, [x])
    assert_matches(x.sum().item(), lambda x: x.sum().item(), [x])
    assert_matches(int((x > 0.5).sum()), lambda x: (x > 0.5).sum().int(), [x])
    fails("FAIL", assert_matches, x.sum().item() * 1.001, torch.sum, [x])
    check(double, double, [torch.tensor(1.5)])
    check(double, double, [torch.empty(0, 8)], allow_trivial=True)
    check(lambda *parts: torch.cat(parts), lambda *parts: torch.cat(parts), [x, torch.empty(0)])
    fails("shape", once, lambda x: x.T, double, [torch.empty(0, 8)])


@pytest.mark.parametrize("name", ["bool", "uint8", "int64", "complex64", "float8_e4m3fn", "float64"])
def test_other_dtypes(name):
    x = (torch.randn(10, 20) * 9).relu().to(getattr(torch, name))

    def reference(x):
        return x.T.contiguous()

    check(lambda x: x.T.clone(), reference, [x])
    fails("FAIL", once, lambda x: x.reshape(20, 10).clone(), reference, [x])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, partial(torch.device, "meta")])
def test_the_callers_modes(mode):
    layer = torch.nn.Linear(32, 16)
    x = torch.randn(8, 32)
    with mode():
        x = x.clone()
        once(layer, lambda x: layer(x) + torch.zeros(16), [x])
        once(lambda x: x.softmax(-1), softmax, [x], backward=True)
        fails("rounding in", once, lambda x: layer(x) * 1.001, layer, [x])


def test_the_callers_random_state_stays():
    def draws(between):
        random.seed(1), np.random.seed(2), torch.manual_seed(3)
        between(double, double, [torch.arange(100.0)])
        return random.random(), np.random.rand(), torch.rand(1).item()

    assert draws(check) == draws(lambda *_: None) == draws(lambda _, f, xs: assert_matches(f(*xs), f, xs))


def test_partials_keywords_and_functions_without_a_file():
    def scaled(x, *, by, shift=0):
        return x * by + shift

    x, space = torch.randn(100), {}
    exec("def triple(x): return 3 * x", space)
    once(partial(scaled, by=3), space["triple"], [x])
    once(scaled, scaled, {"x": x, "by": 3})
    once(lambda x, *, out: torch.mul(x, 3, out=out), partial(scaled, by=3), [x])
    once(torch.nn.GELU(), torch.nn.functional.gelu, [x])
    once(torch.ops.aten.exp, lambda x: np.exp(x.numpy()), [x])
    once(torch.softmax, torch.softmax, {"input": x, "dim": 0})
    fails("FAIL", once, partial(scaled, by=2), space["triple"], [x])


@pytest.mark.parametrize("start", ["x = x + 1", "x = x.astype('f4')"])
def test_a_references_error_is_its_own(start):
    space = {}
    exec(f"def broken(x):\n    {start}\n    return x[0] + missing", space)
    with pytest.raises(NameError) as raised:
        check(double, space["broken"], [torch.randn(8)])
    assert traceback.extract_tb(raised.tb)[-1].lineno == 3


def test_a_message_details_one_wrong_output_and_says_the_stress_once():
    def thrice(x):
        return x, x.softmax(-1), x.softmax(-1)

    message = fails("out1.*out2", check, lambda x: (x, *[x.exp() / x.exp().sum()] * 2), thrice, [torch.randn(64)])
    assert message.count("  output ") == 1 and " ".join(message.split()).count("a missing clamp") == 1


def test_a_kernels_error_shows_its_own_line_and_none_of_ours():
    message = fails(r"invalid for input.*your code.*x.view\(3\)", once, lambda x: x.view(3), double, [torch.randn(8)])
    assert "launching.py" not in message and message.count("RuntimeError") == 1


def test_a_layout_may_be_refused_but_not_after_damage():
    def picky(x, damages):
        if not x.is_contiguous():
            x.mul_(1 + damages)
            raise ValueError("not contiguous")
        return 2 * x

    check(picky, double, [torch.randn(8, 40), False], stress="transposed")
    fails("stress=transposed", check, picky, double, [torch.randn(8, 40), True], stress="transposed")
