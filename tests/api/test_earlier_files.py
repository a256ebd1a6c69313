"""What becomes of outputs and reports that are already there."""

import json
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline import GoldenError, Selection
from pipeline.core.selection import ids_digest
from pipeline.store import GOLDEN, Writer, set_aside
from tests.report.samples import golden_case, origin, outcome, write

KERNELS = "import torch\ndef fft_c2c(x):\n    return torch.fft.fft(x)\n"
LAUNCH = {"backend": "cpu", "kernels": "kernels.py", "in_process": True}
REPORTS = [word for name in ("json", "junit", "markdown", "csv", "html") for word in (f"--{name}", f"r.{name}")]
COMPARE = ["compare", "golden.h5", "outputs.h5"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases = [f"{{id: {name}, op: fft_c2c, params: {{shape: [1, 4]}}}}" for name in "abc"]
    Path("suite.yaml").write_text(f"cases: [{', '.join(cases)}]")
    Path("kernels.py").write_text(KERNELS)


@pytest.fixture
def green(golden_cli):
    cases = [golden_case(name) for name in "abc"]
    write(Path("golden.h5"), cases)
    write(Path("outputs.h5"), [outcome(case) for case in cases])
    assert golden_cli(*COMPARE, *REPORTS).exit_code == 0


def held(path):
    return "".join(case.id for case in pipeline.show(path).cases)


def statuses():
    return [case.status.value for case in pipeline.compare("golden.h5", "outputs.h5", allow_backends="cpu").cases]


def launch(pattern=None, **options):
    return pipeline.exec("golden.h5", "outputs.h5", select=Selection(patterns=pattern or ()), **LAUNCH | options)


def run(pattern=None, **options):
    return pipeline.run("suite.yaml", ".", select=Selection(patterns=pattern or ()), **LAUNCH | options)


@pytest.mark.parametrize(
    "mistake",
    [["--bogus"], ["--rtol", "x"], ["--expect-chips", ""], ["--expect-chips"], ["--expect-chips=", "-v"], ["-k", " "]]
    + [[option, ""] for option in ("--standard", "--known-failures", "--baseline", "--plugin", "--previous")]
    + [["--expect-chips", "a2,"], ["--require-label", "commit="], ["--expect-chips", "--verbose"], ["--verbose=1"]],
)
def test_a_usage_error_turns_every_report_red(green, golden_cli, mistake):
    before = Path("golden.h5").read_bytes(), Path("outputs.h5").read_bytes()
    words = [*REPORTS, *mistake] if "--verbose=1" in mistake else [*mistake, *REPORTS]
    assert golden_cli(*COMPARE, *words).exit_code == 2
    report = json.loads(Path("r.json").read_text())
    assert (report["verdict"], len(report["problems"])) == ("fail", 1)
    assert 'errors="1"' in Path("r.junit").read_text() and "PASS" not in Path("r.html").read_text()
    assert (Path("golden.h5").read_bytes(), Path("outputs.h5").read_bytes()) == before


def test_a_misspelt_command_turns_them_red_too(green, golden_cli):
    assert golden_cli("comapre", *COMPARE[1:], *REPORTS).exit_code == 2
    assert json.loads(Path("r.json").read_text())["verdict"] == "fail"


@pytest.mark.parametrize("option", ["expect_chips", "standard", "baseline", "known_failures", "previous", "plugins"])
def test_python_refuses_empty_values_too(green, option):
    with pytest.raises(GoldenError, match="empty value"):
        pipeline.compare("golden.h5", "outputs.h5", **{option: ""})


@pytest.mark.parametrize(
    "words",
    [
        "exec golden.h5 -o outputs.h5 --bogus",
        "exec -o outputs.h5",
        "exec golden.h5 --output=outputs.h5 --backend npu",
        "exec golden.h5 -o outputs.h5 --kernels= --backend cpu",
        "exec golden.h5 -o outputs.h5 -k typo",
        "import golden.h5 cases -o outputs.h5",
        "import golden.h5 absent -o outputs.h5 --backend cpu",
        "merge absent.h5 -o outputs.h5",
        "merge golden.h5 -o outputs.h5",
        "run kernels.py -o .",
        "run suite.yaml -o . --repeat x",
        "run suite.yaml -o . --rtol 1",
        "run suite.yaml -o . --csv kernels.py",
    ],
)
def test_a_command_that_fails_sets_outputs_aside_and_leaves_goldens(green, golden_cli, words):
    before = Path("golden.h5").read_bytes(), Path("outputs.h5").read_bytes()
    assert golden_cli(*words.split()).exit_code == 2
    assert not Path("outputs.h5").exists()
    assert (Path("golden.h5").read_bytes(), Path("outputs.h5.prev").read_bytes()) == before


@pytest.mark.parametrize(
    "words",
    [
        "merge outputs.h5 -o outputs.h5 --bogus",
        "merge outputs.h5 absent.h5 -o outputs.h5",
        "exec outputs.h5 -o golden.h5 --bogus",
        "gen suite.yaml -o outputs.h5 --bogus",
        "merge absent.h5 -o golden.h5",
    ],
)
def test_an_input_or_a_golden_file_is_never_set_aside(green, golden_cli, words):
    assert golden_cli(*words.split()).exit_code == 2
    assert sorted(path.name for path in Path().glob("*.h5*")) == ["golden.h5", "outputs.h5"]


def test_a_typo_and_any_number_of_filtered_runs_keep_the_full_results():
    run()
    with pytest.raises(GoldenError, match="nothing selected"):
        launch("typo")
    for pattern in "aabb":
        set_aside("outputs.h5")
        launch(pattern)
    assert [held(path) for path in sorted(Path().glob("outputs.h5*"))] == ["b", "abc", "a", "b"]
    launch()
    assert [held(path) for path in sorted(Path().glob("outputs.h5*"))] == ["abc", "abc", "b"]


def test_a_changing_suite_does_not_pile_up_earlier_files():
    for name in "abcdef":
        write(Path("outputs.h5"), [outcome(golden_case(name))])
    assert [held(path) for path in sorted(Path().glob("outputs.h5*"))] == ["f", "e"]


@pytest.mark.parametrize("stage", ["gen", "exec", "run"])
def test_a_filtered_run_spares_an_interrupted_full_one(monkeypatch, stage):
    def interrupt(*_):
        raise KeyboardInterrupt

    def gen(pattern=None):
        return pipeline.gen("suite.yaml", "golden.h5", select=Selection(patterns=pattern or ()))

    command = {"gen": gen, "exec": launch, "run": run}[stage]
    commit = Writer.commit
    if stage == "exec":
        gen()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            Writer,
            "commit",
            lambda *args: commit(*args) if stage == "run" and not Path("golden.h5").exists() else interrupt(),
        )
        command()
    command("a")
    assert len(gen().reused) == 3 if stage == "gen" else launch(resume=True).resumed == 3
    assert not list(Path().glob("*.partial"))


