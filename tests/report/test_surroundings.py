"""Odd paths, streams and endings, through real processes."""

import json
import os
import subprocess
import sys

import h5py
import pytest

import pipeline
from pipeline.core.errors import GoldenError
from pipeline.report import check_paths

RUN = [sys.executable, "-m", "pipeline", "run", "suite.yaml", "--backend", "cpu"]


@pytest.fixture(autouse=True)
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "suite.yaml").write_text("cases: [{id: 中文, op: fft_c2c, params: {shape: [1, 4]}}]", "utf-8")


def test_neither_a_path_in_another_encoding_nor_the_terminal_changes_the_verdict(tmp_path):
    folder = os.fsdecode("数据".encode("gbk"))
    reports = [word for name in ("json", "junit", "markdown", "csv", "html") for word in (f"--{name}", name)]
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*RUN, "-o", folder, *reports], stdout=writing, stderr=writing)
    os.close(writing)
    report = json.loads((tmp_path / "json").read_bytes())
    assert (done.returncode, report["summary"]) == (0, {"pass": 1})
    assert report["files"][0]["provenance"]["sources"] == [ascii(f"{folder}/golden.h5")[1:-1]]

    show = [*RUN[:3], "show", f"{folder}/outputs.h5"]
    assert b"\\u4e2d\\u6587" in subprocess.check_output(show, env=os.environ | {"PYTHONIOENCODING": "latin-1"})


def test_a_killed_run_leaves_no_earlier_report_but_the_one_it_reads(tmp_path):
    (tmp_path / "kernels.py").write_text("import os\nos.kill(os.getppid(), 9)")
    for name in ("junit.xml", "report.json"):
        (tmp_path / name).write_text('{"verdict": "pass", "cases": []}')
    reports = ["--junit", "junit.xml", "--json", "report.json", "--previous", "report.json"]
    assert subprocess.run([*RUN, "-o", "data", "--kernels", "kernels.py", *reports]).returncode == -9
    assert not (tmp_path / "junit.xml").exists()
    assert (tmp_path / "report.json").exists()


def test_a_file_that_a_notebook_has_open_still_loads():
    pipeline.gen("suite.yaml", "golden.h5")
    with h5py.File("golden.h5") as file:
        assert (pipeline.load("golden.h5", case="中文").inputs["x"] == file["cases/中文/inputs/x"][()]).all()


def test_paths_that_cannot_be_written_are_refused_before_any_work(tmp_path):
    with pytest.raises(GoldenError, match=r"suite\.yaml is not a writable folder"):
        check_paths(["suite.yaml/reports/junit.xml"])
    with pytest.raises(GoldenError, match="is not a file"):
        pipeline.gen("suite.yaml", "/")


def test_run_starts_each_of_its_two_workers_ahead_and_no_other(tmp_path):
    (tmp_path / "op.py").write_text(
        "import torch\nfrom pipeline.ops import Input, Operator\nclass Twice(Operator):\n    name = 'twice'\n"
        "    def inputs(self): return {'x': Input((8,), 'float32')}\n"
        "    def reference(self, x): return 2 * x\n    def kernel(self, x): return 2 * x\n"
    )
    (tmp_path / "suite.yaml").write_text("cases: [{id: a, op: twice}]")
    code = (
        "import sys, pipeline\n"
        "sys.addaudithook(lambda event, args: event == 'subprocess.Popen' and args[0] == sys.executable "
        "and print('torch' in sys.modules))\n"
        "assert pipeline.run('suite.yaml', 'data', plugins='op.py', backend='cpu').passed"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "False"]
