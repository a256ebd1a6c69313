import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from pipeline.core.errors import GoldenError
from pipeline.ops import Constant, Input, Normal, Operator, Uniform
from pipeline.ops.plugins import as_operator
from pipeline.ops.registry import Registry
from tests.ops.helpers import ROOT, expected, golden, passes

PAGE = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)
BLOCKS = dict(PAGE)
COMMANDS = "".join(text for language, text in PAGE if language == "sh")


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def rms_norm(tmp_path):
    return Registry([written(tmp_path / "rms_norm.py", BLOCKS["python"])]).get("rms_norm")


def operator(reference, inputs, **members):
    members |= {"name": "own", "inputs": lambda self: inputs, "reference": lambda self, **given: reference(**given)}
    return as_operator(type("Own", (Operator,), members))


def test_the_example_in_the_docs_runs(tmp_path, golden_cli):
    written(tmp_path / "rms_norm.py", BLOCKS["python"])
    written(tmp_path / "suite.yaml", BLOCKS["yaml"])
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", COMMANDS], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "3 pass" in done.stdout
    audited = " ".join(golden_cli("audit", tmp_path / "golden.h5").output.split())
    assert "catch more in rms.dtype=float16, rms.dtype=bfloat16: truncating cast" in audited


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("fill", [Normal(0, 1e-2), Normal(0, 30), Uniform(0, 1), Constant(0.3)])
def test_right_rms_norms_pass_and_wrong_ones_fail(rms_norm, dtype, fill):
    case = golden(rms_norm, {"rows": 64, "hidden": 4096, "dtype": dtype}, x=fill)
    x, gamma = (case.inputs[name].values() for name in ("x", "gamma"))
    running = np.cumsum(x * x, axis=1)[:, -1:]
    assert passes(case, x * (gamma / np.sqrt(running / np.float32(4096) + np.float32(1e-6))))
    narrow_x, narrow_gamma = (torch.tensor(array).to(getattr(torch, dtype)) for array in (x, gamma))
    normalised = torch.nn.functional.rms_norm(narrow_x.float(), (4096,), eps=1e-6).to(narrow_x.dtype)
    assert passes(case, (normalised * narrow_gamma).float().numpy())
    assert not passes(case, expected(case) * {"float32": 1.0005, "float16": 1.003, "bfloat16": 1.02}[dtype])


@pytest.mark.parametrize(
    ("reference", "kernel"),
    [
        (lambda x: x.sum(axis=1), lambda x: np.cumsum(x, axis=1)[:, -1]),
        (lambda x: np.cumsum(x, axis=1), lambda x: x @ np.triu(np.ones((512, 512), np.float32))),
        (lambda x: x - x.mean(axis=1, keepdims=True), lambda x: x - np.cumsum(x, axis=1)[:, -1:] / 512),
        (lambda x: x @ x.T, lambda x: np.cumsum(x[:, None] * x, axis=2)[..., -1]),
    ],
)
def test_quiet_rows_keep_their_own_scale(reference, kernel):
    x = (np.random.default_rng(0).normal(size=(40, 512)) * np.logspace(-4, 2, 40)[:, None]).astype(np.float32)
    case = golden(operator(reference, {"x": Input(x.shape, "float32")}), {}, given={"x": x})
    wrong = expected(case).copy()
    wrong[0] *= 1.01
    assert passes(case, kernel(x))
    assert not passes(case, wrong)


def test_a_reference_that_overflows_in_float32_does_not_pass_zeros():
    own = operator(lambda x: x / np.sqrt((x * x).sum()), {"x": Input((100,), "float32", Normal(0, 1e25))})
    case = golden(own, {})
    assert passes(case, expected(case)) and not passes(case, np.zeros(100))


def test_moved_data_must_not_change():
    case = golden(operator(lambda x: x[::-1], {"x": Input((100,), "float16")}), {})
    assert passes(case, expected(case)) and not passes(case, expected(case) * (1 + 2.0**-10))


def test_a_torch_reference_with_several_outputs():
    inputs = {"x": Input((4, 9), "bfloat16"), "mask": None}
    own = operator(lambda x, mask: {"x": x.softmax(-1), "best": x.argmax(-1)}, inputs, library="torch")
    outputs = golden(own, {}).outputs
    assert [(name, out.dtype.name, out.overwrites) for name, out in outputs.items()] == [
        ("x", "bfloat16", "x"),
        ("best", "int64", None),
    ]


def test_declared_outputs_name_a_tuple():
    declared = {"total": "float32", "count": "int32"}
    own = operator(lambda x: (x.sum(), (x > 0).sum()), {"x": Input((9,), "fp16")}, output_dtypes=lambda self: declared)
    assert {name: output.dtype.name for name, output in golden(own, {}).outputs.items()} == declared


