"""`check` on "npu" tensors: the real torch_npu, on the stand-in for CANN."""

import os
import subprocess
import sys

import pipeline
from tests.stages.execute.cann import host

TESTS = """
import pytest, torch
from pipeline.testing import assert_matches, check, device

def double(x):
    return x * torch.full((1,), 2.0)

def falls_back(x):
    torch.special.bessel_j0(x)
    return x + x

KERNELS = {
    "right": lambda x: x + x,
    "buffer": lambda x, out: torch.add(x, x, out=out),
    "wrong": lambda x: x * 3,
    "on_the_host": lambda x: 2 * x.cpu(),
    "falls_back": falls_back,
    "falls_back_again": falls_back,
    "right_afterwards": lambda x: x * 2,
}

@pytest.mark.parametrize("name", KERNELS)
def test(name):
    check(KERNELS[name], double, [torch.randn(8, 40).to(device())], stress="large" if name == "right" else False)

def test_result():
    x = torch.randn(100).half().to(device())
    assert_matches(x + x, double, [x])
"""
EXPECTED = {"right": "pass", "buffer": "pass", "wrong": "fail", "right_afterwards": "pass"}
EXPECTED |= dict.fromkeys(["on_the_host", "falls_back", "falls_back_again"], "error")


def test_alone_and_split(tmp_path, tmp_path_factory):
    variables = host.environment(tmp_path_factory.getbasetemp())
    variables |= dict.fromkeys(["ASCEND_PROCESS_LOG_PATH", "STAND_IN_STATE", "GOLDEN_FAILURES"], str(tmp_path))
    (tmp_path / "test_own.py").write_text(TESTS)

    def run(*options, **environment):
        command = [sys.executable, "-m", "pytest", "-p", "pytest_npu_golden", "-q", "--tb=line", "-rf", *options]
        environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | environment
        return subprocess.run(
            command, cwd=tmp_path, env=environment, text=True, capture_output=True, check=False
        ).stdout

    alone = run(**variables)
    failed = {name for name in EXPECTED if f"FAILED test_own.py::test[{name}]" in alone}
    assert failed == {name for name, status in EXPECTED.items() if status != "pass"} and "4 passed" in alone, alone
    assert "8 passed" in run("--golden-gen", "golden.h5")
    assert "8 passed" in run("--golden-from", "golden.h5", "--golden-save", "outputs.h5", **variables)
    cases = pipeline.compare(tmp_path / "golden.h5", tmp_path / "outputs.h5").cases
    assert {case.backend for case in cases} == {"ascend"}
    found = {case.id.partition("[")[2][:-1]: case for case in cases if not case.stress}
    assert {name: case.status.value for name, case in found.items()} == EXPECTED
    assert all("fell back to the CPU" in found[name].reason for name in ("falls_back", "falls_back_again"))
