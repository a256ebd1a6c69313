import numpy as np
import pytest

import pipeline
from tests.sources.ttk.bench import e2e_row, expected, passes, values
from tests.stages.execute.conftest import npu  # noqa: F401

THREE = "((4, 8), (4, 8), (4, 8))"
HEADER = """aclnnStatus aclnnMixGetWorkspaceSize(const aclTensor* self, const aclScalar* gain, const aclTensor* other,
    int64_t shiftBy, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);"""


def plugin(bench, code, api="aclnnMix"):
    bench.plugin(code, f'__golden__ = {{"aclnn": {{"{api}": "golden"}}}}')


def test_without_a_header_the_plugins_parameters_give_the_order(bench):
    code = """
        def golden(x, alpha, bias, index, shift_by, mode=3, y_out=None, *, note, scalar_dtypes, use_torch):
            assert (bias, mode, note, scalar_dtypes, use_torch) == (None, 3, "n", ("float16",), True)
            assert (y_out == 1).all() and alpha.shape == () and alpha.element_size() == 2
            return x[index] * alpha + shift_by
    """
    plugin(bench, code)
    attributes = {"shiftBy": 2, "alpha": 0.3, "index": [3, 1], "note": "n"}
    row = e2e_row("aclnnMix", "((4, 8), None, (2,), (2, 8))", "('float32', None, 'int64', 'float32')")
    golden = bench.golden(row | {"attributes": attributes, "scalar_dtypes": "('float16',)"})
    assert (golden.call["tensors"], golden.call["scalars"]) == (["x", None, "index", "y_out"], [["alpha", "float16"]])
    assert list(golden.inputs) == ["x", "bias", "index"] and "index" not in golden.params
    right = values(golden, "x")[[3, 1]] * float(np.float16(0.3)) + 2
    assert passes(golden, right) and not passes(golden, values(golden, "x")[[3, 1]] * 0.3 + 2)


def test_where_that_is_ambiguous_a_header_among_the_plugins_settles_it(bench):
    plugin(bench, "def golden(a, b, c, d, e): return a * b + c + d")
    row = e2e_row("aclnnMix", THREE, attributes={"shiftBy": 5}, scalar_dtypes="float32", scalar_data_ranges="(3, 4)")
    assert "cannot tell which of a, b, c, d, e take tensors" in bench.error(row)
    bench.write("plugins/op_api/aclnn_mix.h", HEADER)
    golden, other = bench.golden(row), bench.golden(row, seed=1)
    gain = golden.params["gain"]
    assert 3 <= gain <= 4 and gain == bench.golden(row).params["gain"] != other.params["gain"]
    assert passes(golden, values(golden, "self") * gain + values(golden, "other") + 5)
    assert "the header has aclnnMix(aclTensor* self" in bench.error(row | {"scalar_dtypes": ""})


@pytest.mark.parametrize(
    ("api", "names", "outputs"),
    [
        ("aclnnMix", "a, b, c", {"c": None}),
        ("aclnnMix", "aRef, b, cOutOptional", {"aRef": "aRef", "cOutOptional": None}),
        ("aclnnInplaceMix", "a, b, c", {"a": "a"}),
        ("aclnnMixBackward", "gradOutput, output, gradInput", {"gradInput": None}),
    ],
)
def test_outputs_are_known_by_name(bench, api, names, outputs):
    first = names.partition(",")[0]
    plugin(bench, f"def golden({names}): return [-{first}] * {len(outputs)}", api)
    golden = bench.golden(e2e_row(api, THREE))
    assert {name: output.overwrites for name, output in golden.outputs.items()} == outputs
    assert passes(golden, *[-values(golden, first)] * len(outputs))


