import ml_dtypes
import numpy as np
import pytest

from pipeline.core.dtypes import DTYPES, get_dtype, rounded
from pipeline.core.tolerance import Tolerance
from tests.sources.ttk.bench import GOLDEN, INPUT, expected, kernel_row, passes, values

IDENTITY = "def golden(x, **kwargs): return x"


def test_lists_absent_inputs_scalars_and_attributes(bench):
    bench.plugin("""
        def golden(xs, bias, rate, axes, *, scale, input_dtypes, short_soc_version, testcase_name):
            assert bias is None and list(axes) == [1, 0]
            assert (short_soc_version, testcase_name) == ("Ascend910B", "case")
            assert input_dtypes[0][0] == input_dtypes[0][1] == xs[0].dtype.name and input_dtypes[3] == "int32"
            return [x * rate[0] * scale for x in xs], xs[0].sum(), "beyond the declared outputs"
    """)
    golden = bench.golden(
        kernel_row(
            input_shapes="(((3,), (2, 2)), None, (), (2,))",
            input_dtypes="('float32', None, 'fp32', 'int32')",
            input_data_ranges="(((1, 2), (5, 6)), None, (3, 3))",
            output_shapes="(((3,), (2, 2)), ())",
            attributes="{'scale': 2, '!flag': 1}",
            attributes1="{'axis': [1, 0]}",
            soc_series="Ascend910B",
        )
    )
    first, second = (member.values() for member in golden.inputs["xs"])
    assert list(golden.inputs) == ["xs", "bias", "rate", "axes"] and dict(golden.params) == {"scale": 2, "!flag": 1}
    assert 1 <= first.min() <= first.max() <= 2 and 5 <= second.min() <= second.max() <= 6
    assert list(golden.outputs) == ["output0/0", "output0/1", "output1"]
    assert passes(golden, first * 6, second * 6, first.sum())
    assert not passes(golden, first * 6, second * 3, first.sum())


def test_ranges_plant_their_special_values(bench):
    bench.plugin(IDENTITY)
    x = values(bench.golden(kernel_row(input_data_ranges="((-1, 1, nan, -0, inf),)")), "x")
    assert {"-1.0", "1.0", "nan", "-0.0", "inf"} <= set(map(str, x.flat))
    assert np.isnan(values(bench.golden(kernel_row(input_data_ranges="((nan, nan),)")), "x")).all()
    assert np.abs(values(bench.golden(kernel_row()), "x")).max() == 2


@pytest.mark.parametrize("name", [*(name for name in DTYPES if name != "uint1"), "float4_e2m1", "float8_e8m0"])
def test_every_dtype_reaches_the_plugin_and_comes_back(bench, name):
    if get_dtype(name).library == "ml_dtypes" and not hasattr(ml_dtypes, get_dtype(name).name):
        pytest.skip("this release of ml_dtypes lacks it")
    bench.plugin(f"""
        def golden(x, golden_mode):
            assert golden_mode == "Promote" or x.dtype.name == {name!r} or x.shape == (4, 8, 2)
            return x
    """)
    golden = bench.golden(kernel_row(name))
    x = golden.inputs["x"].values()
    assert golden.outputs["output0"].dtype is get_dtype(name)
    assert np.array_equal(expected(golden), x) and np.unique(x).size > 1
    assert passes(golden, x)


def test_uint1_is_packed(bench):
    bench.plugin("def golden(mask): return ~mask")
    golden = bench.golden(kernel_row("uint1"))
    assert golden.inputs["mask"].shape == (4,) and np.array_equal(expected(golden), ~golden.inputs["mask"].values())


