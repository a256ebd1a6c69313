"""The examples of docs/ascend.md, as they are written."""

import os
import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[3] / "docs" / "ascend.md").read_text()
GEN, ACLNN, COMPARE, TRITON, PYPTO = re.findall(r"^golden ((?:gen|exec|compare) .*)", PAGE, re.MULTILINE)


@pytest.fixture
def shell(tmp_path, monkeypatch, golden_cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name, text in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        Path(name).write_text(text)

    def run(*commands):
        for command in commands:
            result = golden_cli(*shlex.split(os.path.expandvars(command)))
            assert result.exit_code == 0, result.output

    return run


def test_a_custom_package_and_a_pypto_kernel_get_a_verdict(npu, shell, tmp_path):
    package = shutil.copytree(Path(os.environ["ASCEND_OPP_PATH"], "vendors/custom"), tmp_path / "opp/vendors/customize")
    shell(GEN, ACLNN, f"{COMPARE} --json report.json")
    assert f"aclnnScaleShift in {package}/op_api/lib/libcust_opapi.so" in Path("report.json").read_text()
    shell(PYPTO, COMPARE)


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("triton"), reason="needs triton")
def test_the_triton_kernel_passes_in_the_interpreter(shell, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    shell(GEN, f"{TRITON} --backend cpu", f"{COMPARE} --allow-backend cpu")