def test_lists_views_and_an_input_hook(bench):
    code = """
        def inputs(xs): xs[1].fill_(7)
        def golden(xs, scalars, out): return [x * s for x, s in zip(xs, scalars)]
        __input__ = {"aclnn": {"aclnnMix": "inputs"}}
    """
    plugin(bench, code)
    row = e2e_row("aclnnMix", "(((2,), (3,)), ((2,), (3,)))", tensor_view_strides="(None, ((2,), (1,)))")
    golden = bench.golden(row | {"attributes": {"scalars": [2, 3]}, "scalar_dtypes": "(('int32', 'int32'),)"})
    assert [output.overwrites for output in golden.outputs.values()] == ["out/0", "out/1"]
    assert golden.inputs["out"][0].shape == (3,) and expected(golden, "out/1").tolist() == [21] * 3


def test_a_plugin_sees_blocked_memory_as_it_is_and_torch_the_logical_matrix(bench):
    row = e2e_row("aclnnMatmul", "((16, 16), (16, 32), (16, 32))", tensor_formats="('ND', 'FRACTAL_NZ', 'ND')")
    row["tensor_storage_shapes"] = "(None, (2, 1, 16, 16), None)"
    weight = list(bench.golden(row).inputs.values())[1]
    assert (weight.shape, weight.format) == ((16, 32), "FRACTAL_NZ")
    plugin(bench, "def golden(x, weight, out): return x @ weight", "aclnnMatmul")
    weight = bench.golden(row).inputs["weight"]
    assert (weight.shape, weight.view.shape, weight.format) == ((2, 1, 16, 16), (16, 32), "")


@pytest.mark.parametrize(
    ("api", "shapes", "attributes", "formula"),
    [
        ("aclnnInplaceAdds", "((4, 8),)", {"other": 2.0, "alpha": 3.0}, lambda x: x + 6),
        ("aclnnBatchMatMul", "((2, 4, 4), (2, 4, 4), (2, 4, 4))", {"cubeMathType": 0}, np.matmul),
        (
            "aclnnLogSumExp",
            "((4, 8), (4, 1))",
            {"dim": [1], "keepDim": True},
            lambda x: np.log(np.exp(x).sum(1)[:, None]),
        ),
    ],
)
def test_without_a_plugin_the_torch_function_of_that_name_serves(bench, api, shapes, attributes, formula):
    golden = bench.golden(e2e_row(api, shapes, attributes=attributes))
    right = formula(*(values(golden, name) for name in golden.inputs))
    assert passes(golden, right) and not passes(golden, right * 1.001)
    assert "torch has no such function" in bench.error(e2e_row(api, shapes, attributes=attributes | {"extra": 1}))


@pytest.mark.parametrize(("kind", "may_round"), [(0, False), (3, True)])
def test_cube_math_type_says_whether_operands_may_be_rounded(bench, kind, may_round):
    golden = bench.golden(e2e_row("aclnnMatmul", "((8, 64), (64, 8), (8, 8))", attributes={"cubeMathType": kind}))
    a, b = (values(golden, name).astype("f2").astype("f8") for name in golden.inputs)
    assert passes(golden, a @ b) == may_round and not passes(golden, a[:, 1:] @ b[1:])


def test_rows_run_through_the_real_torch_npu(bench, npu):  # noqa: F811
    row = e2e_row("aclnnAdd", THREE, attributes={"alpha": 1.5}, scalar_dtypes="float32")
    strided = row | {"testcase_name": "strided", "tensor_view_strides": "((1, 4), None, (16, 2))"}
    wrong = row | {"testcase_name": "another formula", "golden_api": "torch.sub"}
    golden, outputs = bench.folder / "golden.h5", bench.folder / "outputs.h5"
    assert pipeline.gen(bench.csv(row, strided, wrong), golden).failed == {}
    pipeline.exec(golden, outputs, backend="ascend")
    cases = pipeline.compare(golden, outputs).cases
    assert [case.status for case in cases] == ["pass", "pass", "fail"], [case.reason for case in cases]
    assert any("aclnnAdd" in launch for launch in npu())
