import textwrap

import numpy as np
import pytest
import yaml

from pipeline.core.errors import GoldenError
from pipeline.core.tensors import Tensor
from pipeline.core.tolerance import CANN_BENCH, Tolerance
from pipeline.sources.cann_bench import is_task, load_task
from pipeline.stages.compare.case import judge_case
from pipeline.stages.compare.rules import Rules
from pipeline.stages.generate.golden import compute

CASE = {"operator": "Op", "case_id": 1, "input_shape": [[8, 50]], "dtype": ["float16"], "value_range": [1, 2]}


@pytest.fixture
def task(tmp_path):
    def write(code, inputs=("x",), outputs=("y",), proto=None, **case):
        outputs = [{"name": each} if isinstance(each, str) else each for each in outputs]
        operator = {"schema": "op(Tensor x) -> Tensor y", "inputs": [{"name": name} for name in inputs]}
        operator |= {"outputs": outputs, **(proto or {})}
        (tmp_path / "proto.yaml").write_text(yaml.safe_dump({"operator": operator}))
        (tmp_path / "cases.yaml").write_text(yaml.safe_dump({"cases": [CASE | case]}))
        (tmp_path / "golden.py").write_text("import torch\n" + textwrap.dedent(code))
        return tmp_path / "cases.yaml"

    return write


def generated(path):
    [case] = load_task(path, [path.parent])
    golden = compute(case)
    assert golden.error is None, golden.error
    return golden


def passes(golden, *results, standard="auto"):
    outputs = zip(golden.outputs.items(), results, strict=True)
    actual = {name: Tensor.from_values(result, output.dtype) for (name, output), result in outputs}
    return all(result.passed for result in judge_case(golden, actual, Rules(tolerance=Tolerance(standard))).values())


def test_lists_absent_inputs_and_short_dtypes_and_ranges(task):
    path = task(
        "def op(xs, bias, index, more, last=None): return [x * 2 for x in xs]",
        inputs=("xs", "bias", "index", "more", "last"),
        input_shape=[[[300], [2, 300]], None, [300], [300]],
        dtype=["bfloat16", None, "int32"],
        value_range=[[[1, 2], [-4, -3]], None, [5, 7]],
    )
    golden = generated(path)
    first, second = (each.values() for each in golden.inputs["xs"])
    assert 1 <= first.min() < first.max() <= 2 and -4 <= second.min() < second.max() <= -3
    assert golden.inputs["bias"] is golden.inputs["last"] is None
    assert set(golden.inputs["index"].values()) == set(golden.inputs["more"].values()) == {5, 6, 7}
    assert list(golden.outputs) == ["y/0", "y/1"] and (golden.id, golden.op) == ("op_1", "op")
    assert passes(golden, first * 2, second * 2) and not passes(golden, first * 2, second * 2.02)


def test_special_ranges(task):
    def drawn(bounds):
        golden = generated(task("def op(x): return -x", value_range=bounds))
        return golden.inputs["x"].values().reshape(-1), golden.allow_trivial

    x, trivial = drawn([0.1, "inf"])
    assert (x[:20] == -np.inf).all() and (x[-20:] == np.inf).all() and -1 <= x[20:-20].min() < 0 and trivial
    assert 150 < np.isnan(drawn([float("nan")] * 2)[0]).sum() < 250
    x, trivial = drawn(None)
    assert 0 <= x.min() < x.max() <= 1 and not trivial


def test_a_kernel_gets_the_goldens_keywords_and_defaults(task):
    code = "def op(x, y, eps, mode='fast', *, axis=-1): return x + eps + y"
    golden = generated(task(code, attrs={"eps": "1e-02", "y": 2, "x": 3, "unknown": 1}))
    assert dict(golden.params) == {"y": 2, "eps": 0.01, "mode": "fast", "axis": -1}
    assert list(golden.outputs) == ["y_out"]


def test_get_input_replaces_the_inputs_in_the_goldens_order_and_is_seeded(task):
    code = """
        def op(index, x): return x[index]
        def get_input(x, index, count, **others): return [torch.randperm(8)[:count], x.float()]
    """
    path = task(code, inputs=("x", "index"), input_shape=[[8, 50], [1]], attrs={"count": 3})
    golden = generated(path)
    assert golden.inputs["x"].dtype.name == "float32" and golden.inputs["index"].shape == (3,)
    assert golden.inputs_digest() == generated(path).inputs_digest()


def test_its_own_standard_takes_the_oracle_and_the_tasks_threshold(task):
    code = "def op(x): return x * 3\ndef op_oracle(x): return x * 3.03"
    strict = generated(task(code, dtype=["float32"]))
    x = strict.inputs["x"].values()
    assert passes(strict, x * 3) and not passes(strict, x * 3.03)
    assert passes(strict, x * 3.03, standard=CANN_BENCH)
    code = "def op(x): return x * 3"
    strict, loose = (generated(task(code, proto={"precision_thresholds": {"float16": T}})) for T in (1e-4, 0.05))
    x = strict.inputs["x"].values()
    assert passes(loose, x * 3.03, standard=CANN_BENCH) and not passes(strict, x * 3.03, standard=CANN_BENCH)
    assert not passes(loose, x * 3.03)


@pytest.mark.parametrize("standard", ["auto", CANN_BENCH])
def test_tied_indices_may_differ_and_wrong_ones_may_not(task, standard):
    gather = {"input": "x", "dim_attr": "dim", "value_output": "y"}
    outputs = ("y", {"name": "index", "compare": False, "index_gather": gather})
    code = "def op(x, dim=1): return torch.topk(x, 5, dim)"
    golden = generated(task(code, outputs=outputs, dtype=["int8"], value_range=[0, 20]))
    x = golden.inputs["x"].values()
    last_first = 49 - np.argsort(-x[:, ::-1], 1, kind="stable")[:, :5]
    best = np.take_along_axis(x, last_first, 1)
    assert passes(golden, best, last_first, standard=standard)
    assert not passes(golden, best, (last_first + 1) % 50, standard=standard)


def test_golden_py_runs_only_if_a_plugin_path_leads_to_it(task, tmp_path):
    path = task(f"open({str(tmp_path / 'ran')!r}, 'w')\ndef op(x): return x")
    (tmp_path / "other").mkdir()
    with pytest.raises(GoldenError, match="no plugin defines the golden function op: pass --plugin"):
        load_task(path, [tmp_path / "other"])
    assert load_task(path, [tmp_path.parent])[0].plugin_files == (tmp_path / "golden.py",)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ({"dtype": ["flaot16"]}, r"cases.yaml:\d+: .*did you mean 'float16'"),
        ({"input_shape": [[2], [2]]}, "2 shapes, but the operator's inputs are x"),
        ({"input_shape": [[-2]]}, "not negative"),
        ({"value_range": [1, 2, 3]}, "expected a range"),
        ({"input_shape": [[10**6, 10**6]]}, "larger than the limit"),
    ],
)
def test_a_malformed_case_is_named(task, case, cause):
    path = task("def op(x): return x", **case)
    with pytest.raises(GoldenError, match=cause):
        load_task(path, [path.parent])


def test_a_suite_of_ours_in_a_tasks_folder_is_no_task(task, tmp_path):
    (tmp_path / "suite.yaml").write_text("cases: [{id: a, op: softmax}]")
    assert is_task(task("")) and not is_task(tmp_path / "suite.yaml")
