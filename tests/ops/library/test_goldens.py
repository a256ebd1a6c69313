"""Each golden against the formula, written the slow and obvious way, at sizes that take each blocked path."""

import numpy as np
import pytest

import pipeline
from pipeline.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, cast
from pipeline.core.errors import GoldenError
from pipeline.numerics.outputs import make_bound, store_golden
from pipeline.ops.inputs import Constant, Normal, Uniform
from tests.ops.helpers import FLOAT32S, ROOT, expected, golden, wide


def assert_rounded_once(actual, exact):
    np.testing.assert_allclose(actual, exact, rtol=2.0**-22, atol=1e-12 * np.abs(exact[np.isfinite(exact)]).max())


@pytest.mark.parametrize("trans", "NTC")
@pytest.mark.parametrize(("batch", "m", "n"), [(2, 3, 5), (300, 17, 31), (2, 700, 301)])
@pytest.mark.parametrize("dtype", ["complex64", "complex32"])
def test_gemv(trans, batch, m, n, dtype):
    params = {"batch": batch, "m": m, "n": n, "trans": trans, "alpha": 2 - 1j, "beta": 0.5j, "dtype": dtype}
    case = golden("cgemv_batched", params)
    a, x, y = wide(case, "a", "x", "y")
    product = np.einsum("bij,bj->bi" if trans == "N" else "bji,bj->bi", a.conj() if trans == "C" else a, x)
    assert_rounded_once(expected(case), (2 - 1j) * product + 0.5j * y)


def test_gemv_does_not_read_y_when_beta_is_zero():
    assert np.isfinite(expected(golden("cgemv_batched", {"batch": 1, "m": 2, "n": 2}, y=Constant(np.nan)))).all()


@pytest.mark.parametrize("forward", [True, False])
@pytest.mark.parametrize(
    "shape",
    [(1, 1), (70, 500), (2, 3, 5, 7), (2, 150_000), (1, 131_101), (1, 1, 1 << 18), (2, 300, 500), (1, 50, 60, 70)],
)
def test_fft(shape, forward):
    case = golden("fft_c2c", {"shape": shape, "forward": forward})
    [x], axes = wide(case, "x"), tuple(range(1, len(shape)))
    exact = np.fft.fftn(x, axes=axes) if forward else np.fft.ifftn(x, axes=axes) * np.prod(shape[1:])
    assert_rounded_once(expected(case), exact)


def test_a_cast_to_int8_truncates_and_wraps():
    params = {
        "m": 5,
        "k": 1,
        "n": 1,
        "a_dtype": "fp16",
        "b_dtype": "int8",
        "matmul_dtype": "int8",
        "out_dtype": "int32",
    }
    case = golden("cast_matmul", params, given={"a": [[300], [-300], [1.9], [-1.9], [127.5]], "b": [[2]]})
    assert expected(case).ravel().tolist() == [88, -88, 2, -2, 254]
    assert np.count_nonzero(expected(golden("cast_matmul", params | {"k": 8}))) == 5


@pytest.mark.parametrize("a_trans", [False, True])
@pytest.mark.parametrize("b_trans", [False, True])
def test_matmul_casts_first(a_trans, b_trans):
    params = {"m": 70, "k": 300, "n": 90, **FLOAT32S, "matmul_dtype": "fp16", "a_trans": a_trans, "b_trans": b_trans}
    case = golden("cast_matmul", params)
    a, b = (operand.astype(np.float16).astype(float) for operand in wide(case, "a", "b"))
    assert_rounded_once(expected(case), (a.T if a_trans else a) @ (b.T if b_trans else b))


@pytest.mark.parametrize(("list_type", "group_list"), [(0, [0, 3, 3, 8]), (1, [0, 3, 0, 5])])
def test_grouped_matmul(list_type, group_list):
    params = {"m": 4, "n": 6, "group_sizes": [0, 3, 0, 5], "k": 11, "group_list_type": list_type, "y_shape": [16, 6]}
    case = golden("grouped_matmul_add", params)
    x, weight, y = wide(case, "x", "weight", "y")
    y[4:8] += x[:3].T @ weight[:3]
    y[12:] += x[3:8].T @ weight[3:8]
    assert case.inputs["group_list"].values().tolist() == group_list
    assert x[8:].all()
    assert_rounded_once(expected(case), y)


