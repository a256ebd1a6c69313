"""The commands together, as the README uses them."""

import inspect
import json
import subprocess
import sys

import pytest

import pipeline
from pipeline.cli import main

SUITE = "cases: [{id: fft, op: fft_c2c, params: {shape: [4, 48]}, sweep: {forward: [true, false]}}]"
WRONG = "import torch\ndef fft_c2c(x):\n    return torch.fft.fft(x)\n"


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "suite.yaml").write_text(SUITE)
    return tmp_path / "suite.yaml"


def test_the_reference_suite_passes_under_auto_and_vendor(golden_cli, tmp_path, pytestconfig):
    result = golden_cli("run", pytestconfig.rootpath / "configs/reference.yaml", "-o", tmp_path, "--backend", "cpu")
    assert result.exit_code == 0, result.output
    assert "No NPU" in result.output
    files = tmp_path / "golden.h5", tmp_path / "outputs.h5"
    assert golden_cli("compare", *files, "--allow-backend", "cpu", "--standard", "vendor").exit_code == 0
    assert golden_cli("compare", *files).exit_code == 2
    assert not any(audit.missed or audit.rejects_golden for audit in pipeline.audit(files[0]))


def test_a_wrong_kernel_fails_with_a_diagnosis(golden_cli, suite, tmp_path):
    (tmp_path / "kernels.py").write_text(WRONG)
    options = "--backend", "cpu", "--kernels", tmp_path / "kernels.py", "--json", tmp_path / "report.json"
    assert golden_cli("run", suite, "-o", tmp_path, *options).exit_code == 1
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["verdict"], report["summary"]) == ("fail", {"pass": 1, "fail": 1})
    [failed] = [case for case in report["cases"] if case["status"] == "fail"]
    assert (failed["id"], failed["outputs"]["y"]["diagnosis"][0]["kind"]) == ("fft.forward=false", "reversed")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"standard": "mixd"}, "did you mean"),
        ({"repeats": 2}, "did you mean 'repeat'"),
        ({"standard": "l1"}, "--baseline"),
    ],
)
def test_run_checks_its_options_before_any_work(suite, tmp_path, options, message):
    with pytest.raises(pipeline.GoldenError, match=message):
        pipeline.run(suite, tmp_path / "out", backend="cpu", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", main.commands)
def test_each_command_has_examples_filters_and_a_function(golden_cli, name):
    text = golden_cli(name, "--help").output
    filters = () if name == "ops" else ("--op", "--tag", "-k")  # it has no cases
    assert all(word in text for word in (f"golden {name} ", "--plugin", *filters))
    assert inspect.isfunction(getattr(pipeline, {"import": "import_", "ops": "operators"}.get(name, name)))


def test_help_loads_no_library():
    code = "import sys; from pipeline.cli import main; print(*sys.modules)"
    assert (
        "numpy" not in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    )


@pytest.mark.slow
def test_the_benchmark_runs(pytestconfig):
    command = [sys.executable, pytestconfig.rootpath / "scripts/benchmark.py", "--shrink", "256", "--runs", "1"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert all(work in table for work in ("all wrong", "top-k", "GEMV", "tiny cases", "--help"))


def test_stress_and_a_limit_on_size(golden_cli, tmp_path):
    cases = [f"{{id: c{n}, op: softmax, params: {{rows: 4, columns: {n}, dtype: float16}}}}" for n in (125, 126)]
    (suite := tmp_path / "suite.yaml").write_text(f"cases: [{', '.join(cases)}]")
    listed = golden_cli("gen", suite, "--dry-run", "--stress", "--max-size", "1kB").output
    assert "c125.stress=large" in listed and "c126" not in listed and "over --max-size" in listed
    assert "c126" in golden_cli("gen", suite, "--dry-run", "--max-size", "1KiB").output
    assert golden_cli("gen", suite, "--dry-run", "--max-size", "big").exit_code == 2
    shards = [pipeline.gen(suite, tmp_path / f"{i}.h5", stress=True, shard=(i, 2)) for i in (1, 2)]
    whole = pipeline.show(pipeline.merge([shard.path for shard in shards], tmp_path / "whole.h5").path).header.plan
    assert {case.id for case in whole.left_out} == shards[0].left_out.keys() | shards[1].left_out.keys() != set()


def test_a_dry_run_names_a_row_that_cannot_be_generated(golden_cli, tmp_path):
    (rows := tmp_path / "rows.csv").write_text(
        'testcase_name,op_name,input_shapes,input_dtypes\nbad,add,"((2,),)",nope\n'
    )
    done = golden_cli("gen", rows, "--dry-run")
    assert (done.exit_code, done.output.split()[:2]) == (1, ["error", "bad:"])


def test_a_ctrl_c_that_python_drops_in_a_callback_still_interrupts():
    script = """
import signal, time, weakref
from pipeline.cli import main

@main.command()
def work():
    reference = weakref.ref(lambda: None, lambda _: signal.raise_signal(signal.SIGINT))
    time.sleep(20)

main(["work"])
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (130, "interrupted\n")