def test_the_input_hook_decides_the_stored_inputs_and_is_seeded(bench):
    bench.plugin(
        """
        import random
        def inputs(x, *, input_ranges):
            import torch
            assert input_ranges == ((0, 1),)
            return [np.random.rand(*x.shape) + random.random() + torch.rand(1).item() + 10]
        def golden(x):
            x *= 2
            return x
        """,
        GOLDEN + INPUT,
    )
    first, again, other = (bench.golden(kernel_row(input_data_ranges="((0, 1),)"), seed) for seed in (1, 1, 2))
    assert first.inputs_digest() == again.inputs_digest() != other.inputs_digest()
    assert first.inputs["x"].dtype.name == "float32" and values(first, "x").min() >= 10
    assert np.array_equal(expected(first), 2 * values(first, "x"))


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def inputs(x): x += 1", "must return all 1 inputs, but returned 0"),
        ("def inputs(x): return x, x", "but returned 2"),
        ("inputs = lambda x: x\ndef golden(x): return ()", "returned 0 output(s), but the row declares 1"),
        ("inputs = lambda x: x\ndef golden(x): return 'UNSUPPORTED'", "returned str"),
        ("inputs = lambda x: x\ndel golden", "does not define it"),
    ],
)
def test_a_broken_contract_is_named(bench, code, cause):
    bench.plugin(f"{IDENTITY}\n{code}", GOLDEN + INPUT)
    assert cause in bench.error(kernel_row())


def test_in_place_outputs(bench):
    bench.plugin("def golden(var, state, step): return var + step, state + 1")
    row = kernel_row(input_shapes="((4, 8), (4, 8), (1,))", output_inplace_indexes="(0, 1)")
    golden = bench.golden(row)
    assert golden.outputs["var"].overwrites == "var" and golden.may_change == ("state",)
    assert "overwrites an input of float32[1]" in bench.error(row | {"output_inplace_indexes": "(2,)"})


def test_the_goldens_shape_wins(bench):
    bench.plugin("def golden(x): return np.flatnonzero(x > 0)")
    golden = bench.golden(kernel_row(output_shapes="((32,),)", output_dtypes="int32"))
    assert golden.outputs["output0"].shape == ((values(golden, "x") > 0).sum(),)


def test_an_output_without_a_golden_is_reported_and_a_case_of_only_those_is_inconclusive(bench):
    bench.plugin("def golden(x, some): return None, -x if some else None")
    kernels = bench.write("kernels.py", "def op(x, some): return -x if some else (x, x)")
    rows = [kernel_row(output_shapes="((4, 8), (4, 8))", attributes={"some": some}) for some in (True, False)]
    some, none = bench.run(*rows, kernels=kernels)
    assert (some.status, none.status) == ("pass", "inconclusive")
    assert some.outputs["output0"].unjudged == 32 and not some.outputs["output1"].unjudged


@pytest.mark.parametrize(
    ("layout", "shape", "original", "real"),
    [("FRACTAL_NZ", (2, 1, 16, 16), (5, 20), 100), ("NC1HWC0", (1, 2, 3, 3, 16), (1, 20, 3, 3), 180)],
)
def test_the_padding_of_a_blocked_layout_is_zero(bench, layout, shape, original, real):
    bench.plugin(IDENTITY)
    row = kernel_row(
        input_shapes=shape, input_ori_shapes=original, input_ori_formats="NCHW", input_data_ranges="(1, 2)"
    )
    x = values(bench.golden(row | {"input_formats": layout}), "x")
    assert np.count_nonzero(x) == real and x.reshape(2, -1, 16)[1, 0].astype(bool).tolist() == [True] * 4 + [False] * 12
    assert "to FRACTAL_Z is not supported" in bench.error(row | {"input_formats": "FRACTAL_Z"})


def test_manual_binaries(bench):
    x = np.arange(32, dtype=np.float32).reshape(4, 8)
    x.tofile(bench.folder / "x.bin")
    np.save(bench.folder / "y.npy", x + 1)
    golden = bench.golden(kernel_row(manual_input_binaries="('x.bin',)", manual_golden_binaries="y.npy"))
    assert np.array_equal(values(golden, "input0"), x) and np.array_equal(expected(golden), x + 1)
    assert passes(golden, (x + 1) * 1.0001) and not passes(golden, (x + 1) * 1.01)


@pytest.mark.parametrize(("op", "function"), [("atan", np.arctan), ("neg", np.negative), ("exp", np.exp)])
def test_without_a_plugin_an_elementwise_numpy_function_serves(bench, op, function):
    golden = bench.golden(kernel_row("bfloat16", op_name=op))
    assert np.allclose(expected(golden), function(values(golden, "input0")), rtol=1e-6)


