import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.errors import FieldError, GoldenError
from pipeline.ops.registry import BUILT_IN, Registry
from tests.ops.helpers import FLOAT32S

VALID = {
    "cgemv_batched": {"batch": 2, "m": 3, "n": 4},
    "fft_c2c": {"shape": [2, 8]},
    "cast_matmul": {"m": 2, "k": 3, "n": 4, **FLOAT32S},
    "grouped_matmul_add": {"m": 2, "n": 3, "group_sizes": [1, 2]},
    "lightning_indexer": {"q_lens": [1, 2], "k_lens": [3, 4], "heads": 8},
}
GEMV, FFT, MATMUL, GROUPED, INDEXER = VALID
GATING = "moe_gating_top_k"


def build(op, **changes):
    return Registry().build(op, {**VALID.get(op, Registry().get(op).example), **changes})


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        *(("alpha", typed, 1 + 2j) for typed in (1 + 2j, "1+2j", "1 + 2i", "(1+2J)", [1, 2])),
        ("alpha", "1e-4", 1e-4),
        ("trans", "c", "C"),
        ("dtype", "C32", "complex32"),
        ("m", 1e1, 10),
        ("m", "12", 12),
    ],
)
def test_values_as_people_type_them(name, typed, meant):
    assert build(GEMV, **{name: typed}).params()[name] == meant


@pytest.mark.parametrize(
    ("op", "changes", "field", "words"),
    [
        (GEMV, {"m": True}, "m", "whole number"),
        (GEMV, {"m": 2.5}, "m", "whole number"),
        (GEMV, {"m": 0}, "m", "at least 1"),
        (GEMV, {"trnas": "N"}, "trnas", "did you mean 'trans'"),
        (GEMV, {"trans": "H"}, "trans", "N, T, C"),
        (GEMV, {"alpha": "nan"}, "alpha", "finite"),
        (GEMV, {"dtype": "fp16"}, "dtype", "complex64 or complex32"),
        (FFT, {"shape": [8]}, "shape", "the batch and then"),
        (FFT, {"forward": 1}, "forward", "true or false"),
        (MATMUL, {"out_dtype": "int32"}, "out_dtype", "expected float32"),
        (MATMUL, {"view_shape": [1, 2, 3]}, "view_shape", "list of 2"),
        (MATMUL, {"extend_params": {"relu_type": 1}}, "extend_params", "relu_type"),
        (GROUPED, {"k": 2}, "k", "need 3 rows"),
        (GROUPED, {"group_list_type": True}, "group_list_type", "0, 1"),
        (GROUPED, {"group_sizes": [1, -1]}, "group_sizes", "at least 0"),
        (GROUPED, {"y_shape": [5]}, "y_shape", "12 elements"),
        (INDEXER, {"k_lens": [3]}, "k_lens", "2 lengths"),
        (INDEXER, {"layout_query": "tnd"}, "layout_key", "must be TND"),
        (INDEXER, {"k_seq": 3}, "k_seq", "at least 4"),
        (INDEXER, {"block_num": 9}, "block_num", "PA_BSND"),
        (INDEXER, {"pass_lengths": False}, "pass_lengths", "padded length"),
        ("rms_norm", {"dtype": "int8"}, "dtype", "float16 or bfloat16 or float32"),
        ("rotary_embedding", {"head_dim": 7}, "head_dim", "even"),
        ("attention", {"k_lens": [32, 1, 70]}, "k_lens", "sees no key"),
        ("attention", {"k_lens": [1, 0, 1], "causal": False}, "k_lens", "sees no key"),
        ("attention", {"k_lens": [99]}, "k_lens", "3 lengths"),
        *((op, {"kv_heads": 3}, "kv_heads", "divide the 4") for op in ("attention", "paged_attention")),
        ("grouped_matmul", {"group_sizes": [0, 0]}, "group_sizes", "one row"),
        (GATING, {"groups": 5}, "groups", "divide the 64"),
        (GATING, {"groups": 16}, "k", "hold 4 experts"),
        (GATING, {"kept_groups": 2}, "kept_groups", "1 groups"),
    ],
)
def test_a_wrong_parameter_is_named(op, changes, field, words):
    with pytest.raises(FieldError, match=words) as raised:
        build(op, **changes)
    assert raised.value.field == field


