from pathlib import Path

import pytest

import pipeline
from pipeline.ops.registry import BUILT_IN

PLUGIN = '''
from typing import Literal
from pipeline.ops import DType, FieldError, Input, Operator

class Mine(Operator):
    """Doubles x."""

    name = "mine"
    shape: tuple[int, ...]  # of x
    dtype: DType
    mode: Literal["on", "off"] = "on"
    eps: float | None = 1e-6

    def inputs(self):
        return {"x": Input(self.shape, self.dtype), "bias": None}

    def reference(self, x, bias):
        return {"y": 2 * x}

class Picky(Mine):
    name = "picky"

    def __post_init__(self):
        raise FieldError("shape", "must be prime")
'''


@pytest.fixture(autouse=True)
def plugin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(PLUGIN)


def words(done):
    assert done.exit_code == 0, done.output
    return " ".join(done.output.split())


def test_the_list_has_the_library_and_plugins(golden_cli):
    assert [each.name for each in pipeline.operators(plugins="mine.py")] == sorted([*BUILT_IN, "mine", "picky"])
    assert "mine Doubles x. (from" in words(golden_cli("ops", "--plugin", "mine.py"))
    assert "did you mean 'fft_c2c'" in golden_cli("ops", "fft").output


def test_an_operator_shows_its_parameters_tensors_and_a_case_that_generates(golden_cli):
    done = golden_cli("ops", "mine", "--plugin", "mine.py")
    for part in ("shape [int, ...], required: of x", "'on' | 'off', default 'on'", "bias absent", "y float16[16, 16]"):
        assert part in words(done)
    Path("suite.yaml").write_text(done.output[done.output.index("# A case") :])
    assert not pipeline.gen("suite.yaml", "golden.h5", plugins="mine.py").failed


def test_a_guessed_case_that_does_not_work_says_so(golden_cli):
    assert "must be prime" in words(golden_cli("ops", "picky", "--plugin", "mine.py"))


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_library_operator_has_a_summary_and_a_case_that_generates(name):
    [operator] = pipeline.operators(name)
    assert operator.about and operator.case.outputs, operator.problem
