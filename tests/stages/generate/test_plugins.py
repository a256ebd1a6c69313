import h5py
import pytest
from click.testing import CliRunner

import pipeline
from pipeline import GoldenError
from pipeline.cli import main

PLUGIN = """
import os, signal, time
from pipeline.ops.inputs import Input
from pipeline.ops.operator import Operator

class Scale(Operator):
    name = "scale"
    fault: str = ""

    def inputs(self):
        return {"x": Input((4, 4), "float32"), "more": [Input((2,), "float16"), None, Input((2,), "float16")]}

    def reference(self, x, more):
        if self.fault == "raise":
            raise ValueError("no such luck")
        if self.fault == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        if self.fault == "hang":
            time.sleep(600)
        from scale_factor import FACTOR
        return x * FACTOR

    def golden(self, inputs, accumulator):
        if self.fault == "write":
            inputs["x"].values()[0] = 0
        return super().golden(inputs, accumulator)
"""


def scale(fault="", **keys):
    return {"op": "scale", "params": {"fault": fault}, **keys}


@pytest.fixture
def plugin(project):
    (project.folder / "scale_factor.py").write_text("FACTOR = 2")
    path = project.folder / "scale.py"
    path.write_text(PLUGIN)
    return path


def test_a_bad_golden_costs_only_its_own_case(project, plugin):
    faults = {fault: scale(fault) for fault in ("raise", "crash", "hang", "write")}
    project.write({"before": scale(), **faults, "misnamed": scale(tolerance={"ot": {}}), "after": scale(), "fft": {}})
    options = ["-o", str(project.golden), "--plugin", str(plugin), "--timeout", "3"]
    result = CliRunner().invoke(main, ["gen", str(project.suite), *options])
    assert result.exit_code == 1
    assert "(3 computed, 5 failed)" in result.output
    assert {name: case.error for name, case in project.read().items() if not case.outputs} == {
        "raise": "ValueError: no such luck (scale.py:15)",
        "crash": "crashed with SIGSEGV (Segmentation fault)",
        "hang": "timed out after 3 s",
        "write": "the golden changed its input 'x'; it must work on a copy",
        "misnamed": "tolerance: unknown output 'ot'; did you mean 'out'?",
    }


def test_a_plugin_is_reused_until_it_or_a_sibling_changes_and_an_error_never(project, plugin):
    project.gen({"a": scale(), "bad": scale("raise"), "fft": {}}, plugins=plugin)
    assert project.gen(plugins=plugin).reused == ("a", "fft")
    (project.folder / "scale_factor.py").write_text("FACTOR = 0.5")
    assert project.gen(plugins=plugin).reused == ("fft",)
    plugin.write_text(PLUGIN.replace("x * FACTOR", "FACTOR * x"))
    assert project.gen(plugins=plugin).reused == ("fft",)


def test_a_fill_names_a_list_or_one_member(project, plugin):
    inputs = {"more": {"dist": "constant", "value": 1}, "more/2": {"dist": "constant", "value": 2}}
    project.gen({"a": scale(inputs=inputs)}, plugins=plugin, memory=1e-9)
    with h5py.File(project.golden) as file:
        assert {name: data[0] for name, data in file["cases/a/inputs/more"].items()} == {"0": 1, "2": 2}


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        ("def cost(self): return 1 / 0", "ZeroDivisionError"),
        ("def __post_init__(self): object.__setattr__(self, 'f', lambda: 0)", "lambda"),
    ],
)
def test_an_operator_that_cannot_be_scheduled_is_refused_up_front(project, plugin, method, cause):
    plugin.write_text(f"{PLUGIN}\n    {method}")
    with pytest.raises(GoldenError, match=f"suite.json:1: case 'a': op: .*{cause}"):
        project.gen({"a": scale()}, plugins=plugin)


def test_ttk_files_mix_with_suites_and_are_reused(project):
    plugin, table = project.folder / "absolute.py", project.folder / "cases.CSV"
    plugin.write_text("__golden__ = {'kernel': {'abs': 'golden'}}\ndef golden(x, **rest): return abs(x)")
    columns = "testcase_name,op_name,input_shapes,input_dtypes,output_shapes,output_dtypes"
    table.write_text(columns + "\nrow,abs" + ',"((4,8),)","(\'float16\',)"' * 2)
    project.write({"fft": {}})
    for reused in ((), ("fft", "row")):
        result = pipeline.gen([project.suite, table], project.golden, plugins=plugin)
        assert (result.failed, result.reused) == ({}, reused)