def test_missing_parameters_and_unknown_operators_are_named():
    with pytest.raises(FieldError, match=r"m: .*missing.*so are n"):
        Registry().build(GEMV, {"batch": 1})
    with pytest.raises(GoldenError, match="did you mean 'fft_c2c'"):
        Registry().get("fft_c2")


SCALARS = st.none() | st.booleans() | st.integers(-2, 9) | st.integers() | st.floats() | st.text(max_size=4)


@settings(derandomize=True, max_examples=800, deadline=None)
@given(st.sampled_from(BUILT_IN), st.data(), st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3)))
def test_any_value_is_refused_or_survives_the_file(op, data, value):
    name = data.draw(st.sampled_from(list(build(op).params())))
    try:
        operator = build(op, **{name: value})
    except FieldError:
        return
    assert Registry().build(op, operator.params()) == operator


@pytest.mark.parametrize(
    ("op", "changes", "chips"),
    [
        (GEMV, {}, "a2 a3"),
        *((GEMV, changes, "") for changes in ({"alpha": 2}, {"beta": 1}, {"n": 33}, {"batch": 1}, {"trans": "T"})),
        (GEMV, {"trans": "C", "m": 32, "n": 32}, "a2 a3"),
        *((FFT, {"shape": shape}, "a2 a3") for shape in ([1, 199 * 199], [1, 23, 4], [1, 2, 2, 23 * 16])),
        *((FFT, {"shape": shape}, "a2 a3 950") for shape in ([1, 199], [1, 19 * 19], [1, 23, 4, 2])),
        (GROUPED, {"group_sizes": [1] * 1025}, "a2 a3"),
        *((FFT, {"shape": shape}, "") for shape in ([1, 2 * 211], [1, 2**28], [2**11, 2**20])),
        (MATMUL, {"cube_tile": [[24, 24], [16, 32], [16, 16]]}, "950"),
        (MATMUL, {"cube_tile": [[16, 16], [32, 48], [16, 16]]}, ""),
        (MATMUL, {"cube_tile": [[16, 16], [16, 16], [8, 8]]}, ""),
        (MATMUL, {"k": 65536}, ""),
        (MATMUL, {"b_dtype": "int8"}, ""),
        (MATMUL, {"k": 65536, "a_trans": True}, "950"),
        (GROUPED, {"group_list_type": 1}, "950"),
        (GROUPED, {"y_shape": [4, 3]}, "a2 a3"),
        (GROUPED, {"group_sizes": [0]}, ""),
        (INDEXER, {"sparse_count": 3072}, "a2 a3 950"),
        *((INDEXER, changes, "a2 a3") for changes in ({"heads": 7}, {"weights_dtype": "fp32"})),
        *((INDEXER, changes, "") for changes in ({"heads": 65}, {"head_dim": 64}, {"sparse_count": 2049})),
        (INDEXER, {"layout_key": "PA_BSND", "return_value": True}, ""),
        (INDEXER, {"layout_key": "PA_BSND", "block_size": 24}, ""),
        ("rotary_embedding", {"head_dim": 894, "heads": 999}, "a2 a3 950"),
        *(("rotary_embedding", changes, "950") for changes in ({"head_dim": 896}, {"heads": 1000})),
        ("attention", {"heads": 256, "head_dim": 768}, "a2 a3 950"),
        *(("attention", changes, "") for changes in ({"heads": 258}, {"head_dim": 769}, {"k_lens": [2**20, 1, 70]})),
        ("paged_attention", {"heads": 128, "block_size": 512, "k_lens": [2**18]}, "a2 a3 950"),
        *(("paged_attention", changes, "") for changes in ({"heads": 130}, {"block_size": 24}, {"dtype": "fp32"})),
        ("quant_matmul", {"n": 1, "weight_format": "ND"}, "a2 a3 950"),
        *(("quant_matmul", changes, "") for changes in ({"n": 1}, {"k": 65536})),
        ("grouped_matmul", {"group_sizes": [5]}, "a2 a3 950"),
        ("grouped_matmul", {"group_sizes": [5], "group_list_type": 1}, ""),
        (GATING, {"experts": 2048}, "a2 a3 950"),
        (GATING, {"experts": 65 * 8, "groups": 65}, ""),
    ],
)
def test_chip_limits(op, changes, chips):
    operator = build(op, **changes)
    assert [chip for chip in ("a2", "a3", "950") if operator.unsupported(chip) is None] == chips.split()