@pytest.mark.parametrize(
    "member",
    [
        "golden = 'numpy.square'",
        "golden = 'torch.square'",
        "def golden(x): return x * x",
        "class golden:\n        def __init__(self, testcase_name): pass\n        def __call__(self, x): return x * x",
    ],
)
def test_the_forms_of_a_specs_golden(bench, member):
    bench.plugin(f"class OpTestSpec:\n    {member}\ndef golden(x): return -x")
    golden = bench.golden(kernel_row("bfloat16"))
    assert np.array_equal(expected(golden), next(iter(golden.inputs.values())).values() ** 2)


MATMULS = {
    "follows its inputs": "a @ b",
    "always in float32": "a.astype('f4') @ b.astype('f4')",
    "float32, cast to look wide": "(a.astype('f4') @ b.astype('f4')).astype(a.dtype)",
    "rounds its result": "(a.astype('f4') @ b.astype('f4')).astype(NARROW)",
    "refuses promotion": "{np.dtype(NARROW): a.astype('f4') @ b.astype('f4')}[a.dtype].astype(NARROW)",
}


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("style", MATMULS)
def test_auto_passes_right_kernels_and_fails_wrong_ones_however_the_golden_rounds(bench, style, dtype):
    bench.plugin(f"import ml_dtypes\nNARROW = {dtype!r}\ndef golden(a, b): return {MATMULS[style]}")
    golden = bench.golden(kernel_row(dtype, input_shapes="((48, 1024), (1024, 64))", output_shapes="((48, 64),)"))
    a, b = values(golden, "a"), values(golden, "b")
    running_sum = np.cumsum(a.astype("f4")[:, :, None] * b.astype("f4"), axis=1)[:, -1]
    assert passes(golden, a @ b) and passes(golden, running_sum)
    assert not passes(golden, a[:, :-1] @ b[:-1])
    assert not passes(golden, a @ b * (1 + 16 * max(get_dtype(dtype).roundoff, 2**-18)))


@pytest.mark.parametrize("narrow", ["x.dtype", "'f2'"])
def test_a_golden_that_rounds_on_the_way_passes_kernels_that_do_and_that_do_not(bench, narrow):
    bench.plugin(f"def golden(x, y): return (x * x).astype({narrow}) - y.astype({narrow})")
    golden = bench.golden(kernel_row("float16", input_shapes="((64, 256), (64, 256))", output_shapes="((64, 256),)"))
    x, y = values(golden, "x"), values(golden, "y")
    assert passes(golden, x * x - y) and passes(golden, rounded(x * x, get_dtype("float16")) - y)
    assert not passes(golden, x * x - y + 0.02)


@pytest.mark.parametrize(("standard", "promoted"), [("mix_tolerance", True), ("isclose", False)])
def test_promotion_follows_the_standard(bench, standard, promoted):
    bench.plugin(
        f"""
        class OpTestSpec:
            tolerance = {{"float16": {{"standard": {standard!r}}}}}
            def golden(x, output_dtypes): return [np.full(32, x.itemsize + np.dtype(output_dtypes[0]).itemsize)] * 2
        """,
        "",
    )
    row = kernel_row("float16", output_shapes="((4, 8), (4, 8))", output_dtypes="('float16', 'int8')")
    assert passes(bench.golden(row), np.full((4, 8), 8 if promoted else 4), np.full((4, 8), 4))


def test_a_golden_that_takes_only_promoted_inputs_serves_too(bench):
    bench.plugin("import torch\ndef golden(x): return torch.from_numpy(x).softmax(-1).numpy()")
    golden = bench.golden(kernel_row("bfloat16"))
    right = np.exp(values(golden, "x")) / np.exp(values(golden, "x")).sum(-1, keepdims=True)
    assert passes(golden, right) and not passes(golden, right * 1.05)
    assert golden.outputs["output0"].judge.bound.traced


