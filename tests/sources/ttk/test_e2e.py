import sys
from types import ModuleType

import numpy as np
import pytest
import torch

import pipeline
from pipeline.core.errors import GoldenError
from pipeline.core.params import Params
from pipeline.ops.apis.invocation import kernel_for
from pipeline.ops.apis.names import resolve
from tests.sources.ttk.bench import e2e_row, expected, passes, values

F = "torch.nn.functional"
TWO = "((4, 8), (4, 8))"
STRIDED = {
    "tensor_storage_shapes": "((80,), None)",
    "tensor_view_strides": "((1, 8),)",
    "tensor_view_offsets": "(3, 0)",
}
CONVOLUTION = {
    "stride": [1, 1],
    "padding": [0, 0],
    "dilation": [1, 1],
    "transposed": False,
    "output_padding": [0, 0],
    "groups": 1,
}
ROWS = [
    e2e_row("torch.add", TWO, "float16", attributes={"alpha": 2}),
    e2e_row("torch.add", "((4, 8),)", "bfloat16", attributes={"other": 1.5}),
    e2e_row("torch.mul", TWO, "complex64"),
    e2e_row("torch.sub", TWO, **STRIDED | {"tensor_view_strides": "((1, 8), None)"}),
    e2e_row("torch.Tensor.add_", TWO, **STRIDED | {"tensor_view_strides": "((1, 8), None)"}),
    e2e_row("torch.Tensor.relu_", "((4, 8),)", "float16"),
    e2e_row("torch.matmul", "((33, 300), (300, 17), (33, 17))", "bfloat16", output_tensor_indexes="(2,)"),
    e2e_row("torch.sum", "((4, 800),)", "float16", attributes="{'dim': 1, 'keepdim': True, 'dtype': torch.float32}"),
    e2e_row("torch.max", "((4, 8),)", attributes={"dim": 1}),
    e2e_row("torch.sort", "((9,), (9,), (9,))", "('float32', 'float32', 'int64')", output_tensor_indexes="(1, 2)"),
    e2e_row(
        "torch.gather",
        "((4, 8), (4, 2))",
        "('float32', 'int64')",
        attributes={"dim": 1},
        input_data_ranges="(None, (0, 7))",
    ),
    e2e_row("torch.index_select", "((4, 8), (2,))", "('float16', 'int64')", attributes={"dim": 0, "index": [3, 1]}),
    e2e_row("torch.cat", "(((2, 3), (4, 3)),)", "int32", attributes={"dim": 0}),
    e2e_row("torch._foreach_add_", "(((2, 3), (4,)), ((2, 3), (4,)))"),
    e2e_row("torch.split", "((6, 2),)", attributes={"split_size_or_sections": 3}),
    e2e_row("torch.where", "((8,), (8,), (8,))", "('bool', 'float32', 'float32')", input_data_ranges="((0, 1), None)"),
    e2e_row("torch.Tensor.to", "((8,),)", attributes={"dtype": "bf16"}),
    e2e_row("torch.fft.fft", "((4, 64),)", "complex64"),
    e2e_row("torch.linalg.vector_norm", "((4, 64),)"),
    e2e_row(f"{F}.layer_norm", "((4, 64), (64,), None)", attributes={"normalized_shape": [64]}),
    e2e_row(f"{F}.softmax", "((4, 64),)", "float16", attributes={"dim": -1}),
    e2e_row(f"{F}.gelu", "((4, 64),)", attributes={"approximate": "tanh"}),
    e2e_row(f"{F}.relu", "((4, 8),)", attributes={"inplace": True}),
    e2e_row(f"{F}.max_pool2d", "((1, 2, 6, 6),)", attributes={"kernel_size": 2}),
    e2e_row(f"{F}.avg_pool2d", "((1, 2, 6, 6),)", attributes={"kernel_size": 2, "padding": 1}),
    e2e_row(f"{F}.conv2d", "((1, 2, 6, 6), (3, 2, 3, 3))", attributes={"padding": 1}),
    e2e_row(f"{F}.conv2d", "((1, 2, 6, 6), (3, 2, 3, 3))", attributes={"padding": "same"}),
    e2e_row("torch.ops.aten.add.Tensor", TWO),
    e2e_row(
        "torch.ops.aten.convolution",
        "((1, 2, 6, 6), (3, 2, 3, 3), (3,), (1, 3, 4, 4))",
        attributes=CONVOLUTION,
        tensor_formats="NCHW",
        output_tensor_indexes="(3,)",
        golden_api=f"{F}.conv2d",
    ),
    e2e_row("torch.sub", TWO, testcase_name="another api", golden_api="torch.add"),
]


def test_rows_run_their_api_at_exec(bench):
    golden, outputs = bench.folder / "golden.h5", bench.folder / "outputs.h5"
    assert pipeline.gen(bench.csv(*ROWS), golden).failed == {}
    pipeline.exec(golden, outputs, backend="cpu")
    cases = pipeline.compare(golden, outputs, allow_backends="cpu").cases
    assert {case.id: case.reason for case in cases if case.status != "pass"}.keys() == {"another api"}, [
        (case.id, case.reason) for case in cases if case.reason
    ]
    assert len(cases) == len(ROWS) and cases[-1].status == "fail"