def test_a_finished_run_is_not_resumed():
    run()
    assert launch(resume=True).resumed == 0


@pytest.mark.parametrize("kind", [GOLDEN, None])
def test_merge_drops_other_cases_only_with_force(kind):
    def records(name):
        return [golden_case(name) if kind else outcome(golden_case(name))]

    parts = [
        write(Path(f"{i}.h5"), records(n), origin(), shard=(i, 2), whole=ids_digest("ab"))
        for i, n in enumerate("ab", 1)
    ]
    write(Path("whole.h5"), records("z"))
    with pytest.raises(GoldenError, match="--force"):
        pipeline.merge(parts, "whole.h5")
    assert held("whole.h5") == "z"
    for force in (True, False):
        assert pipeline.merge(parts, "whole.h5", force=force).cases == ("a", "b")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("csv", "testcase_name,op_name\na,add\n"),
        ("json", '{"cases": []}'),
        ("markdown", "# My project\n"),
        ("junit", "<project/>"),
        ("html", "<!doctype html><title>Home</title>"),
    ],
)
def test_a_report_replaces_only_a_report(green, golden_cli, name, content):
    assert golden_cli(*COMPARE, *REPORTS).exit_code == 0
    Path(f"r.{name}").write_text(content)
    done = golden_cli(*COMPARE, *REPORTS)
    assert (done.exit_code, Path(f"r.{name}").read_text()) == (2, content)
    assert all("not a report" in path.read_text() for path in Path().glob("r.*") if path.suffix != f".{name}")


