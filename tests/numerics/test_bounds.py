"""`auto` from both sides, on data that the study does not draw."""

import numpy as np
import pytest

from pipeline.ops.inputs import Constant, Normal
from pipeline.stages.compare.case import judge_case
from scripts.tolerance_study.arithmetic import legal_dots
from scripts.tolerance_study.runs import FAULTS, legal_runs
from scripts.tolerance_study.study import LEGAL, run_study
from tests.ops.helpers import FLOAT32S, expected, golden, passes, wide

RNG = np.random.default_rng


def matmul(a, b, **options):
    params = {"m": len(a), "k": len(b), "n": b.shape[1], **FLOAT32S}
    return golden("cast_matmul", params, given={"a": a, "b": b}, **options)


def failing_right_kernels(case):
    with np.errstate(all="ignore"):
        runs = [(name, judge_case(case, outputs)) for name, outputs in legal_runs(case, "cpu")]
    return [name for name, results in runs if not all(result.passed for result in results.values())]


def test_a_seeded_part_of_the_study():
    findings = run_study(seed=5, legal=700, longest=4096)
    assert findings.runs[LEGAL] >= 700
    assert findings.false_failures == findings.missed_though_clear == []
    assert all(findings.failed[fault.name, "auto"] for fault in FAULTS)
    assert len(findings.missed) <= 0.01 * sum(findings.runs[fault.name] for fault in FAULTS if fault.counted)


