import shutil
import sys

import h5py
import pytest
from click.testing import CliRunner

import pipeline
from pipeline import GoldenError
from pipeline.cli import main
from pipeline.ops.registry import Registry
from pipeline.sources.yaml import load_suite
from pipeline.stages.generate.recipe import suite_digest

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


READER = """
import json, os, pathlib
from pipeline.ops import Input, Operator
from shared_maths import double

def launch(x):
    return x + x

class Reader(Operator):
    name = "reader"

    def inputs(self):
        return {"x": Input((4,), "float32")}

    def reference(self, x):
        table = json.loads(pathlib.Path(__file__).with_name("table.json").read_text())
        return double(x) * table * float(os.environ.get("GOLDEN_TEST_GAIN", 1))

    def kernel(self, x):
        return launch(x)
"""


def test_a_golden_follows_all_that_its_reference_read_and_no_kernel(project, monkeypatch):
    plugin, table, module = (project.folder / name for name in ("op/reader.py", "op/table.json", "lib/shared_maths.py"))
    for path, text in ((plugin, READER), (table, "1"), (module, "def double(x): return 2 * x")):
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    monkeypatch.syspath_prepend(module.parent)
    project.write({"a": {"op": "reader", "params": {}}})

    def gain_and_reuse():
        reused = project.gen(plugins=plugin).reused
        case = pipeline.load(project.golden, case="a")
        return round(float(case.expected["out"][0] / case.inputs["x"][0])), bool(reused)

    try:
        assert gain_and_reuse() == (2, False)
        plugin.write_text(
            READER.replace("x + x", "3 * x  # wrong").replace("return launch", "x = x\n        return launch")
        )
        assert gain_and_reuse() == (2, True)
        table.write_text("2")
        assert gain_and_reuse() == (4, False)
        module.write_text("def double(x): return 3 * x")
        assert gain_and_reuse() == (6, False)
        monkeypatch.setenv("GOLDEN_TEST_GAIN", "2")
        assert gain_and_reuse() == (12, False)
    finally:
        sys.modules.pop("shared_maths", None)


def test_a_kernel_that_the_reference_calls_counts(project, plugin):
    for factor in (2, 3):
        code = PLUGIN.replace("x * FACTOR", "getattr(self, 'ker' + 'nel')(x)")
        plugin.write_text(f"{code}\n    def kernel(self, x): return x * {factor}")
        result = project.gen({"a": scale()}, plugins=plugin)
        assert (result.reused, result.failed) == ((), {})


def test_a_reference_that_starts_a_process_is_never_reused(project, plugin):
    plugin.write_text(PLUGIN.replace("x * FACTOR", "x * (2 + os.system('true'))"))
    assert not project.gen({"a": scale()}, plugins=plugin).failed
    assert project.gen(plugins=plugin).reused == ()


@pytest.mark.parametrize("change", ["folder", "fill", "tolerance", "sibling"])
def test_shards_agree_only_on_the_same_suite_and_code(project, plugin, change):
    def digest(folder, **keys):
        project.write({"a": scale(**keys), "fft": {}})
        shutil.copy(project.suite, folder / "copy.json")
        cases = load_suite(folder / "copy.json", Registry([folder / plugin.name]))
        return suite_digest(cases, seeds=True)

    (other := project.folder / "other").mkdir()
    for file in project.folder.glob("*.py"):
        shutil.copy(file, other)
    if change == "sibling":
        (other / "scale_factor.py").write_text("FACTOR = 3")
    keys = {"fill": {"inputs": {"x": {"dist": "normal", "std": 2}}}, "tolerance": {"tolerance": {"rtol": 1, "atol": 0}}}
    assert (digest(project.folder) == digest(other, **keys.get(change, {}))) == (change == "folder")


def test_a_link_in_a_circle_is_no_plugin(project, plugin):
    (project.folder / "loop.py").symlink_to("loop.py")
    (project.folder / "again").symlink_to(".")
    assert not project.gen({"a": scale()}, plugins=project.folder, dry_run=True).failed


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
