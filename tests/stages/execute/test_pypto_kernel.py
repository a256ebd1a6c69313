"""Needs the real package (`pip install pypto==0.2.0`), cmake and g++. It checks the graph, not device code."""

import csv
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import pipeline

HERE = Path(__file__).parent


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("pypto"), reason="PyPTO is not installed")
def test_pypto_interprets_our_kernel_to_the_goldens_of_the_vendors_cases(tmp_path):
    golden = tmp_path / "golden.h5"
    pipeline.gen(HERE.parents[1] / "configs/reference.yaml", golden, select=pipeline.Selection(patterns="CM0[123]"))
    environment = os.environ | {"HOME": str(tmp_path), "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, HERE / "interpret_pypto.py", golden], cwd=tmp_path, env=environment, check=True)

    def verdicts(folder):  # a mismatch raises nothing
        [report] = (tmp_path / folder).glob("output/output_*/verify_*/verify_result_brief.csv")
        return {row["verifyResult"] for row in csv.DictReader(report.read_text().splitlines())}

    for name in ("CM01", "CM02", "CM03"):
        assert "PASS" in verdicts(f"{name}+0")
        assert "FAILED" not in verdicts(f"{name}+0")
        assert "FAILED" in verdicts(f"{name}+3")
