import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

import pipeline
from pipeline.core.dtypes import DTYPES, get_dtype
from pipeline.core.errors import GoldenError
from pipeline.core.tensors import Tensor
from pipeline.store.raw.files import file_bytes, read_tensor, write_tensor
from pipeline.store.raw.manifest import safe_names
from tests.core.build import case, output, write_golden

PAGE = (Path(__file__).parents[2] / "docs/harness.md").read_text()
EXAMPLE = dict(re.findall(r"```(csv|c|sh)\n(.*?)```", PAGE, re.DOTALL))
RESULT = Path("cases/add_tail/output/output0.bin")


@pytest.fixture(autouse=True)
def exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cases.csv").write_text(EXAMPLE["csv"])
    pipeline.gen("cases.csv", "golden.h5")
    return pipeline.export("golden.h5", "cases")


def harness(*folders):
    for folder in folders or Path("cases").glob("*/"):
        x, y = (np.fromfile(folder / f"input/input{i}.bin", "f4") for i in range(2))
        (x + y).tofile(folder / "output/output0.bin")


def imported(folder="cases", **options):
    return pipeline.import_("golden.h5", folder, "outputs.h5", **{"backend": "ascend", "chip": "a2"} | options)


def statuses():
    return {case.id: case.status.value for case in pipeline.compare("golden.h5", "outputs.h5").cases}


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_documented_c_harness_passes_and_a_wrong_one_fails():
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for operator, status in (("+", 0), ("-", 1)):
        Path("harness.c").write_text(EXAMPLE["c"].replace("a + b", f"a {operator} b"))
        run = subprocess.run(["sh", "-ec", EXAMPLE["sh"]], env=env, capture_output=True, text=True)
        assert run.returncode == status and "2 imported" in run.stdout, run.stdout + run.stderr


def test_the_outputs_bear_what_the_user_states():
    harness()
    assert imported(chip="Ascend950", kernel="add_custom", labels={"commit": "abc"}).ran == ("add_8x2048", "add_tail")
    result = pipeline.compare("golden.h5", "outputs.h5", require_labels={"commit": "abc"})
    assert result.passed and {(case.backend, case.chip, case.kernel) for case in result.cases} == {
        ("ascend", "950", "add_custom")
    }
    for options, cause in (({"chip": None}, "which chip"), ({"backend": "cpu"}, "for the ascend backend")):
        with pytest.raises(GoldenError, match=cause):
            imported(**options)
    assert not Path("outputs.h5").exists() and Path("outputs.h5.prev").exists()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (RESULT.unlink, "did not write"),
        (lambda: os.truncate(RESULT, 4000), "has 4,000 bytes"),
        (lambda: os.truncate(RESULT, 4032), "has 4,032 bytes"),
        (lambda: os.utime(RESULT, (0, 1e9)), "older than the export"),
        (lambda: np.zeros(1001, "f4").tofile("cases/add_tail/input/input0.bin"), "has changed since the export"),
    ],
)
def test_a_bad_file_makes_its_case_an_error(golden_cli, damage, cause):
    harness()
    damage()
    result = golden_cli("import", "golden.h5", "cases", "-o", "outputs.h5", "--backend", "ascend", "--chip", "a2")
    assert result.exit_code == 1 and cause in result.output
    assert statuses() == {"add_8x2048": "pass", "add_tail": "error"}


def test_yesterdays_files_do_not_stand_in_for_a_harness_that_crashed():
    harness()
    manifest = Path("cases/manifest.json").read_bytes()
    assert not imported().failed
    harness(Path("cases/add_8x2048"))
    Path("cases/manifest.json").write_bytes(manifest)  # copied back from the host
    assert "imported before" in imported().failed["add_tail"]
    assert statuses() == {"add_8x2048": "pass", "add_tail": "error"}
    assert len(imported().failed) == 2 and not imported(again=True).failed


def copy_without_times(source, target):
    shutil.copytree(source, target, copy_function=shutil.copyfile, dirs_exist_ok=True)


