import sys
from types import ModuleType

import numpy as np
import pytest

import pipeline
from pipeline.sources.ttk import load_cases
from pipeline.stages.execute.in_process import InProcess
from pipeline.stages.generate.batches import compute_apart, never_weak, packed
from pipeline.stages.generate.golden import compute
from tests.sources.ttk.bench import GOLDEN, e2e_row, expected, kernel_row, values


def declaring(op):
    return GOLDEN.replace('"op"', repr(op))


def test_siblings_of_one_name_do_not_leak_between_plugins(bench):
    for op, factor in (("double", 2), ("triple", 3)):
        bench.write(f"plugins/{op}/helper.py", f"FACTOR = {factor}")
        bench.write(f"plugins/{op}/_shared/far.py", f"OFFSET = {factor}")
        code = """
            import os, sys
            sys.path.insert(0, os.path.join(os.path.dirname(__file__), "_shared"))
            import far
            def golden(x):
                import helper
                return x * helper.FACTOR + far.OFFSET
        """
        bench.plugin(code, declaring(op), f"{op}/golden.py")
    path = list(sys.path)
    for op, factor in (("double", 2), ("triple", 3), ("double", 2)):
        golden = bench.golden(kernel_row(op_name=op))
        assert np.allclose(expected(golden), values(golden, "x") * factor + factor)
    assert sys.path == path and not {"helper", "far"} & set(sys.modules)
    assert not list(bench.plugins.rglob("__pycache__"))
    [case] = bench.cases(kernel_row(op_name="double"))
    [computed] = compute_apart(InProcess(None), packed([case]), never_weak, timeout=None)
    assert {file.name for file in computed.reads.files()} >= {"golden.py", "helper.py", "far.py"}


def test_a_plugin_that_loads_code_by_a_computed_path_is_reused_until_that_changes(bench):
    bench.plugin(
        "import pathlib, sys\nsys.path.append(str(pathlib.Path(__file__).parents[1]))\nfrom above import golden"
    )
    cases, path = bench.csv(kernel_row()), bench.folder / "golden.h5"
    for factor, reused in ((2, ()), (2, ("case",)), (3, ())):
        bench.write("above.py", f"def golden(x): return x * {factor}")
        result = pipeline.gen(cases, path, plugins=bench.plugins)
        assert (result.failed, result.reused) == ({}, reused)


def test_a_module_that_other_code_imported_does_not_hide_a_sibling(bench, monkeypatch):
    foreign = ModuleType("helper")
    foreign.__file__, foreign.FACTOR = str(bench.folder / "helper.py"), 5
    monkeypatch.setitem(sys.modules, "helper", foreign)
    bench.write("plugins/helper.py", "FACTOR = 2")
    bench.plugin("from helper import FACTOR\ndef golden(x): return x * FACTOR")
    golden = bench.golden(kernel_row())
    assert np.array_equal(expected(golden), 2 * values(golden, "x")) and sys.modules["helper"] is foreign


def test_declarations_and_names_are_read_without_executing_anything(bench):
    bench.write(
        "plugins/base.py", "raise SystemExit\nclass Base:\n    def golden(left, right): ...\n    compare = print"
    )
    bench.plugin("raise SystemExit\nfrom base import Base\nclass Spec(Base): ...", "__spec__ = {'op': 'Spec'}")
    bench.plugin("class Spec: ...", "__spec__ = {'op': 'Spec'}", "_skipped.py")
    [case] = bench.cases(kernel_row(input_shapes="((1,), (1,), (1,))"))
    assert list(case.operator.inputs()) == ["left", "right", "input2"] and case.compare_hook


def test_the_declaration_nearest_to_the_case_file_counts(bench):
    for folder, factor in (("a", 2), ("b", 3)):
        bench.plugin(f"def golden(x): return x * {factor}", name=f"{folder}/golden.py")
    assert "pass only one" in bench.error(kernel_row())
    golden = compute(load_cases(bench.csv(kernel_row(), name="plugins/b/cases.csv"), [bench.plugins])[0])
    assert np.allclose(expected(golden), 3 * values(golden, "x"))


def test_a_plugin_that_raises_hangs_or_lacks_an_import_costs_only_its_own_cases(bench):
    plugins = {
        "raises": ("def golden(x): raise ValueError('bad axis')", "ValueError: bad axis"),
        "hangs": ("def golden(x):\n    while True: pass", "timed out"),
        "lacks": ("import no_such_library", "No module named 'no_such_library'"),
        "exits": ("def golden(x): raise SystemExit(3)", "SystemExit"),
        "exp": ("def golden(x:", "exp.py: SyntaxError"),  # and NumPy's `exp` must not stand in for it
        "works": ("def golden(x): return x + 1", None),
    }
    for op, (code, _) in plugins.items():
        bench.plugin(code, declaring(op), f"{op}.py")
    cases = bench.csv(*(kernel_row(op_name=op, testcase_name=op) for op in plugins))
    failed = pipeline.gen(cases, bench.folder / "golden.h5", plugins=bench.plugins, timeout=4).failed
    assert set(failed) == set(plugins) - {"works"}
    assert all(plugins[op][1] in cause for op, cause in failed.items())


def test_an_edited_sibling_makes_the_golden_anew(bench):
    bench.plugin("from helper import golden")
    cases, path = bench.csv(kernel_row()), bench.folder / "golden.h5"
    for factor in (2, 3):
        bench.write("plugins/helper.py", f"def golden(x): return x * {factor}")
        pipeline.gen(cases, path, plugins=bench.plugins)
        case = pipeline.load(path, case="case")
        assert np.allclose(case.expected["output0"], case.inputs["x"] * factor)


@pytest.mark.parametrize("declaration", ["__golden__ = dict(kernel={'op': 'golden'})", "__spec__ = {'op': 'Absent'}"])
def test_a_declaration_that_cannot_be_followed_is_named(bench, declaration):
    bench.plugin("def golden(x): return x", declaration)
    assert "golden.py" in bench.error(kernel_row())


def test_links_that_go_in_a_circle_are_passed_over(bench):
    bench.plugin("NAMED = 'loop'\ndef golden(x): return -x")
    for name, target in (("loop", "loop"), ("loop.py", "loop.py"), ("aclnn_loop.h", "aclnn_loop.h"), ("up", ".")):
        (bench.plugins / name).symlink_to(target)
    assert bench.error(kernel_row()) is None
    assert bench.error(e2e_row("aclnnNeg", "((2,), (2,))")) is None


@pytest.mark.parametrize("cells", [{}, {"precision_tolerances": "((0.001, 0.001),)"}])
def test_a_plugin_may_fill_one_array_at_every_call(bench, cells):
    bench.plugin("""
        KEPT = np.zeros((4, 8), np.float32)
        def golden(x, **kwargs):
            KEPT[...] = 2 * x
            return [KEPT]
    """)
    golden = bench.golden(kernel_row(**cells))
    [x], [y] = golden.inputs.values(), golden.outputs.values()
    np.testing.assert_array_equal(y.expected.values(), 2 * x.values())
