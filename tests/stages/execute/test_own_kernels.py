"""The calling convention of --kernels. Most run in this process, which has torch loaded already."""

import numpy as np
import pytest
from msgspec import structs

from pipeline import GoldenError
from pipeline.core.dtypes import DTYPES
from pipeline.core.params import Params
from pipeline.core.tensors import InMemory, Tensor, View
from tests.stages.execute.goldens import case, doubling, output, tensor


def test_a_kernel_returns_its_output_or_fills_a_buffer(bench):
    names = ["returns", "fills", "status_code", "takes_all", "defaults", "strided", "needs_grad", "trailing_empty"]
    bench.cases(*(doubling(name, params={"factor": 2, "not an identifier": 1}) for name in names))
    bench.code("""
        def returns(factor, x): return factor * x
        def fills(x, y): torch.mul(x, 2, out=y)
        def status_code(x, y): y.copy_(2 * x); return 0
        def takes_all(**given):
            assert set(given) == {"x", "factor", "not an identifier"}
            return (2 * given["x"],)
        def defaults(x, scale=2): return scale * x
        def strided(x): return torch.stack([x, 2 * x], dim=1)[:, 1]
        def needs_grad(x): return x * torch.tensor(2.0, requires_grad=True)
        def trailing_empty(x): return 2 * x, torch.empty(0)
    """)
    bench.exec(in_process=True)
    assert bench.statuses() == dict.fromkeys(names, "pass")
    assert bench.verdicts()["fills"].kernel == "kernels.py:fills"


def test_an_unwritten_output_does_not_pass_for_a_golden_of_nan(bench):
    x, y = (tensor(np.append(factor * np.arange(7), np.nan)) for factor in (1, 2))
    bench.cases(*(case(name, {"x": x}, {"y": output(y)}) for name in ("computes", "idles")))
    bench.code("""
        def computes(x, y): torch.mul(x, 2, out=y)
        def idles(x, y): torch.mul(x[:-1], 2, out=y[:-1])
    """)
    bench.exec(in_process=True)
    assert bench.statuses() == {"computes": "pass", "idles": "fail"}


@pytest.mark.parametrize("in_place", [False, True])
def test_a_buffer_that_was_written_is_judged_whatever_is_returned(bench, in_place):
    expected = {"wrong_buffer": "fail", "wrong_return": "fail", "half_written": "fail", "status": "error"}
    expected |= dict.fromkeys(("functional", "both_right", "says_true"), "pass")
    y = output(tensor(2 * np.arange(1, 9)), overwrites="x" if in_place else None)
    bench.cases(*(case(name, {"x": tensor(np.arange(1, 9))}, {"y": y}) for name in expected))
    bench.code("""
        def wrong_buffer(x, y): result = 2 * x; y.zero_(); return result
        def wrong_return(x, y): y.copy_(2 * x); return y + 1
        def half_written(x, y): result = 2 * x; y[:4] = result[:4]; return result
        def status(x, y): y.copy_(2 * x); return 507015
        def functional(x, y): return 2 * x
        def both_right(x, y): y.copy_(2 * x); return y.clone()
        def says_true(x, y): y.copy_(2 * x); return True
    """)
    runs = bench.exec(in_process=True).cases
    assert bench.statuses() == expected
    assert "status 507015" in runs["status"].reason


def test_a_wrong_shape_or_dtype_is_stored_as_it_is(bench):
    bench.cases(doubling("shape"), doubling("dtype"))
    bench.code("""
        def shape(x): return (2 * x).reshape(2, 5)
        def dtype(x): return (2 * x).bfloat16()
    """)
    bench.exec(in_process=True)
    with bench.read() as outputs:
        assert outputs.cases["shape"].results[0]["y"].shape == (2, 5)
        assert outputs.cases["dtype"].results[0]["y"].dtype.name == "bfloat16"
    assert set(bench.statuses().values()) == {"fail"}


def test_misuse_is_an_error_that_says_what_to_do(bench):
    reasons = {"nothing": "returned 0 tensor", "two": "returned 2 tensor", "array": "ndarray", "typo": "mean 'factor'"}
    bench.cases(*(doubling(name, params={"factor": 2}) for name in reasons))
    bench.code("""
        def nothing(x): pass
        def two(x): return 2 * x, 2 * x
        def array(x): return 2 * x.numpy()
        def typo(x, factr): return 2 * x
    """)
    for name, run in bench.exec(in_process=True).cases.items():
        assert run.status == "error"
        assert reasons[name] in run.reason


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def dubble(x): return 2 * x", "no function for operator double.*did you mean 'dubble'"),
        ("def double(x) oops", "SyntaxError"),
        ("import no_such_library", "No module named 'no_such_library'"),
    ],
)
def test_a_file_without_the_kernel_is_refused(bench, source, message):
    bench.cases(doubling("double"))
    bench.code(source)
    with pytest.raises(GoldenError, match=message):
        bench.exec(in_process=True)


