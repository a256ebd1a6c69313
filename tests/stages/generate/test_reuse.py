import h5py
import numpy as np
import pytest

from pipeline.core.selection import Selection
from pipeline.core.tolerance import Tolerance
from pipeline.stages.generate import batches, recipe

LOOSE, LOOSER = ({"tolerance": {"rtol": limit, "atol": limit}} for limit in (1e-3, 1e-2))
FROM_FILE = {"inputs": {"x": {"file": "x.npy"}}}


@pytest.mark.parametrize(
    "change",
    [
        {"params": {"shape": [2, 8], "forward": False}},
        {"seed": 1},
        {"inputs": {"x": {"dist": "normal", "std": 2}}},
        {"accumulator": "float16"},
    ],
)
def test_only_the_changed_case_is_computed(project, change):
    assert project.gen({"a": {}, "b": {}, "c": {}}).reused == ()
    assert project.gen({"a": {}, "b": change, "c": {}}).reused == ("a", "c")


def test_labels_and_tolerances_change_without_computing(project):
    project.gen({"a": {"tags": ["old"], "allow_trivial": True}})
    labels = {"tags": ["new"], "description": "text", "products": ["a2"], "overflow": "saturate"}
    assert project.gen({"a": labels | LOOSE}).reused == ("a",)
    assert project.gen({"a": labels | LOOSER}).reused == ("a",)
    case = project.read()["a"]
    assert (case.tags, case.description, case.products, case.overflow) == (("new",), "text", ("a2",), "saturate")
    assert (case.outputs["y"].tolerance.options["rtol"], case.allow_trivial) == (1e-2, False)


def test_a_removed_tolerance_is_gone(project):
    project.gen({"a": LOOSE})
    project.gen({"a": {}})
    assert project.read()["a"].outputs["y"].tolerance == Tolerance()


def test_an_input_file_counts_by_its_content(project):
    np.save(project.folder / "x.npy", np.ones((2, 8), "c8"))
    project.gen({"a": FROM_FILE})
    np.save(project.folder / "x.npy", np.ones((2, 8), "c8"))
    assert project.gen().reused == ("a",)
    np.save(project.folder / "x.npy", np.full((2, 8), 2, "c8"))
    assert project.gen().reused == ()


def test_a_file_edited_during_the_run_spoils_reuse(project, monkeypatch):
    compute, path = batches.compute, project.folder / "x.npy"
    np.save(path, np.ones((2, 8), "c8"))
    with monkeypatch.context() as patch:
        patch.setattr(batches, "compute", lambda case: np.save(path, np.full((2, 8), 2, "c8")) or compute(case))
        project.gen({"a": FROM_FILE})
    np.save(path, np.ones((2, 8), "c8"))
    assert project.gen().reused == ()


def test_other_source_or_library_versions_spoil_reuse(project, monkeypatch):
    source = project.folder / "package" / "ops" / "operator.py"
    source.parent.mkdir(parents=True)
    source.write_text("1")
    monkeypatch.setattr(recipe.pipeline, "__file__", str(project.folder / "package" / "__init__.py"))
    monkeypatch.setattr(recipe, "_environment", recipe._environment.__wrapped__)
    project.gen({"a": {}})
    assert project.gen().reused == ("a",)
    source.write_text("2")
    assert project.gen().reused == ()
    newer = project.folder / "site" / "numpy-99.0.dist-info"
    newer.mkdir(parents=True)
    (newer / "METADATA").write_text("Name: numpy\nVersion: 99.0\n")
    monkeypatch.syspath_prepend(newer.parent)
    assert project.gen().reused == ()


@pytest.mark.parametrize("tensor", ["inputs/x", "expected/y"])
def test_a_damaged_case_is_computed_again(project, tensor):
    project.gen({"a": {}, "b": {}})
    digests = project.digests()
    with h5py.File(project.golden) as file:
        offset = file[f"cases/a/{tensor}"].id.get_offset()
    content = bytearray(project.golden.read_bytes())
    content[offset] ^= 1
    project.golden.write_bytes(content)
    assert project.gen().reused == ("b",)
    assert project.digests() == digests


def test_an_interrupted_run_continues(project, monkeypatch):
    compute = batches.compute

    def until_c(case):
        if case.id == "c":
            raise KeyboardInterrupt
        return compute(case)

    project.gen({"old": {}})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(batches, "compute", until_c)
        project.gen({name: {} for name in "abcd"})
    assert list(project.read()) == ["old"]
    assert project.gen().reused == ("a", "b")
    assert list(project.read()) == list("abcd")


def test_a_filtered_run_can_keep_the_others_and_marks_those_that_changed(project):
    project.gen({"a": {}, "b": {}, "c": {}, "gone": {}})
    cases = {"a": {"seed": 1}, "b": {"seed": 1}, "c": {"tags": ["new"]}}
    assert list(project.gen(cases, select=Selection(patterns="a"), keep_others=True).sizes) == ["a"]
    stored = project.read()
    assert {name: bool(case.stale) for name, case in stored.items()} == {
        "a": False,
        "b": True,
        "c": False,
        "gone": True,
    }
    assert stored["c"].tags == ("new",) and project.gen().reused == ("a", "c")


def test_an_exploration_of_which_nothing_is_left_is_an_error(project):
    hidden = {"explore": {"cases": 2, "params": {"forward": [True, False]}}, "tolerance": {"rtol": 0, "atol": 1e9}}
    result = project.gen({"a": hidden})
    [cause] = result.failed.values()
    assert "no explored case is left: it is weak" in cause and len(result.left_out) == 1