def test_a_report_behind_a_link_is_replaced_and_the_link_stays(green, golden_cli):
    Path("link.xml").symlink_to("r.junit")
    assert golden_cli(*COMPARE, "--junit", "link.xml", "--bogus").exit_code == 2
    assert Path("link.xml").is_symlink() and 'errors="1"' in Path("r.junit").read_text()


@pytest.mark.parametrize("mistake", [["--bogus"], ["-k", "typo"], ["--junit", "r.json"]])
def test_only_a_verdict_replaces_the_previous_report(green, golden_cli, mistake):
    before = Path("r.json").read_bytes()
    assert golden_cli(*COMPARE, "--previous", "r.json", "--json", "r.json", *mistake).exit_code == 2
    assert Path("r.json").read_bytes() == before
    assert golden_cli(*COMPARE, "--previous", "r.json", "--json", "r.json", "-k", "a").exit_code == 0
    assert Path("r.json").read_bytes() != before


def test_a_filtered_run_keeps_the_other_cases_and_knows_when_they_are_stale():
    run()
    assert [case.id for case in run("b").cases] == ["b"]
    assert statuses() == ["pass", "pass", "pass"]
    Path("kernels.py").write_text("def (")
    with pytest.raises(GoldenError, match="cannot load"):
        run("b")
    Path("kernels.py").write_text(KERNELS + "# edited\n")
    assert run("b").passed
    assert statuses() == ["stale", "pass", "stale"]
    assert run("c").passed
    assert statuses() == ["stale", "pass", "pass"]
    Path("suite.yaml").write_text(Path("suite.yaml").read_text().replace("[1, 4]}}]", "[1, 8]}}]"))
    assert run("a").passed
    assert statuses() == ["pass", "pass", "stale"]
    assert run("a", force=True).passed
    assert (held("golden.h5"), held("outputs.h5"), held("outputs.h5.prev")) == ("a", "a", "abc")


def test_editing_and_rerunning_one_case_at_a_time_does_not_pile_up_files():
    run()
    whole = Path("outputs.h5").read_bytes()
    for name in "abca":
        Path("kernels.py").write_text(f"{KERNELS}# for {name}\n")
        run(name)
    assert sorted(path.name for path in Path().glob("outputs.h5.*")) == ["outputs.h5.prev", "outputs.h5.prev.2"]
    assert Path("outputs.h5.prev").read_bytes() == whole


def test_run_has_a_default_folder_which_a_usage_error_clears_too(golden_cli):
    words = ["run", "suite.yaml", "--backend", "cpu", "--in-process"]
    assert golden_cli(*words).exit_code == 0
    assert golden_cli(*words, "--bogus").exit_code == 2
    assert sorted(path.name for path in Path("golden-run").iterdir()) == ["golden.h5", "outputs.h5.prev"]


def test_runs_timeout_is_for_launches_only(monkeypatch):
    asked = []
    monkeypatch.setattr("pipeline.api.gen.Local", lambda **given: asked.append(given["timeout"]) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(timeout=0.5)
    assert asked == [600]


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.0.0", reason="NumPy 1 has no such arrays")
def test_an_output_with_more_axes_than_hdf5_stores_is_its_cases_error():
    Path("kernels.py").write_text(KERNELS.replace("fft(x)", "fft(x).reshape([1] * 32 + [4])"))
    assert {(case.status.value, "33 axes" in case.reason) for case in run().cases} == {("error", True)}
