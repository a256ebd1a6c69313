"""show, extract, merge and load."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import pipeline
from pipeline import GoldenError, Selection
from pipeline.core.selection import ids_digest
from pipeline.core.tensors import Tensor, View
from pipeline.store import GOLDEN, OUTPUTS
from tests.report.samples import HOSTILE, damage, golden_case, origin, outcome, write


def statuses(golden, outputs):
    return {(case.id, case.chip): case.status.value for case in pipeline.compare(golden, outputs).cases}


def words(run):
    return " ".join(run.output.split())


def test_show_lists_either_kind(pair, golden_cli):
    golden = words(golden_cli("show", "golden.h5", "--op", "double"))
    assert "good double golden 2.05 kB bad double golden 2.05 kB 2 cases" in golden
    outputs = words(golden_cli("show", "outputs.h5"))
    assert "chip a2" in outputs
    assert "crashed other error" in outputs


def test_show_a_case(pair, golden_cli):
    x = pair["bad"].inputs["x"].values()
    golden = words(golden_cli("show", "golden.h5", "bad"))
    assert "y: float32[8, 32], element-wise, standard auto" in golden
    assert f"inputs/x: float32[8, 32], 1.02 kB {x[0, 0]:.5g}," in golden
    assert f"from {x.min():.3g} to {x.max():.3g}" in golden
    assert "status error: SIGSEGV" in words(golden_cli("show", "outputs.h5", "crashed"))


def test_show_names_what_is_wrong(pair, golden_cli):
    damage(Path("golden.h5"), pair["bad"].inputs["x"])
    for arguments, cause in (
        (["golden.h5", "bad"], "does not match its digest"),
        (["golden.h5", "goood"], "did you mean 'good'"),
        (["outputs.h5", "--tag", "smoke"], "holds no tags"),
    ):
        run = golden_cli("show", *arguments)
        assert run.exit_code == 2
        assert cause in run.output


@pytest.mark.parametrize("text", HOSTILE)
def test_show_keeps_hostile_text_as_text(tmp_path, golden_cli, text):
    case = golden_case(text, description=text, op=text)
    files = write(tmp_path / "g.h5", [case]), write(tmp_path / "o.h5", [outcome(case, log=text, kernel=text)])
    for run in (golden_cli("show", file, *asked) for file in files for asked in ([], [text])):
        assert run.exit_code == 0
        assert all(line.replace("　", " ").isprintable() and len(line) <= 80 for line in run.output.split("\n"))


@pytest.mark.parametrize("options", [[], ["--compress"]])
def test_extract_keeps_the_failed_cases_and_they_fail_alike(pair, golden_cli, options):
    assert golden_cli("extract", "golden.h5", "outputs.h5", "-o", "failed", *options).exit_code == 0
    assert sorted(path.name for path in Path("failed").iterdir()) == ["golden.h5", "outputs.h5"]
    whole, part = (pipeline.compare(f"{folder}/golden.h5", f"{folder}/outputs.h5") for folder in (".", "failed"))
    assert [(case.id, case.status, case.outputs, case.log) for case in part.cases] == [
        (case.id, case.status, case.outputs, case.log) for case in whole.cases[1:]
    ]
    assert part.files[0].provenance == whole.files[0].provenance


def test_extract_takes_chosen_cases_or_those_of_a_report(pair, golden_cli):
    assert pipeline.extract("golden.h5", "outputs.h5", output="a", select=Selection(tags="smoke")).cases == ("good",)
    golden_cli("compare", "golden.h5", "outputs.h5", "--rtol", "0.6", "--atol", "0", "--json", "loose.json")
    assert pipeline.extract("golden.h5", "outputs.h5", output="b", report="loose.json").cases == ("crashed",)


def test_extract_writes_nothing_if_nothing_failed(pair, golden_cli):
    write(Path("right.h5"), [outcome(case) for case in pair.values()])
    run = golden_cli("extract", "golden.h5", "right.h5", "-o", "failed")
    assert (run.exit_code, run.output) == (0, "No case failed, so nothing was written.\n")
    assert not Path("failed").exists()


def test_extract_keeps_a_chip_on_which_the_cases_are_missing(pair):
    other = write(Path("950.h5"), [outcome(pair["good"])], origin("950"))
    part = pipeline.extract("golden.h5", ["outputs.h5", other], output="failed")
    whole = statuses("golden.h5", ["outputs.h5", other])
    assert statuses(part.golden, part.outputs) == {key: status for key, status in whole.items() if key[0] != "good"}


def test_inputs_only_drops_the_goldens_but_not_the_inputs_identity(pair):
    light = pipeline.extract("golden.h5", output="inputs.h5", inputs_only=True).golden
    for case in pipeline.show(light).cases:
        assert list(case.tensors()) == ["inputs/x"]
        assert case.inputs_digest() == pair[case.id].inputs_digest()
        assert not case.recipe
    with pytest.raises(GoldenError, match="inputs only"):
        pipeline.compare(light, "outputs.h5")


def test_extract_replaces_nothing_else_unless_forced(pair):
    with pytest.raises(GoldenError, match="also an input"):
        pipeline.extract("golden.h5", "outputs.h5", output=".", force=True)
    pipeline.extract("golden.h5", output="other")
    before = Path("other/golden.h5").read_bytes()
    with pytest.raises(GoldenError, match="other case"):
        pipeline.extract("golden.h5", "outputs.h5", output="other")
    with pytest.raises(GoldenError, match="other data"):
        pipeline.extract("golden.h5", output="other", inputs_only=True)
    assert Path("other/golden.h5").read_bytes() == before
    for force in (True, False):
        assert pipeline.extract("golden.h5", "outputs.h5", output="other", force=force).cases == ("bad", "crashed")


def test_extract_leaves_no_half_of_a_pair_when_the_source_is_damaged(pair):
    damage(Path("outputs.h5"), outcome(pair["bad"], 3).results[0]["y"])
    with pytest.raises(GoldenError, match="damaged"):
        pipeline.extract("golden.h5", "outputs.h5", output="part", select=Selection(patterns="bad"))
    assert not list(Path("part").glob("*.h5"))


def shard(number, names, *, kind=OUTPUTS, count=3, whole="abc", name=None, **made):
    cases = [golden_case(name) for name in names]
    records = cases if kind is GOLDEN else [outcome(case) for case in cases]
    path = Path(name or f"{kind.name}-{number}.h5")
    return write(path, records, origin(**made), kind=kind, shard=(number, count), whole=ids_digest(whole))


def test_merged_shards_compare_like_one_file(tmp_path, monkeypatch, golden_cli):
    monkeypatch.chdir(tmp_path)
    for kind in (GOLDEN, OUTPUTS):
        parts = [shard(3, "", kind=kind), shard(1, "ca", kind=kind), shard(2, "b", kind=kind, created="2020", host="b")]
        assert golden_cli("merge", *parts, "-o", f"{kind.name}.h5", "--compress").exit_code == 0
    assert statuses("golden.h5", "outputs.h5") == {(name, "a2"): "pass" for name in "abc"}
    header = pipeline.show("outputs.h5").header
    assert (header.plan.shard, header.provenance.created, header.provenance.host) == (None, "2020", "b, runner")


@pytest.mark.parametrize(
    ("third", "cause"),
    [
        (None, "shard 3/3 is missing"),
        ({"number": 2}, "overlap: both are shard 2/3"),
        ({"names": "b"}, "overlap or leave a gap"),
        ({"names": "bc"}, "overlap or leave a gap"),
        ({"count": 4}, "one of 3 shards, but third.h5 is one of 4"),
        ({"whole": "abcd"}, "different sets"),
        ({"kind": GOLDEN}, "third.h5 is a golden file"),
        ({"chip": "cpu"}, "different backends"),
        ({"chip": "950"}, "different chips"),
        ({"labels": {"commit": "old"}}, "has none, but third.h5 has commit=old"),
        ({"code_digest": "other"}, "different kernel code"),
        ({"versions": {"numpy": "1"}}, "has numpy=2, but third.h5 has numpy=1"),
    ],
)
def test_merge_refuses(tmp_path, monkeypatch, third, cause):
    monkeypatch.chdir(tmp_path)
    parts = [shard(1, "a"), shard(2, "b")]
    parts += [shard(**{"number": 3, "names": "c", "name": "third.h5"} | third)] if third else []
    with pytest.raises(GoldenError, match=cause):
        pipeline.merge(parts, "merged.h5")
    assert not list(Path().glob("merged*"))


def test_merge_refuses_a_golden_shard_of_another_seed(tmp_path):
    (suite := tmp_path / "s.yaml").write_text(
        "cases: [{id: a, op: fft_c2c, params: {shape: [1, 4]}, sweep: {forward: [true, false]}}]"
    )
    shards = [pipeline.gen(suite, tmp_path / f"{i}.h5", shard=(i, 2), seed=i).path for i in (1, 2)]
    with pytest.raises(pipeline.GoldenError, match="different suites"):
        pipeline.merge(shards, tmp_path / "whole.h5")


def test_merge_refuses_a_file_that_is_no_shard(pair):
    with pytest.raises(GoldenError, match="not a shard"):
        pipeline.merge("outputs.h5", "merged.h5")


def test_load_and_show_know_every_kind_of_tensor(tmp_path, golden_cli):
    inputs = {
        "half": Tensor.from_values([1.5, np.nan], "bfloat16"),
        "pair": Tensor.from_values([1 + 2j], "complex32"),
        "absent": None,
        "list": [Tensor.from_values(-3, "int4"), None, Tensor.from_values([], "bool")],
        "view": Tensor.from_bits(np.arange(6, dtype=np.int32), "int32", View((2,), (3,), 1)),
    }
    case = golden_case("all", inputs=inputs)
    results = [{"y": Tensor.from_values([value], "float16")} for value in (1, 2)]
    files = write(tmp_path / "g.h5", [case]), write(tmp_path / "o.h5", [outcome(case, results=results)])
    loaded = pipeline.load(*files, case="all")
    got = loaded.inputs
    assert (got["half"].dtype, got["half"][0]) == (ml_dtypes.bfloat16, 1.5)
    assert (got["pair"].tolist(), got["absent"], got["view"].tolist()) == ([1 + 2j], None, [1, 4])
    assert (got["list"][0].dtype, int(got["list"][0]), got["list"][1]) == (ml_dtypes.int4, -3, None)
    np.testing.assert_array_equal(loaded.expected["y"], case.outputs["y"].expected.values())
    assert (loaded.actual["y"].dtype, loaded.actual["y"][0], loaded.repeats[0]["y"][0]) == (np.float16, 1, 2)
    assert "1.5, nan from 1.5 to 1.5, and 1 NaN or infinite" in words(golden_cli("show", files[0], "all"))


def test_load_explains_an_empty_result_and_refuses_a_stale_one(pair):
    crashed = pipeline.load("golden.h5", "outputs.h5", case="crashed")
    assert (crashed.actual, crashed.reason, list(crashed.inputs)) == ({}, "SIGSEGV", ["x"])
    with pytest.raises(GoldenError, match="stale"):
        pipeline.load(write(Path("new.h5"), [golden_case("bad", seed=1)]), "outputs.h5", case="bad")
