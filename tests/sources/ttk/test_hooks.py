import numpy as np
import pytest

from pipeline.core.hooks import HookError
from pipeline.core.tensors import Tensor
from pipeline.sources.ttk.hooks import compare_hook
from pipeline.stages.compare.case import judge_case
from tests.sources.ttk.bench import kernel_row, values


def spec(bench, members, golden="x * 3"):
    bench.plugin(f"class OpTestSpec:\n    def golden(x): return {golden}\n    {members}", "")


def actual(array, name="output0"):
    return {name: Tensor.from_values(array, "float32")}


@pytest.mark.parametrize("body", ["return np.sort(ours, None), np.sort(theirs, None)", "ours.sort(); theirs.sort()"])
def test_pre_compare_rearranges_both_sides_and_the_standard_then_judges(bench, body):
    spec(bench, f"def pre_compare(ours, theirs): {body}")
    golden = bench.golden(kernel_row())
    reversed_rows = values(golden, "x")[:, ::-1] * 3
    with compare_hook([bench.plugins]) as hook:
        right, wrong = hook(golden, actual(reversed_rows)), hook(golden, actual(reversed_rows * 1.001))
    assert judge_case(right.case, right.actual)["output0"].passed
    assert not judge_case(wrong.case, wrong.actual)["output0"].passed


def test_compare_gets_lists_and_its_context_and_one_verdict_covers_all_outputs(bench):
    members = """def compare(ours, theirs, *, compare_context):
        assert compare_context.input_tensors[0].shape == (4, 8) and compare_context.attributes == {"n": 1}
        limit = float(compare_context.csv_fields["our_limit"])
        return {"pass": abs(ours[1] - theirs[1]).max() < limit, "precision": 0, "error_info": "too far"}"""
    spec(bench, members, "[x, x]")
    row = kernel_row(output_shapes="(((4, 8), (4, 8)),)", attributes="{'n': 1}")
    loose, tight = (bench.golden(row | {"our_limit": limit}) for limit in (2, 0.5))
    outputs = actual(values(loose, "x"), "output0/0") | actual(values(loose, "x") + 1, "output0/1")
    assert loose.inputs_digest() == tight.inputs_digest()
    with compare_hook([bench.plugins]) as hook:
        assert all(passed for passed, _ in hook(loose, outputs).verdicts.values())
        assert hook(tight, outputs).verdicts == dict.fromkeys(outputs, (False, "too far"))


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ("def compare(ours, theirs): raise KeyError('k')", "KeyError"),
        ("def compare(ours, theirs): return []", "must return a dict"),
        ("def compare(ours, theirs): return {'pass': 'FAIL', 'precision': 0}", "must be True or False"),
        ("def pre_compare(ours, theirs): return [ours]", "as many goldens"),
    ],
)
def test_a_broken_hook_is_an_error_not_a_verdict(bench, members, cause):
    spec(bench, members)
    with compare_hook([bench.plugins]) as hook, pytest.raises(HookError, match=cause):
        hook(bench.golden(kernel_row()), actual(np.zeros((4, 8))))


def test_hooks_need_their_plugin_at_compare(bench, golden_cli):
    spec(bench, "def compare(ours, theirs): return {'pass': np.allclose(ours[0], theirs[0]), 'precision': 100}")
    kernels = bench.write("kernels.py", "def op(x):\n    y = x * 3\n    y[1:] = 7\n    return y")
    run = golden_cli(
        "run",
        bench.csv(kernel_row()),
        "-o",
        bench.folder,
        "--plugin",
        bench.plugins,
        "--backend",
        "cpu",
        "--kernels",
        kernels,
    )
    assert run.exit_code == 0, run.output
    files = ("compare", bench.folder / "golden.h5", bench.folder / "outputs.h5", "--allow-backend", "cpu")
    for plugin in ((), ("--plugin", kernels)):
        result = golden_cli(*files, *plugin)
        assert result.exit_code == 1 and "--plugin" in result.output