def structured(name, rows, terms):
    rng, positions = RNG(1), np.arange(terms)
    a, b = rng.uniform(0.5, 1, (rows, terms)), rng.uniform(0.5, 1, (terms, rows))
    signed = rng.normal(size=(rows, terms))
    return {
        "up, then down": (a, b * np.where(positions < terms // 2, 1, -1)[:, None]),
        "alternating": (a, b * (-1) ** positions[:, None]),
        "nearly constant": (0.3 + 1e-7 * a, 0.7 + 1e-7 * b),
        "constant rows": (a[:, :1] + 0 * a, b[:1] + 0 * b),
        "one constant row and column": (
            np.vstack([signed[1:], 0 * a[0] + 0.3]),
            np.vstack([signed[1:], 0 * a[0] + 0.7]).T,
        ),
        "one positive row and column": (np.vstack([a[:1], signed[1:]]), np.vstack([signed[1:], a[1:2]]).T),
        "two values": (np.where(a > 0.75, 0.1, 0), np.where(b > 0.6, 0.3, 0.7)),
        "one large term": (np.where(positions == 0, 1e7, a), b),
        "gram": (signed, signed.T),
        "heavy tails": (np.exp(3 * signed), np.exp(3 * rng.normal(size=b.shape))),
        "underflow": (1e-20 * signed, 1e-20 * b),
        "huge": (1e17 * signed, 1e17 * b),
    }[name]


@pytest.mark.parametrize(("rows", "terms"), [(12, 60), (6, 6000), (66, 300)])
@pytest.mark.parametrize(
    "name",
    [
        *("up, then down", "alternating", "nearly constant", "constant rows", "one constant row and column"),
        "one positive row and column",
        *("two values", "one large term", "gram", "heavy tails", "underflow", "huge"),
    ],
)
def test_structured_data_passes_right_kernels_and_fails_a_scaled_one(name, rows, terms):
    case = matmul(*structured(name, rows, terms))
    assert failing_right_kernels(case) == []
    assert not passes(case, expected(case) * 1.01)


@pytest.mark.parametrize("bin_", [0, 1, 100, 17.3])
def test_a_tone_passes_every_right_fft(bin_):
    tone = 0.7 * np.exp(2j * np.pi * bin_ * np.arange(1024) / 1024)
    case = golden("fft_c2c", {"shape": [1, 1024]}, given={"x": [tone]})
    assert failing_right_kernels(case) == []
    assert not passes(case, expected(case) * 1.001)


def test_one_lost_term_shows_where_sums_are_exact():
    case = golden("cast_matmul", {"m": 2, "k": 32768, "n": 2, **FLOAT32S}, a=Constant(1), b=Constant(1))
    assert failing_right_kernels(case) == []
    assert not passes(case, np.full((2, 2), 32767))


@pytest.mark.parametrize("side", [8, 200])
def test_a_quiet_row_is_judged_at_its_own_scale(side):
    a = RNG(0).normal(size=(side, 512))
    a[3] *= 1e-6
    case = matmul(a, RNG(1).normal(size=(512, side)))
    wrong = expected(case).copy()
    wrong[3] *= 1.001
    assert passes(case, legal_dots("float32", "cpu")["BLAS"](*(case.inputs[name].values() for name in "ab")))
    assert not passes(case, wrong)


@pytest.mark.parametrize("side", [8, 80])
def test_a_small_or_empty_group_is_not_loosened_by_a_long_one(side):
    case = golden("grouped_matmul_add", {"m": side, "n": side, "group_sizes": [16384, 2, 0]})
    for group, factor in ((1, 1 + 2e-5), (2, 1 + 1e-6)):
        wrong = expected(case).copy()
        wrong[group] *= factor
        assert not passes(case, wrong)


def test_the_bound_of_a_large_product_is_two_vectors():
    bound = golden("cast_matmul", {"m": 300, "k": 128, "n": 200, **FLOAT32S}).outputs["out"].judge.bound
    assert [factor.shape for factor in bound.factors] == [(300, 1), (1, 200)]


@pytest.mark.parametrize(("accumulator", "kernel"), [("float16", "float16 sequential"), ("hf32", "HF32 truncated")])
def test_a_coarser_accumulator_passes_only_where_declared(accumulator, kernel):
    a, b = (RNG(seed).normal(size=(64, 64)).astype(np.float32) for seed in (0, 1))
    result = legal_dots(accumulator, "cpu")[kernel](a, b)
    assert not passes(matmul(a, b), result)
    assert passes(matmul(a, b, accumulator=accumulator), result)
    assert not passes(matmul(a, b, accumulator=accumulator), 1.1 * result)


@pytest.mark.parametrize("special", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("op", "params", "name"),
    [
        ("cast_matmul", {"m": 4, "k": 8, "n": 4, **FLOAT32S}, "a"),
        ("cast_matmul", {"m": 80, "k": 200, "n": 80, **FLOAT32S}, "a"),
        ("grouped_matmul_add", {"m": 80, "n": 80, "group_sizes": [100, 3]}, "x"),
        ("cgemv_batched", {"batch": 3, "m": 4, "n": 100, "beta": 1}, "a"),
        ("fft_c2c", {"shape": [3, 16]}, "x"),
    ],
)
def test_a_special_value_loosens_nothing_else(op, params, name, special):
    [values] = wide(golden(op, params), name)
    values.flat[0] = special
    case = golden(op, params, given={name: values})
    right = expected(case)
    assert passes(case, right) and not np.isfinite(right).all()
    assert not passes(case, np.multiply(right, 1.001, out=right.copy(), where=np.isfinite(right)))


@pytest.mark.parametrize(("gap", "tied"), [(0, True), (2.0**-23, True), (2.0**-13, False)])
def test_the_tie_band_admits_only_what_rounding_can_swap(gap, tied):
    """The scores are 2, 1, 1 - gap and 0.5, and two keys are taken."""
    key = np.zeros((1, 4, 1, 128))
    key[0, :, 0, 0], key[0, 2, 0, 1] = [2, 1, 1, 0.5], -gap
    params = {"q_lens": [1], "k_lens": [4], "heads": 1, "sparse_count": 2}
    case = golden("lightning_indexer", params, given={"query": np.ones((1, 1, 1, 128)), "key": key, "weights": [[[1]]]})
    assert passes(case, [[[[1, 0]]]])
    assert passes(case, [[[[0, 2]]]]) == tied
    assert not passes(case, [[[[1, 2]]]]) and not passes(case, [[[[0, 3]]]])


def test_any_key_tied_at_zero_may_fill_the_row():
    params = {"q_lens": [1], "k_lens": [4000], "heads": 1, "sparse_count": 3000}
    case = golden("lightning_indexer", params, weights=Constant(1), query=Normal(0, 1e-3))
    query, key = wide(case, "query", "key")
    scores = np.maximum(key[0, :, 0] @ query[0, 0, 0], 0)
    order = np.argsort(scores, kind="stable")
    assert passes(case, order[-3000:].reshape(1, 1, 1, -1))
    assert not passes(
        case, np.delete(order[-3001:], np.count_nonzero(scores[order[-3001:]] == 0) + 5).reshape(1, 1, 1, -1)
    )


@pytest.mark.parametrize("terms", [40, 3000])
@pytest.mark.parametrize("y", [Normal(0, 3e6), Constant(-410.7)])
def test_a_sum_may_start_from_a_y_that_swamps_or_cancels_it(terms, y):
    fills = {"x": Constant(0.37), "weight": Constant(0.37), "y": y}
    case = golden("grouped_matmul_add", {"m": 8, "n": 8, "group_sizes": [terms]}, **fills)
    assert failing_right_kernels(case) == []
    assert not passes(case, case.inputs["y"].values())


@pytest.mark.parametrize("seed", range(12))
def test_the_known_drift_of_a_constant_sum_covers_every_right_kernel(seed):
    rng = RNG(seed)
    params = {"m": 1, "k": int(rng.integers(100, 12000)), "n": 1, **FLOAT32S}
    params["matmul_dtype"] = ("float32", "float16", "bfloat16")[seed % 3]
    case = golden("cast_matmul", params, a=Constant(rng.uniform(-2, 2)), b=Constant(rng.uniform(0, 2)))
    assert failing_right_kernels(case) == []
    assert not passes(case, expected(case) * 1.0005)


@pytest.mark.parametrize(("row", "column"), [(77, 33), (1, 126), (50, 50)])
def test_one_element_whose_operands_never_meet_is_judged_at_its_own_scale(row, column):
    a, b = RNG(0).normal(size=(128, 512)), RNG(1).normal(size=(512, 128))
    # As peaked as normal data, so that the survey has no reason to pick this row or column.
    a[row] = RNG(2).uniform(-1, 1, 512) * np.where(np.arange(512) < 307, 1, 1e-5)
    b[:, column] = np.sign(b[:, column]) * np.where(np.arange(512) > 341, 1, 1e-5)
    case = matmul(a, b)
    wrong = expected(case).copy()
    wrong[row, column] *= 1.01
    assert passes(case, np.matmul(*(case.inputs[name].values() for name in "ab")))
    assert not passes(case, wrong)


@pytest.mark.parametrize("row", [40, 41])
def test_one_large_y_does_not_loosen_its_row(row):
    y = RNG(0).normal(size=(1, 80, 80))
    y[0, row, 7] = 1e6
    case = golden("grouped_matmul_add", {"m": 80, "n": 80, "group_sizes": [200]}, given={"y": y})
    wrong = expected(case).copy()
    wrong[0, row, 8:] += 0.01
    assert failing_right_kernels(case) == []
    assert not passes(case, wrong)


@pytest.mark.parametrize("special", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("op", "params"), [("cgemv_batched", {"batch": 3, "m": 8, "n": 8}), ("fft_c2c", {"shape": [3, 64]})]
)
def test_complex_arithmetic_may_spread_a_special_value_to_either_part_but_not_lose_it(op, params, special):
    [x] = wide(golden(op, params), "x")
    x[1, 3] = special
    case = golden(op, params, given={"x": x})
    assert failing_right_kernels(case) == []
    assert not passes(case, np.where(np.isfinite(expected(case)), expected(case), 0))
