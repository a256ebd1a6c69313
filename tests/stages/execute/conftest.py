import os
import textwrap

import pytest
import torch  # noqa: F401 - once `npu` has set the path, importing it would load torch_npu here too

import pipeline
from pipeline.store import OUTPUTS, Reader
from tests.stages.execute.cann import host
from tests.stages.execute.goldens import write_golden


class Bench:
    """A golden file, a kernels file and the outputs that come of them."""

    def __init__(self, folder):
        self.folder = folder
        self.golden, self.outputs, self.kernels = folder / "golden.h5", folder / "outputs.h5", None

    def cases(self, *cases):
        write_golden(self.golden, cases)

    def suite(self, text, **options):
        (self.folder / "suite.yaml").write_text(textwrap.dedent(text))
        assert not pipeline.gen(self.folder / "suite.yaml", self.golden, **options).failed

    def code(self, source):
        self.kernels = self.folder / "kernels.py"
        prelude = "import ctypes, os, pathlib, sys, time, torch\nHERE = pathlib.Path(__file__).parent\n"
        self.kernels.write_text(prelude + textwrap.dedent(source))

    def exec(self, backend="cpu", **options):
        return pipeline.exec(self.golden, self.outputs, backend=backend, kernels=self.kernels, **options)

    def verdicts(self, **options):
        comparison = pipeline.compare(self.golden, self.outputs, allow_backends=["cpu"], **options)
        return {case.id: case for case in comparison.cases}

    def statuses(self, **options):
        return {name: case.status.value for name, case in self.verdicts(**options).items()}

    def read(self):
        return Reader(self.outputs, OUTPUTS)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)  # restores sys.path, which a run in this process extends
    return Bench(tmp_path)


@pytest.fixture
def npu(tmp_path, tmp_path_factory, monkeypatch):
    """Workers find the real torch_npu on the stand-in for an A2. Returns a function that lists the launches."""
    variables = host.environment(tmp_path_factory.getbasetemp())
    for name, value in (variables | {"ASCEND_PROCESS_LOG_PATH": tmp_path, "STAND_IN_STATE": tmp_path}).items():
        monkeypatch.setenv(name, str(value))
    for folder in variables["PYTHONPATH"].split(os.pathsep)[:2]:  # a worker takes its path from this process
        monkeypatch.syspath_prepend(folder)
    (tmp_path / "launches").touch()
    return lambda: (tmp_path / "launches").read_text().splitlines()