def test_attributes_and_views_reach_the_golden(bench):
    golden = bench.golden(ROWS[0])
    assert np.allclose(expected(golden), values(golden, "self") + 2 * values(golden, "other"), rtol=1e-6)
    golden = bench.golden(ROWS[3])
    seen = golden.inputs["self"].storage()[3:67].reshape(8, 8)[:, :4].T
    assert passes(golden, seen - values(golden, "other"))


@pytest.mark.parametrize(
    "name",
    [
        *("torch.load", "torch.save", "torch.from_file", "torch.ops.load_library", "torch.hub.load", "torch.jit.load"),
        *("torch.ops.aten.from_file", "torch.ops.aten.from_file.out", "torch.ops.aten.save", "torch.ops.prim.Print"),
        *("torch.os.getcwd", "os.getcwd", "torch.compile", "torch.manual_seed", "torch.set_num_threads", "torch.cuda"),
        *("torch.Tensor.apply_", "torch.Tensor.__reduce_ex__", "torch.Tensor.share_memory_", "torch.Tensor.set_"),
        *(
            "torch.add.__class__",
            f"{F}.torch",
            f"{F}.handle_torch_function",
            "torch_npu.npu.set_device",
            "tf.add",
            "add",
        ),
    ],
)
def test_a_name_reaches_nothing_but_tensor_operators(bench, name):
    for row in (e2e_row(name, "((2,),)"), e2e_row("torch.abs", "((2,),)", golden_api=name)):
        assert "is not a tensor operator" in bench.cases(row)[0].error
    with pytest.raises(GoldenError, match="is not a tensor operator"):
        kernel_for("torch.abs", Params(), Params({"api": name}))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (e2e_row("torch.add", TWO, attributes={"alhpa": 2}), "did you mean 'alpha'"),
        (e2e_row("torch.add", "((4, 8),)", attributes={"other": 1}, tensor_formats="NC1HWC0"), "NC1HWC0"),
        (e2e_row("torch.abs", TWO), "does not take 2 tensor(s)"),
        (e2e_row("torch.abs", "((2,),)", golden_api="disable"), "nothing to judge"),
        (e2e_row("torch_npu.npu_swiglu", "((2,),)"), "no CPU version"),
    ],
)
def test_what_cannot_be_called_is_named(bench, row, cause):
    assert cause in bench.error(row)


def test_a_plugin_gets_unpromoted_tensors_and_the_apis_defaults(bench):
    code = """
        import torch
        def inputs(a, b, *, input_ranges): b.fill_(input_ranges[1][1])
        def golden(a, b, *, alpha=None, backend, use_numpy, extra):
            assert a.dtype == torch.float16 and (alpha, use_numpy, extra) == (1, False, 5)
            return a.float() + b.float()
        __input__ = {"e2e": {"torch.add": "inputs"}}
    """
    bench.plugin(code, '__golden__ = {"e2e": {"torch.add": "golden"}}')
    golden = bench.golden(
        e2e_row("torch.add", TWO, "float16", input_data_ranges="(None, (0, 7))", attributes={"extra": 5})
    )
    assert golden.outputs["output0"].dtype.name == "float16" and passes(golden, values(golden, "self") + 7)


def test_without_the_api_a_plugin_keeps_its_defaults_and_gets_arrays_where_torch_lacks_the_dtype(bench):
    code = "def golden(x, shift=3, scale=1, *, use_numpy): return (x.astype('f4') + shift) * scale * use_numpy"
    bench.plugin(code, '__golden__ = {"e2e": {"torch_npu.npu_widen": "golden"}}')
    golden = bench.golden(
        e2e_row("torch_npu.npu_widen", "((8,),)", "int4", output_dtypes="float16", attributes={"scale": 2})
    )
    assert golden.outputs["output0"].dtype.name == "float16" and passes(golden, (values(golden, "x") + 3) * 2)


@pytest.fixture
def torch_npu(monkeypatch):
    def install(**functions):
        module = ModuleType("torch_npu")
        vars(module).update(functions)
        monkeypatch.setitem(sys.modules, "torch_npu", module)
        resolve.cache_clear()

    yield install
    resolve.cache_clear()


def test_a_vendor_api_is_generated_without_its_library_and_run_with_it(bench, torch_npu):
    name = "torch_npu.npu_grouped_matmul_add_"
    code = """
        def golden(y, x, w, ends, *, transpose_x=None, group_list_type=None, **kwargs):
            assert transpose_x is True and group_list_type == 0 and ends.tolist() == [16]
            return y + x.float().T @ w.float()
    """
    bench.plugin(code, f'__golden__ = {{"e2e": {{"{name}": "golden"}}}}')
    dtypes = "('float32', 'float16', 'float16', 'int64')"
    golden = bench.golden(e2e_row(name, "((4, 8), (16, 4), (16, 8), (1,))", dtypes, attributes={"group_list": [16]}))
    assert list(golden.inputs) == ["self", "x", "weight", "group_list"] and golden.outputs["self"].overwrites == "self"
    with pytest.raises(GoldenError, match="cannot be imported"):
        kernel_for(golden.op, golden.params, golden.call)

    torch_npu(npu_grouped_matmul_add_=lambda y, x, w, ends: y.add_(x.float().T @ w.float()), set_option=print)
    inputs = {name: torch.from_numpy(tensor.bits().copy()) for name, tensor in golden.inputs.items()}
    [result] = kernel_for(golden.op, golden.params, golden.call)(inputs)
    assert passes(golden, result.numpy())
    with pytest.raises(GoldenError, match="is not a tensor operator"):
        resolve("torch_npu.set_option")