def test_a_folder_runs_only_files_that_import_pipeline(tmp_path):
    plugin = written(tmp_path / "norm/rms.py", "from norm_tools.maths import TWO\n" + BLOCKS["python"])
    helper = written(tmp_path / "norm/norm_tools/maths.py", "TWO = 2\n")
    for other in ("ttk_golden.py", "norm/unused/other.py"):
        written(tmp_path / other, "# no pipeline here\nraise SystemExit('executed')\n")
    written(tmp_path / ".hidden/old.py", "import pipeline\nraise SystemExit('executed')\n")
    registry = Registry([tmp_path])
    assert "rms_norm" in registry and registry.owner("rms_norm") == "user"
    assert registry.files("rms_norm") == (plugin, helper)
    built = registry.build("rms_norm", {"rows": 1, "hidden": 2, "dtype": "bf16"})
    assert pickle.loads(pickle.dumps(built)) == built


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("import numpy as np", "import no_such_module", "rms.py cannot be loaded: ModuleNotFoundError"),
        ("class RmsNorm", "class class", "rms.py cannot be loaded: SyntaxError"),
        ("def reference", "def referense", "must define reference or golden"),
        ("def inputs", "def input", "must define inputs"),
    ],
)
def test_a_broken_plugin_is_named(tmp_path, old, new, words):
    with pytest.raises(GoldenError, match=words):
        Registry([written(tmp_path / "rms.py", BLOCKS["python"].replace(old, new))]).names()


def test_a_broken_file_costs_only_names_that_no_other_defines(tmp_path):
    written(tmp_path / "rms.py", BLOCKS["python"])
    written(tmp_path / "lacking.py", "import pipeline, no_such_module")
    written(tmp_path / "typo.py", "import pipeline,")
    registry = Registry([tmp_path])
    assert registry.get("rms_norm") and registry.get("fft_c2c")
    with pytest.raises(GoldenError, match=r"no_such_module.*typo\.py"):
        registry.get("other")


def test_a_plugin_never_gets_the_sibling_of_another(tmp_path):
    late = "\n    def cost(self):\n        import same_name\n        return same_name.FACTOR\n"
    factors = {"a": 2, "b": 2, "c": 3}
    for name, factor in factors.items():
        written(tmp_path / name / "same_name.py", f"FACTOR = {factor}")
        code = "import select\nselect.poll\n" + BLOCKS["python"].replace("rms_norm", name) + late
        written(tmp_path / name / "select.py", code)
    registry = Registry([tmp_path])
    params = {"rows": 1, "hidden": 2, "dtype": "bf16"}
    assert {name: registry.build(name, params).cost() for name in factors} == factors


def test_a_later_call_gets_its_own_plugins_sibling(tmp_path):
    for factor in (2, 3, 2):
        written(tmp_path / str(factor) / "own_factor.py", f"FACTOR = {factor}")
        plugin = written(tmp_path / str(factor) / "norm.py", "from own_factor import FACTOR\n" + BLOCKS["python"])
        assert factor == sys.modules[Registry([plugin]).get("rms_norm").__module__].FACTOR


@pytest.mark.parametrize("precision", [torch.float32, torch.float64])
def test_a_reference_may_pick_its_own_precision(precision):
    inputs = {"x": Input((40, 500), "float32")}
    case = golden(operator(lambda x: (x.to(precision) ** 2 - 1).cumsum(1), inputs, library="torch"), {})
    assert passes(case, np.cumsum(case.inputs["x"].values() ** 2 - 1, 1)) and not passes(case, expected(case) * 1.001)
    case = golden(operator(lambda x: x.to(precision).flip(1), inputs, library="torch"), {})
    assert passes(case, expected(case)) and not passes(case, expected(case) * (1 + 2.0**-21))


def test_an_installed_operator_needs_no_option(tmp_path, monkeypatch):
    written(tmp_path / "installed_norm.py", BLOCKS["python"])
    written(tmp_path / "norm-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: norm\nVersion: 1\n")
    written(
        tmp_path / "norm-1.dist-info/entry_points.txt", "[npu_golden.operators]\nrms_norm = installed_norm:RmsNorm\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert Registry().build("rms_norm", {"rows": 1, "hidden": 2, "dtype": "fp16"}).hidden == 2
    assert Registry().files("rms_norm") == (tmp_path / "installed_norm.py",)


def test_a_type_alias_in_a_plugin_is_no_operator(tmp_path):
    aliases = "from numpy.typing import NDArray\nArray, Sizes = NDArray[float], list[int]\n"
    assert Registry([written(tmp_path / "own.py", aliases + BLOCKS["python"])]).get("rms_norm").name == "rms_norm"
