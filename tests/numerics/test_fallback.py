"""A reference that leaves the trace is noticed, and still bounded from both sides."""

import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy import asarray, zeros

from pipeline.numerics.trace.slices import deferring, replay
from tests.numerics.helpers import bound, case_of, golden, limits, normal, passes

UNSEEN = torch.Tensor.numpy  # as compiled code reaches the memory


def through_a_plain_array(x):
    out = zeros(len(x))
    out[:] = (x * 1.1).sum(-1)
    return out


def written_by_compiled_code(x):
    out = np.zeros(len(x))
    asarray(out)[:] = asarray(x * 1.1).sum(-1)
    return out


def written_into_an_empty_tensor(x):
    out = torch.empty(len(x), dtype=torch.float64)
    UNSEEN(out)[:] = asarray(x * 1.1).sum(-1)
    return out


ESCAPES = [
    through_a_plain_array,
    written_by_compiled_code,
    written_into_an_empty_tensor,
    lambda x: asarray(x * 1.1).sum(-1),
    lambda x: np.array([math.fsum(row) * 1.1 for row in x.tolist()]),
    lambda x: np.array([float(row.sum()) for row in x * 1.1]),
    lambda x: np.array([np.float64(row.sum()) for row in x * 1.1]),
    lambda x: torch.tensor([row.sum() for row in torch.from_numpy(x) * 1.1]),
    lambda x: torch.from_numpy(asarray(x * 1.1).sum(-1)) + 0,
    lambda x: np.ma.masked_invalid(x * 1.1).sum(-1) + np.zeros(len(x)),
]


@pytest.mark.parametrize("waiting", [False, True], ids=["small", "large"])
@pytest.mark.parametrize("function", ESCAPES, ids=range(len(ESCAPES)))
def test_an_escape_gives_the_right_golden_and_no_tight_limit(function, waiting, monkeypatch):
    for module in (deferring, replay) * waiting:
        monkeypatch.setattr(module, "SLICE", 300)
    inputs = {"x": normal(30, 400)}
    case, terms = case_of(function, inputs), inputs["x"].values() * np.float32(1.1)
    np.testing.assert_allclose(golden(case), inputs["x"].values().astype(float).sum(-1) * 1.1, rtol=1e-6)
    assert bound(case).fallback or bound(case).origin
    assert passes(case, np.cumsum(terms, -1)[:, -1]) and not passes(case, terms[:, 1:].sum(-1))


def test_the_fallback_says_why_and_allows_for_16_bit_work():
    inputs = {"x": normal(20, 50, dtype="float16")}
    case, x = case_of(lambda x: (lambda y: y * y - y)(asarray(x)), inputs), inputs["x"].typed()
    assert "outside the trace" in bound(case).fallback and not bound(case).traced
    assert passes(case, x * x - x) and not passes(case, (x * x - x) * 1.02)


KEPT = np.zeros((8, 16))


def assigned(values):
    KEPT[...] = values
    return KEPT


@pytest.mark.parametrize("keep", [assigned, lambda values: np.multiply(values, 1.0, out=KEPT)])
@pytest.mark.parametrize(
    "formula",
    [
        lambda x: x * 3,
        lambda x: np.round(x * 30.3),  # run again for the other side of each step
        lambda x: np.take_along_axis(x, np.argsort(np.floor(x), -1), -1),  # and for each order of ties
    ],
)
def test_a_reference_may_fill_one_array_at_every_call(formula, keep):
    x = normal(*KEPT.shape, dtype="float16")
    case = case_of(lambda x: keep(formula(x)), {"x": x})
    np.testing.assert_allclose(golden(case), formula(x.values().astype(np.float64)), rtol=1e-6)


def test_an_untraced_gather_is_exact():
    case = case_of(lambda x: np.pad(asarray(x)[::2], 1), {"x": normal(200)})
    assert bound(case).fallback and not limits(case).any()


def test_a_reference_that_takes_only_its_own_dtype_still_has_a_bound():
    def strict(x):
        assert x.dtype == np.float32
        return np.cumsum(asarray(x), -1)

    inputs = {"x": normal(4, 300)}
    case = case_of(strict, inputs, widen=False)
    assert passes(case, np.cumsum(inputs["x"].values().astype(float), -1)) and not passes(case, golden(case) * 1.001)


def test_an_error_of_the_reference_is_its_own_and_the_libraries_are_left_as_they_were():
    before = np.zeros, np.asarray, torch.Tensor.numpy, torch.backends.mkldnn.enabled
    with pytest.raises(ValueError, match="could not be broadcast"):
        case_of(lambda x: x + x[1:], {"x": normal(5)})
    assert before == (np.zeros, np.asarray, torch.Tensor.numpy, torch.backends.mkldnn.enabled)


def test_references_may_run_in_several_threads():
    inputs = {"x": normal(20, 30)}
    with ThreadPoolExecutor(4) as threads:
        cases = list(threads.map(lambda _: case_of(lambda x: np.asarray(x * 1.1).sum(-1), inputs), range(16)))
    assert all(bound(case).traced and np.array_equal(limits(case), limits(cases[0])) for case in cases)


def test_a_numpy_reference_needs_no_torch_and_one_that_imports_it_is_followed():
    program = """
import sys
from tests.numerics.helpers import bound, case_of, normal
assert bound(case_of(lambda x: x * 1.1, {"x": normal(9)})).traced and "torch" not in sys.modules
def late(x):
    import torch
    return torch.from_numpy(x).exp().numpy()
assert bound(case_of(late, {"x": normal(9)})).traced
"""
    subprocess.run([sys.executable, "-c", program], check=True)
