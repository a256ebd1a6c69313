import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import GoldenError
from pipeline.core.notation import printable
from pipeline.core.results import Status
from pipeline.report import write_reports
from pipeline.stages.compare.known import excuse
from pipeline.stages.compare.previous import since
from tests.report.samples import comparison, result, right


@pytest.fixture
def excused(tmp_path):
    def apply(text, *cases, others=()):
        (tmp_path / "known.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return excuse(comparison(*cases), tmp_path / "known.txt", {*(case.id for case in cases), *others})

    return apply


@pytest.mark.parametrize("status", [status.value for status in Status])
def test_only_fail_and_error_are_excused(excused, status):
    after = excused("a: bug 12", result("a", status))
    assert after.cases[0].status.value == status
    assert after.cases[0].known_failure == ("bug 12" if status in ("fail", "error") else None)
    assert after.passed == (status not in ("stale", "missing", "inconclusive"))
    assert bool(after.notes) == (status not in ("fail", "error", "skipped"))


@pytest.mark.parametrize(
    "text",
    [
        "fft.n=8: 尾块 bug",
        "\ufeff# why these fail\r\n\r\n  fft.n=8 :  尾块 bug  \r\n",
        "fft.n=8：尾块 bug",
        "fft.n=8：尾块 bug".encode("gbk"),
        "fft.n=8：尾块 bug\r\n".encode("utf-16"),
        "fft.n=8:\xa0尾块\xa0bug",
        "fft.n=8  # 尾块 bug",
        "fft.n=8 尾块 bug",
        "fft.n=8\t尾块 bug",
        ";;\nfft.n=8;尾块 bug;;\n",
        '"fft.n=8","尾块 bug"',
        "- fft.n=8: '尾块 bug'",
        '{\n  "fft.n=8": "尾块 bug"\n}',
    ],
)
def test_lines_as_people_write_them(excused, text):
    after = excused(text, result("fft.n=8", "fail"), result("fft", "fail"))
    assert [case.known_failure for case in after.cases] == ["尾块 bug", None]
    assert not after.notes


@given(st.text(st.characters(codec="utf-8"), max_size=20).map(lambda middle: f"a{middle}z"))
def test_any_id_can_be_listed_as_reports_print_it(excused, name):
    after = excused(f"{printable(name)}: see: #12, soon", result(name, "fail"), result("a", "fail"))
    assert [case.known_failure for case in after.cases] == ["see: #12, soon", None]


def test_an_entry_for_one_chip_does_not_excuse_another(excused):
    after = excused("a on 950: bug", result("a", "fail", "950"), result("a", "fail", "a2"))
    assert [case.blocking for case in after.cases] == [False, True]


def test_entries_that_pass_or_match_no_case_are_reported_but_not_those_filtered_out(excused):
    after = excused(
        "fixed: bug\nfft 1d: bug\nelsewhere: bug", result("fixed"), result("fft", "fail"), others=["elsewhere"]
    )
    assert not after.passed
    typo, fixed = after.notes
    assert "known.txt:2: this known failure matches no case: unknown case 'fft 1d'; did you mean 'fft'?" in typo
    assert "it passes on a2" in fixed


def test_a_line_needs_a_reason(excused):
    with pytest.raises(GoldenError, match=r"known\.txt:1: .* needs a reason"):
        excused("a:", result("a", "fail"))


@pytest.mark.parametrize(
    "line",
    [
        *("a on 950 overflows", "a 950 overflows", "a overflows on A2", "a only on 910B fails", "a (950) overflows"),
        *("a,950,overflows", "a\t950\toverflows", "a, on 950, overflows", "a: on 950: overflows", "a: 950"),
        *("a, on 950 it overflows", "a on 950, a2: overflows", "a b overflows", "c on 950: overflows"),
    ],
)
def test_an_ambiguous_line_is_an_error(excused, line):
    with pytest.raises(GoldenError, match=r"known\.txt:1: .* `ID on CHIP: why it fails`"):
        excused(line, result("a", "fail", "950"), result("a", "fail", "a2"), others=["a b", "c", "c on 950"])


@pytest.mark.parametrize(
    ("line", "chips"),
    [
        ("a: overflows, worst on 950", {"950", "a2"}),
        ("a: on 950 and a2 alike", {"950", "a2"}),
        ("a: 950 rows are wrong", {"950", "a2"}),
        ("a  ON  950: overflows", {"950"}),
        ("a on 950\toverflows", {"950"}),
    ],
)
def test_a_reason_may_name_a_chip(excused, line, chips):
    after = excused(line, result("a", "fail", "950"), result("a", "fail", "a2"))
    assert {case.chip for case in after.cases if not case.blocking} == chips


@pytest.mark.parametrize(
    ("before", "after", "kinds"),
    [
        (result("a"), result("a", "missing"), ["newly_failing"]),
        (result("a", "skipped"), result("a", "fail"), ["newly_failing"]),
        (result("a", "fail", "950"), result("a", "fail"), ["newly_failing"]),
        (result("a", "error"), result("a"), ["newly_fixed"]),
        (result("a", "fail"), result("a", "error"), []),
        (result("a", "fail"), result("a", "skipped"), []),
        (result("a"), result("a", outputs={"y": right(max_abs_error=1e-4)}, kernel_ms=1.0), ["larger_error", "slower"]),
        (result("a"), result("a", outputs={"y": right(max_abs_error=2e-5)}, kernel_ms=0.15), []),
        (result("a", kernel_ms=0.004), result("a", kernel_ms=0.02), []),
        (result("a"), result("a", outputs={"y": right(max_abs_error=1e-4, max_ulp_error=0.5)}), []),
    ],
)
def test_changes_since_a_report(tmp_path, before, after, kinds):
    write_reports(comparison(before, result("same")), json=tmp_path / "before.json")
    now = comparison(after, result("same"))
    changed = since(now, tmp_path / "before.json")
    assert [change.kind for change in changed.changes] == kinds
    assert changed.passed == now.passed


def test_a_previous_report_of_other_cases_is_noted(tmp_path):
    write_reports(comparison(result("other")), json=tmp_path / "before.json")
    assert "has none of these cases" in since(comparison(result("a")), tmp_path / "before.json").notes[0]


@pytest.mark.parametrize("content", [b"", b"{}", b"[1]", b"\x89HDF", b'{"verdict": "pass", "cases": [{"id": 1}]}'])
def test_another_file_is_not_taken_for_a_report(tmp_path, content):
    (tmp_path / "before.json").write_bytes(content)
    with pytest.raises(GoldenError, match="is not a report"):
        since(comparison(result("a")), tmp_path / "before.json")


def test_from_the_command_line(pair, golden_cli, tmp_path):
    (tmp_path / "known.txt").write_text("bad: bug 12\ncrashed: bug 13\n")
    assert golden_cli("compare", "golden.h5", "outputs.h5", "-k", "good", "--json", "before.json").exit_code == 0
    run = golden_cli("compare", "golden.h5", "outputs.h5", "--known-failures", "known.txt", "--previous", "before.json")
    assert run.exit_code == 0
    assert "fail bad on a2: bug 12" in run.output
    assert "newly failing: crashed on a2" in run.output
    assert "PASS: 1 fail, 1 error, 1 pass (2 known failures)" in run.output
