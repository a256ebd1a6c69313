"""A user's operator with the name of a built-in one."""

import shutil
from pathlib import Path

import pytest

import pipeline
from pipeline.ops.registry import Registry
from pipeline.store import GOLDEN, Reader

OWN = """
from pipeline.ops import Input, Operator

class Own(Operator):
    name = "fft_c2c"
    size: int
    def inputs(self): return {"x": Input((self.size,), "float32")}
    def reference(self, x): return 2 * x
    def kernel(self, x): return 3 * x
    def kernel_cpu(self, x): return x + x
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(OWN)
    Path("suite.yaml").write_text("cases: [{id: a, op: fft_c2c, params: {size: 40}}]")
    return Path("own.py")


def test_it_replaces_the_built_in_one_and_exec_needs_it(own):
    [case] = pipeline.run("suite.yaml", "data", backend="cpu", plugins=own).cases
    assert (case.status, case.kernel) == ("pass", "plugin Own.kernel_cpu")
    with pytest.raises(pipeline.GoldenError, match="not the built-in one: pass its --plugin"):
        pipeline.exec("data/golden.h5", "outputs.h5", backend="cpu")


def test_an_entry_point_replaces_it_too(own, tmp_path, monkeypatch):
    shutil.move(own, "installed_fft.py")
    (info := Path("own-1.0.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: own\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[npu_golden.operators]\nfft_c2c = installed_fft:Own\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert (Registry().get("fft_c2c").__name__, Registry().owner("fft_c2c")) == ("Own", "user")


def test_a_replacement_that_does_not_load_is_an_error(own):
    own.write_text(OWN + "import no_such_module")
    with pytest.raises(pipeline.GoldenError, match="no_such_module"):
        Registry([own]).get("fft_c2c")


def test_files_of_format_1_say_whose_operator_a_case_is():
    with Reader(Path(__file__).parents[1] / "released/v1/golden.h5", GOLDEN) as reader:
        assert {case.owner for case in reader.cases.values()} == {"library"}