def test_a_plain_copy_does_not_make_old_outputs_new():
    harness()
    assert not imported().failed
    copy_without_times("cases", "copy")
    for _ in range(2):
        assert len(imported("copy").failed) == 2
    shutil.copytree("cases", "globbed", copy_function=shutil.copyfile, ignore=shutil.ignore_patterns(".*"))
    assert len(imported("globbed").failed) == 2
    harness(Path("copy/add_tail"))
    assert imported("copy").ran == ("add_tail",)
    shutil.copytree("cases", "faithful")
    harness(Path("faithful/add_tail"))
    assert imported("faithful").ran == ("add_tail",)


def test_what_release_0_1_imported_is_not_new():
    harness()
    times = {str(path.relative_to("cases")): path.stat().st_mtime_ns for path in Path("cases").glob("*/output/*")}
    Path("cases/.imported.json").write_text(json.dumps(times))
    assert len(imported().failed) == 2


def test_plain_copies_to_a_host_and_back():
    def round_trip(*, ran, export=False):
        if export:
            pipeline.export("golden.h5", "cases")
            copy_without_times("cases", "host")
        for name in ran:
            harness(Path("host", name))
        copy_without_times("host", "cases")
        return imported().ran

    both = ("add_8x2048", "add_tail")
    assert round_trip(export=True, ran=both) == both
    assert round_trip(ran=()) == ()
    assert round_trip(export=True, ran=both) == both
    assert round_trip(export=True, ran=["add_tail"]) == ("add_tail",)
    np.zeros(1001, "f4").tofile("host/add_tail/output/output0.bin")
    assert round_trip(ran=()) == ("add_tail",) and statuses()["add_tail"] == "fail"
    assert pipeline.show("outputs.h5").header.provenance.imported


@pytest.mark.parametrize(
    ("dtype", "format", "shape"), [("float16", "bin", (3, 2, 16, 16)), ("int4", "npy", (2, 2, 16, 32))]
)
def test_a_blocked_input_is_exported_as_the_device_holds_it(dtype, format, shape):
    weight = structs.replace(Tensor.from_values(np.arange(20 * 40).reshape(20, 40) % 7, dtype), format="FRACTAL_NZ")
    write_golden(
        Path("golden.h5"),
        [case(output(weight.values(), dtype, overwrites="w"), inputs={"w": weight}, allow_trivial=True)],
    )
    folder = pipeline.export("golden.h5", "blocked", format=format).cases["c"]
    [entry] = json.loads(Path("blocked/manifest.json").read_text())["cases"][0]["inputs"]
    assert (entry["format"], entry["shape"], entry["storage_shape"]) == ("FRACTAL_NZ", [20, 40], list(shape))
    held = np.load(folder / "input/w.npy") if format == "npy" else np.fromfile(folder / "input/w.bin", "f2")
    assert held.reshape(shape)[1, 1, 2, 3] == weight.values()[18, shape[-1] + 3]
    shutil.copyfile(folder / f"input/w.{format}", folder / f"output/y.{format}")
    imported("blocked")
    assert statuses() == {"c": "pass"}


def test_inputs_need_not_come_back():
    harness()
    shutil.rmtree("cases/add_tail/input")
    assert not imported().failed


def test_an_export_of_another_golden_file_is_refused_but_not_for_a_tolerance():
    harness()
    Path("cases.csv").write_text(
        EXAMPLE["csv"].replace("dtypes\n", "dtypes,absolute_precision\n").replace("32\n", "32,0.1\n")
    )
    pipeline.gen("cases.csv", "golden.h5")
    assert not imported().failed
    pipeline.gen("cases.csv", "golden.h5", seed=5)
    with pytest.raises(GoldenError, match="was not exported from"):
        imported()


def test_the_outputs_of_an_earlier_export_are_kept_but_never_imported():
    harness()
    before = RESULT.read_bytes()
    assert pipeline.export("golden.h5", "cases", select=pipeline.Selection(patterns="add_8*")).moved_aside == 2
    harness(Path("cases/add_8x2048"))
    imported()
    assert statuses() == {"add_8x2048": "pass", "add_tail": "missing"}
    pipeline.export("golden.h5", "cases")
    assert len(imported().failed) == 2 and Path(f"{RESULT}.prev").read_bytes() == before


