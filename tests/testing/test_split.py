"""What may differ between the stages of a split run, and what may not."""

import shutil
import sys

import pytest

import pipeline
from tests.testing.inner import run_pytest

FILES = {
    "own_helpers.py": """
import torch

def draw(rows):
    return torch.randn(rows, 16)

def shifted(x):
    return x + 1
""",
    "test_own.py": """
import os, random, unittest, pytest, torch
from own_helpers import draw, shifted
from pipeline.testing import check as stressed

STAGE = os.environ["STAGE"]
SIZES = [3, 4]

def check(*args, **options):
    stressed(*args, stress=False, **options)

def double(x):
    return 2 * x

def stand_in(x):
    return x * 2.0

def real(x):
    return x + x

@pytest.fixture
def data():
    return torch.randn(50) * 5

@pytest.fixture
def factor():
    return float(os.environ["FACTOR"])

def test_fixture(data):
    check(real, double, [data])

def test_default(factor):
    check(lambda x: x * 3, lambda x, by=factor: x * by, [torch.randn(50)])

@pytest.mark.parametrize("rows", SIZES)
def test_parameters(rows):
    check(real, double, [draw(rows)])

def test_loop():
    for size in range(int(os.environ["ROUNDS"])):
        check(real, double, [torch.randn(50 + size)])

def test_imported():
    check(lambda x: 1 + x, lambda x: shifted(x), [torch.randn(50)])

def test_nested():
    def kernel(x):
        return x.add(x)
    check(kernel, double, [torch.randn(50)])

def test_chosen_kernel():
    check(stand_in if STAGE == "gen" else real, double, [torch.randn(50)])

def test_random_shapes_and_weights():
    layer = torch.nn.Linear(16, random.randint(8, 900))
    check(lambda x: layer(x), layer, [torch.randn(4, 16)])

def test_wide_reference():
    check(lambda x: x.exp(), lambda x: x.float().exp(), [torch.randn(50).half()])

def test_afterwards():
    check(real, double, [torch.randn(50)])
    assert not os.environ.get("BREAK")

@pytest.mark.xfail
def test_xfail():
    check(lambda x: x * int(os.environ["TIMES"]), double, [torch.randn(50)])

class TestClass(unittest.TestCase):
    def setUp(self):
        self.x, self.shift = torch.rand(50), float(os.environ["SHIFT"])

    def reference(self, x):
        return x + self.shift

    def test_method(self):
        check(lambda x: x + 4, self.reference, [self.x])
""",
}


def run(folder, stage, *options, edits=(), **variables):
    """In this process, which has torch already."""
    (folder / "tests").mkdir(exist_ok=True)
    for name, source in FILES.items():
        for old, new in edits:
            source = source.replace(old, new)
        (folder / "tests" / name).write_text(source)
        sys.modules.pop(name.removesuffix(".py"), None)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder / variables.pop("cwd", "."))
        patch.syspath_prepend(folder / "tests")
        patch.setattr(sys, "dont_write_bytecode", True)
        usual = {"STAGE": stage, "FACTOR": "3", "ROUNDS": "2", "SHIFT": "4", "TIMES": "2"}
        for name, value in (usual | variables | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).items():
            patch.setenv(name, value)
        return run_pytest("--tb=line", *options)


@pytest.fixture(scope="module")
def golden(tmp_path_factory):
    folder = tmp_path_factory.mktemp("x86")
    assert run(folder, "gen", "--golden-gen", "golden.h5") == 0
    shutil.rmtree(folder / "tests")
    return folder / "golden.h5"


def compared(golden, folder, **changes):
    run(folder, "exec", "--golden-from", golden, "--golden-save", folder / "outputs.h5", **changes)
    comparison = pipeline.compare(golden, folder / "outputs.h5", allow_backends="cpu")
    return comparison, {case.id.partition("::")[2]: case for case in comparison.cases if case.status != "pass"}


def test_another_checkout_root_folder_kernel_and_comments_change_nothing(golden, tmp_path):
    edits = [
        ("x + x", "2.0 * x"),
        ("x.add(x)", "x.mul(2)"),
        ("1 + x", "1.0 + x"),
        ("    for ", "    # new\n\n    for "),
    ]
    comparison, others = compared(golden, tmp_path, edits=edits, cwd="tests")
    assert comparison.passed and not others and len(comparison.cases) == 14


def test_each_change_reaches_its_own_test_and_no_other(golden, tmp_path):
    edits = [("* 5", "* 6"), ("randn(rows", "rand(rows"), ("x + 1\n", "x + 2\n"), ("torch.rand(50)", "torch.ones(50)")]
    comparison, others = compared(golden, tmp_path, edits=edits, FACTOR="3.5", ROUNDS="1", TIMES="3", BREAK="1")
    assert {name: (case.status.value, case.reason.partition("--golden-gen: ")[2]) for name, case in others.items()} == {
        "test_fixture": ("stale", "data"),
        "test_default": ("stale", "values that the reference captures"),
        "test_parameters[3]": ("stale", "draw"),
        "test_parameters[4]": ("stale", "draw"),
        "test_loop#2": ("missing", ""),
        "test_imported": ("stale", "shifted, the reference's code"),
        "test_xfail": ("fail", ""),
        "TestClass::test_method": ("stale", "setUp"),
    }
    assert any("test_afterwards" in problem for problem in comparison.problems)


def test_an_attribute_of_self_and_one_more_round(golden, tmp_path):
    comparison, others = compared(golden, tmp_path, SHIFT="5", ROUNDS="3")
    assert list(others) == ["TestClass::test_method"]
    assert any("test_loop#3" in problem for problem in comparison.problems)