@pytest.mark.parametrize("numbers", ["", "(0.001, 0)"])
def test_tied_indices_may_come_in_any_order_that_the_golden_does_not_promise(bench, numbers):
    bench.plugin("def golden(x): return np.sort(x), np.argsort(x)")
    row = kernel_row(input_shapes="((64,),)", output_shapes="((64,), (64,))", output_dtypes="('float32', 'int32')")
    golden = bench.golden(row | {"precision_tolerances": numbers})
    x = values(golden, "x")
    for order in (np.arange(64), -np.arange(64)):
        assert passes(golden, np.sort(x), np.lexsort((order, x)))
    assert not passes(golden, np.sort(x), np.argsort(-x))


def test_moved_data_must_be_exact(bench):
    bench.plugin("def golden(x): return x[::-1]")
    golden = bench.golden(kernel_row())
    assert not passes(golden, values(golden, "x")[::-1] * (1 + 2**-21))


def test_the_rows_tolerance_is_rtol_and_the_share_that_may_miss(bench):
    bench.plugin(IDENTITY)
    golden = bench.golden(kernel_row(precision_tolerances="((0.01, 0.05),)", absolute_precision="1E-3"))
    assert golden.outputs["output0"].tolerance == Tolerance("isclose", {"rtol": 0.01, "atol": 1e-3, "share": 0.05})
    x, position = values(golden, "x"), np.arange(32).reshape(4, 8)
    assert passes(golden, x * np.where(position < 1, 1.05, 1.009))
    assert not passes(golden, x * np.where(position < 2, 1.05, 1)) and not passes(golden, x + 1e9 * (position < 1))
    assert not passes(bench.golden(kernel_row(precision_tolerances="((1, 1),)")), x + 1)


@pytest.mark.parametrize("numbers", ["(0.001, 0)", "(0, 0)"])
def test_a_tolerance_tighter_than_the_dtype_still_passes_the_rounded_result(bench, numbers):
    bench.plugin("def golden(x): return x * x")
    golden = bench.golden(kernel_row("bfloat16", precision_tolerances=numbers, absolute_precision="0"))
    assert passes(golden, values(golden, "x") ** 2) and not passes(golden, values(golden, "x") ** 2 * 1.01)


@pytest.mark.parametrize(
    ("dtype", "entry", "outcome"),
    [
        ("float16", {"standard": "stat_rel_err", "threshold": 0.01}, Tolerance("mere-mare", {"threshold": 0.01})),
        ("float16", {"standard": "cross_check", "level": "L2", "rmse_ratio": 3}, Tolerance("l2", {"rmse_ratio": 3})),
        ("float16", {"required_matched_ratio": 0.9}, Tolerance("mixed-a", {"share": 0.1})),
        ("float16", {"standard": "IsClose", "atol": 1}, Tolerance("isclose", {"rtol": 0.5, "atol": 1, "share": 0})),
        ("float32", {"standard": "binary_equal"}, Tolerance("bitwise")),
        ("int8", {"standard": "quant", "ptol": 0.1}, Tolerance("quant", {"share": 0.1})),
        ("int32", {"standard": "stat_rel_err"}, Tolerance()),
        ("int32", {"standard": "quant"}, "only for integers of up to 8 bits"),
        ("float16", {"standard": "mix_tolerance", "threshold": 1}, "unknown option of mix_tolerance 'threshold'"),
        ("float16", {"standard": "cross_check", "level": "auto"}, "unknown level"),
        ("float16", {"standard": "lenient"}, "unknown standard 'lenient'"),
    ],
)
def test_a_specs_tolerance_wins_over_the_rows(bench, dtype, entry, outcome):
    bench.plugin(
        f"TABLE = { {dtype: entry} }\nclass Spec:\n    tolerance = TABLE\n{IDENTITY}\n__spec__ = {{'op': 'Spec'}}"
    )
    row = kernel_row(dtype, precision_tolerances="((0.5, 0),)")
    if isinstance(outcome, str):
        assert outcome in bench.error(row)
    else:
        assert bench.golden(row).outputs["output0"].tolerance == outcome