def test_a_filtered_import_does_not_drop_other_results():
    harness()
    imported()
    with pytest.raises(GoldenError, match="--force"):
        imported(select=pipeline.Selection(patterns="add_tail"))
    assert set(statuses().values()) == {"pass"}


@pytest.mark.parametrize("name", ["input/input0.bin", "output/output0.bin", "manifest.json"])
def test_an_export_never_replaces_a_users_file(name):
    mine = Path("sample", name)
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    one = {"flat": True, "select": pipeline.Selection(patterns="add_tail")}
    with pytest.raises(GoldenError, match=name):
        pipeline.export("golden.h5", "sample", **one)
    assert [path for path in Path("sample").rglob("*") if path.is_file()] == [mine] and mine.read_text() == "mine"
    mine.rename("sample/main.cpp")
    for _ in range(2):
        pipeline.export("golden.h5", "sample", **one)
    harness(Path("sample"))
    assert imported("sample").ran == ("add_tail",) and Path("sample/main.cpp").read_text() == "mine"


def test_an_interrupted_export_is_not_imported_and_can_be_repeated(monkeypatch):
    harness()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("pipeline.store.raw.exporting.write_tensor", lambda *_: 1 / 0)
        pipeline.export("golden.h5", "cases")
    with pytest.raises(GoldenError, match="interrupted"):
        imported()
    assert len(pipeline.export("golden.h5", "cases").cases) == 2


def test_neither_an_id_nor_a_manifest_leads_out_of_the_folder():
    Path("cases.csv").write_text(EXAMPLE["csv"].replace("add_tail", "../outside"))
    pipeline.gen("cases.csv", "golden.h5")
    assert pipeline.export("golden.h5", "cases").cases["../outside"].resolve().parent == Path("cases").resolve()
    manifest = json.loads(Path("cases/manifest.json").read_text())
    manifest["cases"][0]["outputs"][0]["file"] = "../cases.csv"
    Path("cases/manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(GoldenError, match="outside the folder"):
        pipeline.export("golden.h5", "cases")


def test_npy_files_and_products():
    Path("cases.csv").write_text(
        EXAMPLE["csv"].replace("dtypes\n", "dtypes,soc_series\n").replace("32\n", "32,Ascend950\n", 1)
    )
    pipeline.gen("cases.csv", "golden.h5")
    folder = pipeline.export("golden.h5", "cases", format="npy").cases["add_tail"]
    total = np.load(folder / "input/input0.npy") + np.load(folder / "input/input1.npy")
    np.save(folder / "output/output0.npy", total.astype("f8"))
    assert "float64" in imported().failed["add_tail"]
    np.save(folder / "output/output0.npy", total)
    imported()
    assert statuses() == {"add_8x2048": "skipped", "add_tail": "pass"}


@given(st.sets(st.text("aA./0 -\0中", min_size=1, max_size=4) | st.just("manifest.json"), max_size=12))
def test_file_names_are_safe_and_distinct(names):
    safe = safe_names(names).values()
    assert len({name.lower() for name in safe} - {"manifest.json"}) == len(names)
    assert all(re.fullmatch(r"\w[\w.=+@-]*", name, re.ASCII) for name in safe)


@given(st.sampled_from(list(DTYPES.values())), st.lists(st.integers(0, 3), max_size=2), st.sampled_from(["bin", "npy"]))
def test_a_tensor_survives_its_file(dtype, shape, format):
    bits_shape = shape + [2] * dtype.paired
    bits = (np.arange(np.prod(bits_shape, dtype=int)) * 5 + 1) % 2 ** min(dtype.bits, 7)
    tensor, path = Tensor.from_bits(bits.astype(dtype.storage).reshape(bits_shape), dtype), Path(f"tensor.{format}")
    write_tensor(path, tensor)
    assert read_tensor(path, dtype, tuple(shape)).data.digest == tensor.data.digest
    assert format == "npy" or path.stat().st_size == file_bytes(dtype, tuple(shape), format)


def test_four_bit_elements_are_packed_low_half_first():
    write_tensor(Path("x.bin"), Tensor.from_values([1, -2, 7], get_dtype("int4")))
    assert Path("x.bin").read_bytes() == b"\xe1\x07"
