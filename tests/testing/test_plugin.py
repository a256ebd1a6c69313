import subprocess
import sys
from pathlib import Path

import pytest

import pipeline
from tests.testing.inner import run_pytest

ROOT = Path(__file__).parents[2]
GEN, EXEC = ["--golden-gen", "golden.h5"], ["--golden-from", "golden.h5", "--golden-save", "outputs.h5"]
TESTS = """
import os, pytest, torch
from pipeline.testing import check

ROWS = 4

def twice(x):
    return 2 * x

def reference(x):
    assert os.environ["STAGE"] != "exec"
    return twice(x)

def kernel(x):
    assert os.environ["STAGE"] != "gen"
    return x + x

def test_a(golden_device):
    check(kernel, reference, [torch.randn(ROWS, 40, device=golden_device)], stress="large")
    check(lambda x: kernel(x), reference, [torch.randn(50)], stress=False)

def test_b():
    if os.environ.get("SKIP") == os.environ["STAGE"]:
        pytest.skip()
    check(kernel, reference, [torch.randn(60)], stress=False)
"""


@pytest.fixture
def stage(tmp_path, monkeypatch):
    """Runs pytest in this process, which has torch already, and gives its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GOLDEN_FAILURES", str(tmp_path))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(name, *options, source=TESTS):
        monkeypatch.setenv("STAGE", name)
        Path("test_own.py").write_text(source)
        sys.modules.pop("test_own", None)
        return run_pytest("--import-mode=importlib", *options)

    return run


def statuses():
    comparison = pipeline.compare("golden.h5", "outputs.h5", allow_backends="cpu")
    return comparison.passed, {case.id.partition("::")[2]: case.status.value for case in comparison.cases}


def test_three_stages_each_run_only_their_part(stage):
    assert stage("gen", *GEN) == stage("exec", *EXEC, "--golden-label", "commit=3f") == 0
    assert statuses() == (True, dict.fromkeys(["test_a", "test_a#2", "test_a.stress=large", "test_b"], "pass"))
    with pytest.raises(pipeline.GoldenError, match="not from an NPU"):
        pipeline.compare("golden.h5", "outputs.h5", require_labels={"commit": "3f"})
    assert stage("exec", *EXEC, source=TESTS.replace("x + x", "x * 3  # edited")) == 0
    assert set(statuses()[1].values()) == {"fail"}
    assert stage("exec", *EXEC, source=TESTS.replace("x + x", "x * 2").replace("def test_b", "# new\ndef test_b")) == 0
    assert statuses()[0]


@pytest.mark.parametrize(
    ("old", "new", "case", "status"),
    [
        ("2 * x", "3 * x", "test_b", "stale"),
        ("randn(60)", "rand(60)", "test_b", "stale"),
        ("ROWS = 4", "ROWS = 5", "test_a.stress=large", "stale"),
        ("def test_b", "def gone", "test_b", "missing"),
        ("def test_b", "@pytest.mark.skip\ndef test_b", "test_b", "missing"),
    ],
)
def test_a_test_that_changed_or_vanished_is_not_green(stage, old, new, case, status):
    stage("gen", *GEN)
    stage("exec", *EXEC, source=TESTS.replace(old, new))
    passed, found = statuses()
    assert not passed and found[case] == status


@pytest.mark.parametrize("skipped", ["gen", "exec"])
def test_a_test_that_one_stage_skipped_is_not_green(stage, monkeypatch, skipped):
    monkeypatch.setenv("SKIP", skipped)
    stage("gen", *GEN)
    stage("exec", *EXEC)
    assert not pipeline.compare("golden.h5", "outputs.h5", allow_backends="cpu", allow_skipped=True).passed


def test_a_test_that_breaks_before_its_check_is_not_green(stage):
    broken = TESTS + "\ndef test_c():\n    import torch_npu_is_absent\n"
    assert stage("gen", *GEN, source=broken) == 1
    stage("exec", *EXEC)
    assert statuses()[1]["test_c#failed"] == "error"


def test_nothing_is_lost_and_nothing_old_stays(stage):
    stage("gen", *GEN)
    stage("exec", *EXEC)
    golden = Path("golden.h5").read_bytes()
    assert stage("gen", *GEN, "-k", "test_b") == stage("gen", *GEN, source="def (") == 4
    assert stage("exec", "--golden-save", "outputs.h5") == 4
    assert Path("golden.h5").read_bytes() == golden
    assert not Path("outputs.h5").exists() and Path("outputs.h5.prev").exists()


def test_the_report_of_a_whole_run(stage):
    stage("both", "--golden-html", "report.html", source=TESTS.replace("x + x", "x + x * (1 + (len(x) == 60))"))
    page = Path("report.html").read_text()
    assert "test_a.stress=large" in page and "1 fail, 3 pass" in page


def test_the_examples_pass_in_three_stages_under_xdist(tmp_path):
    def run(*options):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", ROOT / "examples", *options]
        subprocess.run(command, cwd=tmp_path, check=True)

    run(*GEN, "-n", "2")
    run(*EXEC, "-n", "1")
    comparison = pipeline.compare(tmp_path / "golden.h5", tmp_path / "outputs.h5", allow_backends="cpu")
    assert comparison.passed and len({case.id for case in comparison.cases if not case.stress}) == 7


def test_another_project_pays_nothing_even_with_a_pipeline_of_its_own(tmp_path):
    (tmp_path / "pipeline.py").write_text("raise SystemExit('imported')")
    (tmp_path / "test_other.py").write_text(
        "import sys\ndef test(pytestconfig):\n"
        "    assert pytestconfig.pluginmanager.has_plugin('npu_golden')\n"
        "    assert not {'numpy', 'pipeline'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, check=True)