@pytest.mark.parametrize("mode", [0, 3])
@pytest.mark.parametrize("layouts", [("BSND", "BSND"), ("TND", "TND"), ("BSND", "PA_BSND"), ("TND", "PA_BSND")])
def test_indexer(layouts, mode):
    q_lens, k_lens = [3, 0, 5, 2, 20], [40, 9, 3, 0, 700]
    params = {"q_lens": q_lens, "k_lens": k_lens, "heads": 32, "sparse_count": 8, "sparse_mode": mode, "block_size": 16}
    case = golden("lightning_indexer", params | {"layout_query": layouts[0], "layout_key": layouts[1]})
    query, key, weights = wide(case, "query", "key", "weights")
    indices = np.full(case.outputs["indices"].shape, -1)
    values = np.full(indices.shape, -np.inf)
    for batch, (queries, keys) in enumerate(zip(q_lens, k_lens, strict=True)):
        if layouts[1] == "PA_BSND":
            own = key[case.inputs["block_table"].values()[batch]].reshape(-1, 128)
        else:
            own = key[batch, :, 0] if layouts[1] == "BSND" else key[sum(k_lens[:batch]) :, 0]
        for i in range(queries):
            row = (batch, i) if layouts[0] == "BSND" else (sum(q_lens[:batch]) + i,)
            seen = own[: max(0, keys - queries + i + 1) if mode else keys]
            scores = weights[row] @ np.maximum(query[row] @ seen.T, 0)
            best = np.argsort(-scores, kind="stable")[:8]
            indices[row][0, : len(best)], values[row][0, : len(best)] = best, scores[best]
    np.testing.assert_array_equal(expected(case), indices)
    assert_rounded_once(case.outputs["indices"].judge.scores.values(), values)
    lengths = case.inputs["actual_seq_lengths_key"].values().tolist()
    assert lengths == (np.cumsum(k_lens).tolist() if layouts[1] == "TND" else k_lens)


@pytest.mark.parametrize("fill", [Normal(), Uniform(0.98, 1), Constant(1), Normal(0, 1e-22), Normal(0, 1e19)])
def test_screening_long_keys_in_float32_loses_none(fill):
    params = {"q_lens": [3], "k_lens": [4100], "heads": 16, "sparse_count": 100, "sparse_mode": 0}
    case = golden("lightning_indexer", params, query=fill, key=fill)
    query, key, weights = wide(case, "query", "key", "weights")
    scores = np.einsum("ih,ihj->ij", weights[0], np.maximum(query[0] @ key[0, :, 0].T, 0))
    np.testing.assert_array_equal(expected(case)[0, :, 0], np.argsort(-scores, kind="stable")[:, :100])


def test_paged_keys_are_shuffled_and_their_padding_would_win():
    params = {"q_lens": [1, 1], "k_lens": [20, 3], "heads": 1, "layout_key": "PA_BSND", "block_size": 16}
    case = golden("lightning_indexer", params, key=Constant(1))
    table, key = case.inputs["block_table"].values(), case.inputs["key"].values()
    assert table[1, 1] == -1 and table[table >= 0].tolist() != [0, 1, 2]
    padding = key[~(key == 1).all(axis=-1)]
    assert len(padding) == 4 * 16 - 23 and (padding.sum(axis=-1) > 128).all()


def test_scores_without_an_order_are_refused():
    with pytest.raises(GoldenError, match="must be finite"):
        golden("lightning_indexer", {"q_lens": [1], "k_lens": [4], "heads": 1}, given={"weights": [[[np.nan]]]})


def test_a_stored_golden_rounds_to_the_output_like_the_exact_value():
    just_past_a_tie = np.array([1 + 2.0**-11 + 2.0**-40, 1 + 2.0**-8 + 2.0**-40])
    for dtype in (FLOAT16, BFLOAT16, FLOAT32):
        stored = store_golden(just_past_a_tie, dtype)
        assert stored.dtype is FLOAT32
        np.testing.assert_array_equal(cast(stored.values(), dtype), cast(just_past_a_tie, dtype))
    assert store_golden(np.array([np.inf, np.nan, 1.0]), FLOAT32).dtype is FLOAT32
    assert store_golden(np.array([np.nan, 1e39]), FLOAT32).dtype is FLOAT64
    assert expected(golden("fft_c2c", {"shape": [1, 8]}, x=Constant(3e38)))[0, 0] == pytest.approx(24e38)


@pytest.mark.parametrize("scale", [1e-60, 1e-30, 1.0, 1e30, 1e60])
def test_a_stored_bound_is_never_below_the_derived_one(scale):
    factor = scale * np.append(np.random.default_rng(0).uniform(1, 9, 1000), [0, 1 + 2.0**-40])
    stored = make_bound(factor).factors[0].values()
    assert (factor <= stored).all() and (stored <= 1.01 * factor).all()


@pytest.mark.parametrize(("suite", "standards"), [("reference", ["auto", "vendor"]), ("edges", ["auto"])])
def test_the_shipped_suites_pass_on_the_cpu(suite, standards, tmp_path):
    made = pipeline.gen(ROOT / f"configs/{suite}.yaml", tmp_path / "golden.h5")
    assert not made.failed and not made.trivial
    pipeline.exec(tmp_path / "golden.h5", tmp_path / "outputs.h5", backend="cpu")
    for standard in standards:
        result = pipeline.compare(
            tmp_path / "golden.h5", tmp_path / "outputs.h5", standard=standard, allow_backends=["cpu"]
        )
        assert set(result.summary) == {"pass"}
