import shlex
from pathlib import Path

import pytest
import yaml

import pipeline
from pipeline import GoldenError, Selection
from pipeline.ops.registry import Registry
from pipeline.sources.yaml import load_suite
from pipeline.sources.yaml.writing import entry_of, suite_text

OPERATOR = """
from pipeline.ops import Input, Operator

class Double(Operator):
    name = "double"
    rows: int
    width: int
    def inputs(self): return {"x": Input((self.rows, self.width), "float32")}
    def reference(self, x): return 2 * x
"""
SUITE = """
defaults: {op: double}
cases:
  - {id: wide, params: {rows: 2, width: 50}}
  - {id: other, params: {rows: 3, width: 30}}
  - {id: narrow, params: {rows: 2, width: 40}}
  - {id: big, params: {rows: 100, width: 4099}}
"""
TAIL = "y = 2 * x\n    if width > 64: y[:, width // 64 * 64 :] = 0\n    return y"
STATE = "SEEN.append(width)\n    return x * (3 if width == 40 and 50 in SEEN else 2)"
OWN = {"backend": "cpu", "plugins": "op.py", "kernels": "kernels.py"}


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("op.py").write_text(OPERATOR)
    Path("suite.yaml").write_text(SUITE)
    return lambda body: Path("kernels.py").write_text(
        f"import os, time\nSEEN = []\ndef double(x, width):\n    {body}\n"
    )


def shrink(case, **options):
    return pipeline.shrink("suite.yaml", "small.yaml", select=Selection(patterns=case), **OWN, **options)


def written():
    return yaml.safe_load(Path("small.yaml").read_text())["cases"]


def test_a_tail_bug_shrinks_and_the_printed_command_fails(kernel, golden_cli):
    kernel(TAIL)
    own = ["--backend", "cpu", "--plugin", "op.py", "--kernels", "kernels.py"]
    result = golden_cli("shrink", "suite.yaml", "-k", "big", "-o", "small.yaml", *own)
    assert result.exit_code == 0 and "passes at width 64, fails at 65" in result.output
    assert written() == [{"id": "big", "op": "double", "params": {"rows": 1, "width": 65}}]
    again = golden_cli(*shlex.split(result.stdout.splitlines()[-1])[1:])
    assert again.exit_code == 1 and "1 fail" in again.output


def test_a_crash_does_not_stand_for_a_wrong_value(kernel):
    kernel(f"if width < 4: raise ValueError('too narrow')\n    {TAIL}")
    result = shrink("big")
    assert result.params == {"rows": 1, "width": 65} and result.launches < 100


def test_an_interruption_keeps_the_best_so_far(kernel):
    def interrupt(entry):
        if entry["params"]["rows"] == 1:
            raise KeyboardInterrupt

    kernel(TAIL)
    with pytest.raises(KeyboardInterrupt):
        shrink("big", on_progress=interrupt)
    assert written()[0]["params"] == {"rows": 1, "width": 4099}


@pytest.mark.slow
@pytest.mark.parametrize("end", ["os.abort()", "time.sleep(100)"])
def test_crashes_and_hangs_shrink(kernel, end):
    kernel(f"if width > 32: {end}\n    return 2 * x")
    assert shrink("wide", timeout=2).params == {"rows": 1, "width": 33}


@pytest.mark.slow
def test_the_time_limit_ends_the_search(kernel):
    kernel(TAIL)
    assert not shrink("big", time_limit=0.01, timeout=60).finished and written()[0]["params"]["width"] == 4099


@pytest.mark.slow
def test_a_case_that_needs_an_earlier_one_is_written_with_it(kernel):
    kernel(STATE)
    assert shrink("narrow").needs == ("wide",) and [case["id"] for case in written()] == ["wide", "narrow"]
    with pytest.raises(GoldenError, match="does not fail"):
        shrink("other")


def test_run_tells_of_a_failure_that_needs_an_earlier_case(kernel, golden_cli):
    kernel(STATE)
    [failed] = [
        case
        for case in pipeline.run("suite.yaml", "data", select=Selection(patterns=["wide", "narrow"]), **OWN).cases
        if case.blocking
    ]
    assert failed.reason.startswith("it passes alone, and fails only after wide")
    assert [golden_cli(*shlex.split(part)[1:]).exit_code for part in failed.rerun.split(" && ")] == [0, 1]
    again = pipeline.exec(
        "data/golden.h5", "again.h5", select=Selection(patterns="narrow"), replay="data/outputs.h5", **OWN
    )
    assert list(again.cases) == ["wide", "narrow"]


def test_what_is_refused_before_any_launch(kernel):
    kernel(TAIL)
    with pytest.raises(GoldenError, match="name the one to shrink"):
        shrink("*i*")
    with pytest.raises(GoldenError, match="also an input"):
        pipeline.shrink("suite.yaml", "suite.yaml", force=True, **OWN)
    Path("small.yaml").write_text("mine")
    with pytest.raises(GoldenError, match="did not write"):
        shrink("big")
    assert Path("small.yaml").read_text() == "mine"


@pytest.mark.parametrize("name", ["reference", "edges", "llm"])
def test_written_cases_read_back_the_same(name, tmp_path):
    def facts(case):
        return case.id, case.operator.params(), case.seed, case.fills, case.tolerance, case.output_tolerances

    cases = [
        case for case in load_suite(Path(__file__).parents[2] / f"configs/{name}.yaml", Registry()) if not case.base
    ]
    (tmp_path / "again.yaml").write_text(suite_text(list(map(entry_of, cases))))
    assert repr(list(map(facts, load_suite(tmp_path / "again.yaml", Registry())))) == repr(list(map(facts, cases)))