def test_an_operator_without_any_kernel_is_refused(bench):
    bench.cases(doubling("double"))
    with pytest.raises(GoldenError, match="'double' is not built in"):
        bench.exec(in_process=True)
    bench.cases(doubling("fft_c2c", owner="none", call=Params({"formats": ["ND"]})))
    with pytest.raises(GoldenError, match="pass --kernels"):
        bench.exec(in_process=True)


def test_lists_absent_inputs_and_outputs_in_place(bench):
    inputs = {"xs": [tensor([1, 2]), None, tensor([3])], "bias": None, "total": tensor([10])}
    outputs = {
        "y/0": output(tensor([2, 4])),
        "y/1": output(tensor([6])),
        "sum": output(tensor([16]), overwrites="total"),
    }
    bench.cases(*(case(name, inputs, outputs) for name in ("returns", "fills")))
    bench.code("""
        def returns(xs, bias, total):
            assert bias is None and xs[1] is None
            total += 6
            return [2 * xs[0], 2 * xs[2]]
        def fills(xs, y, sum):
            y[0][:], y[1][:] = 2 * xs[0], 2 * xs[2]
            sum += 6
    """)
    bench.exec(repeat=2)
    assert bench.statuses() == {"returns": "pass", "fills": "pass"}


def test_views_are_rebuilt_and_the_storage_around_them_is_guarded(bench):
    x = structs.replace(tensor(np.arange(12)), view=View((2, 2), (1, 4), 3))
    outputs = {"x": output(tensor([[6, 14], [8, 16]]), overwrites="x")}
    bench.cases(case("inside", {"x": x}, outputs), case("outside", {"x": x}, outputs))
    bench.code("""
        def inside(x):
            assert (x.stride(), x.storage_offset()) == ((1, 4), 3)
            x *= 2
        def outside(x): x.as_strided((12,), (1,), 0).mul_(2)
    """)
    runs = bench.exec(in_process=True).cases
    assert runs["outside"].violations == ("write out of bounds: 7 element(s) changed outside the view x",)
    assert bench.statuses() == {"inside": "pass", "outside": "fail"}


def test_every_dtype_and_shape_crosses_bit_for_bit(bench):
    random, cases = np.random.default_rng(0), []
    for name, dtype in DTYPES.items():
        for shape in [(), (0, 3), (5, 7)]:
            size = int(np.prod(shape)) * dtype.itemsize
            data = random.integers(0, 2 if name == "bool" else min(256, 2**dtype.bits), size, np.uint8)
            x = Tensor(dtype, shape, InMemory(data))
            cases += [case(f"{op}.{name}{shape}", {"x": x}, {"y": output(x)}, op) for op in ("same", "unwritten")]
    bench.cases(*cases)
    bench.code("def same(x): return x\ndef unwritten(y): pass")
    bench.exec(in_process=True)
    with bench.read() as outputs:
        for golden in cases:
            x, [result] = golden.inputs["x"], outputs.cases[golden.id].results
            y = result["y"]
            assert (y.dtype, y.shape) == (x.dtype, x.shape)
            if golden.op == "same":
                assert y.data.digest == x.data.digest
            elif not x.dtype.inexact:
                assert (y.data.whole() == 0xA5).all()
            elif x.dtype.bits >= 8:
                assert np.isnan(y.values()).all(), golden.id


def test_a_plugin_operator_runs_its_own_kernel(bench):
    plugin = bench.folder / "scale.py"
    plugin.write_text(
        "from dataclasses import dataclass\n"
        "from pipeline.ops.inputs import Input\n"
        "from pipeline.ops.operator import Operator\n"
        "@dataclass(frozen=True, kw_only=True)\n"
        "class Scale(Operator):\n"
        "    name = 'scale'\n"
        "    factor: int\n"
        "    def inputs(self): return {'x': Input((10,), 'float32')}\n"
        "    def golden(self, inputs, accumulator): raise AssertionError('exec must not compute goldens')\n"
        "    def kernel(self, x): return self.factor * x\n"
    )
    bench.cases(doubling("right", "scale", params={"factor": 2}), doubling("wrong", "scale", params={"factor": 3}))
    assert bench.exec(plugins=plugin).provenance.plugins == (str(plugin),)
    assert bench.statuses() == {"right": "pass", "wrong": "fail"}


def test_a_file_may_change_torchs_defaults_and_build_new_code_in_each_process(bench):
    bench.cases(doubling("crashes"), doubling("double"))
    bench.code("""
        import importlib
        torch.set_default_device("meta")
        (HERE / f"built{os.getpid()}.py").write_text(f"STAMP = {os.getpid()}")
        importlib.import_module(f"built{os.getpid()}")
        def crashes(x): os.abort()
        def double(x, y): y.copy_(2 * x)
    """)
    assert not bench.exec().problems
    assert bench.statuses() == {"crashes": "error", "double": "pass"}


def test_a_file_edited_during_the_run_is_not_mixed_in(bench):
    bench.cases(doubling("edits"), doubling("double"))
    bench.code("""
        def edits(x):
            with open(__file__, "a") as file: file.write("# edited")
            os.abort()
        def double(x): return 2 * x
    """)
    assert "changed during the run" in bench.exec().cases["double"].reason
