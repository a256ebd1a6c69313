import csv
import io
import json
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from pipeline import GoldenError
from pipeline.core.notation import printable
from pipeline.core.params import Params
from pipeline.core.results import Comparison, Status
from pipeline.report import check_paths, write_reports
from tests.report.samples import HOSTILE, comparison, crowd, hostile, origin, outcome, result, right, write, wrong

FORMATS = ("json", "junit", "markdown", "csv", "html")
BLOCKING = ("fail", "error", "stale", "missing", "inconclusive")


@pytest.fixture
def written(tmp_path):
    def write(what, name):
        write_reports(what, **{name: tmp_path / name})
        return (tmp_path / name).read_bytes()

    return write


def strict_json(content):
    return json.loads(content, parse_constant=pytest.fail)


def rows(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def markdown_tokens(content):
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(content.decode())
    return [token for block in blocks for token in block.children or [block]]


RED = [
    *(comparison(result("a"), result("b", status)) for status in BLOCKING),
    comparison(result("a"), result("b", "skipped"), skipped_everywhere=["b"], problems=["b was skipped on every chip"]),
    Comparison(cases=[], problems=["outputs.h5 is damaged"]),
]
GREEN = [comparison(result("a"), result("b", "skipped"), result("c", "fail", known_failure="bug 12"))]


@pytest.mark.parametrize("what", RED + GREEN)
def test_every_format_has_the_same_verdict(written, what):
    verdict = "pass" if what in GREEN else "fail"
    assert strict_json(written(what, "json"))["verdict"] == verdict
    suites = ElementTree.fromstring(written(what, "junit"))
    red = suites.findall(".//failure") + suites.findall(".//error")
    assert len(red) == int(suites.get("failures")) + int(suites.get("errors")) == (verdict == "fail")
    assert f" {verdict.upper()}: " in written(what, "markdown").decode().split("\n")[0]
    blocking = [row for row in rows(written(what, "csv")) if row["status"] in BLOCKING and not row["known_failure"]]
    assert len(blocking) == (verdict == "fail")
    assert f'<h1 id="verdict">{verdict.upper()}</h1>' in written(what, "html").decode()


@pytest.mark.parametrize("chip", ["cpu", "a2"])
def test_every_format_says_when_no_npu_ran(pair, golden_cli, chip):
    write(Path("one.h5"), [outcome(pair["good"])], origin(chip))
    options = [word for name in FORMATS for word in (f"--{name}", name)]
    run = golden_cli("compare", "golden.h5", "one.h5", "-k", "good", "--allow-backend", "cpu", *options)
    for text in (run.output, *(Path(name).read_text("utf-8") for name in FORMATS)):
        assert ("no npu produced" in text.lower()) == (chip == "cpu")


def test_json_has_the_documented_shape_and_no_bare_nan(written):
    params = Params({"shape": (2, 3), "alpha": 1 + 2j, "low": float("-inf"), "by": {1: float("nan")}})
    failed = result("fft_1d", "fail", params=params, outputs={"y": wrong(tolerance_used=float("inf"))})
    report = strict_json(written(comparison(failed, result("b")), "json"))
    assert list(report)[:3] == ["verdict", "summary", "cases"]
    assert report["summary"] == {"pass": 1, "fail": 1}
    case = report["cases"][0]
    assert [case[key] for key in ("id", "op", "status", "backend", "chip")] == [
        "fft_1d",
        "fft_c2c",
        "fail",
        "ascend",
        "a2",
    ]
    assert case["params"] == {"shape": [2, 3], "alpha": "(1+2j)", "low": "-inf", "by": {"1": "nan"}}
    wanted = {"elements": 16384, "mismatches": 1024, "max_abs_error": 91.2, "worst_index": [15, 7]}
    wanted |= {"diagnosis": [{"kind": "region", "message": "only y[15, :] is wrong"}], "tolerance_used": None}
    assert {key: case["outputs"]["y"][key] for key in wanted} == wanted
    assert report["files"][0]["provenance"]["labels"] == {"commit": "abc123"}


def test_junit_has_a_distinct_test_for_each_case_and_chip(written):
    cases = [result(status.value, status.value, chip) for status in Status for chip in ("a2", "950")]
    suites = ElementTree.fromstring(written(comparison(*cases), "junit"))
    tests = {(test.get("classname"), test.get("name")): test for test in suites.iter("testcase")}
    assert len(tests) == int(suites.get("tests")) == 14
    assert [suite.attrib for suite in suites] == [
        {"name": chip, "tests": "7", "failures": "2", "errors": "3", "skipped": "1", "time": "0.000875"}
        for chip in ("a2", "950")
    ]
    body = tests["950.fft_c2c", "fail"].find("failure").text
    assert "only y[15, :] is wrong" in body
    assert "golden exec g.h5 -k fail" in body


def test_csv_has_a_row_per_output_that_excel_reads(written):
    two = result("索引", "fail", description="中文, 说明", outputs={"indices": wrong(), "values": right(cosine=-1.0)})
    content = written(comparison(two, result("lost", "missing")), "csv")
    assert content.startswith(b"\xef\xbb\xbfid,")
    table = rows(content)
    assert [(row["id"], row["status"], row["output"], row["passed"], row["mismatches"]) for row in table] == [
        ("索引", "fail", "indices", "False", "1024"),
        ("索引", "fail", "values", "True", "0"),
        ("lost", "missing", "", "", ""),
    ]
    assert [table[1][key] for key in ("description", "cosine", "labels")] == ["中文, 说明", "-1.0", "commit=abc123"]


def test_markdown_puts_failures_first_and_stays_under_60_kb(written):
    many = crowd(2000, 1000)
    content = written(many, "markdown")
    assert len(content) < 60_000
    assert content.index(many.cases[-1000].id.encode()) < content.index(b"### Passed")
    assert "2,000 pass" in content.decode()


def test_markdown_stays_under_60_kb_with_every_section_full(written):
    parts = [hostile(f"{number}{'𠀀' * 500}") for number in range(40)]
    lists = ("cases", "files", "skipped_everywhere", "problems", "notes", "changes")
    full = Comparison(**{name: [item for part in parts for item in getattr(part, name)] for name in lists})
    assert len(written(full, "markdown")) < 60_000


@pytest.mark.parametrize("text", HOSTILE)
class TestHostileText:
    def test_json(self, written, text):
        assert strict_json(written(hostile(text), "json"))["cases"][0]["id"] == text

    def test_junit(self, written, text):
        def shape(suites):
            return [element.tag for element in suites.iter()]

        suites = ElementTree.fromstring(written(hostile(text), "junit"))
        assert shape(suites) == shape(ElementTree.fromstring(written(hostile("plain"), "junit")))
        assert suites[1].find("testcase").get("name") == printable(text)
        assert "[[ATTACHMENT|" not in "".join(suites.itertext())

    def test_csv(self, written, text):
        table = rows(written(hostile(text), "csv"))
        assert len(table) == 5
        assert table[1]["id"].removeprefix("'") == printable(text)
        assert not [cell for row in table for cell in row.values() if cell.lstrip().startswith(tuple("=+-@"))]

    def test_markdown(self, written, text):
        def outside_code(tokens):
            return Counter((each.type, each.content) for each in tokens if each.type not in ("code_inline", "fence"))

        tokens = markdown_tokens(written(hostile(text), "markdown"))
        assert outside_code(tokens) == outside_code(markdown_tokens(written(hostile("plain"), "markdown")))
        assert any(printable(text)[:80] in token.content for token in tokens if token.type == "code_inline")


def test_a_report_never_replaces_an_input_or_an_hdf5_file(pair):
    Path("known.txt").write_text("bad: why")
    Path("link").symlink_to("known.txt")
    for paths, message in (
        (["link"], "also an input"),
        (["outputs.h5"], "an HDF5 file"),
        (["a", None, "./a"], "two reports"),
        (["."], "a folder"),
    ):
        with pytest.raises(GoldenError, match=message):
            check_paths(paths, ["known.txt"])
    with pytest.raises(GoldenError, match="also an input"):
        write_reports(GREEN[0], json="known.txt", reading=["known.txt"])
    assert Path("known.txt").read_text() == "bad: why"


def test_a_report_that_cannot_be_written_names_the_path(pair):
    with pytest.raises(GoldenError, match=r"cannot write golden\.h5/report\.json"):
        write_reports(GREEN[0], json="golden.h5/report.json")


def test_exit_2_replaces_every_earlier_report_with_a_red_one(pair, golden_cli):
    options = [word for name in FORMATS for word in (f"--{name}", f"reports/{name}")]
    assert golden_cli("compare", "golden.h5", "outputs.h5", "-k", "good", *options).exit_code == 0
    Path("outputs.h5").write_bytes(Path("outputs.h5").read_bytes()[:2000])
    assert golden_cli("compare", "golden.h5", "outputs.h5", *options).exit_code == 2
    assert sorted(path.name for path in Path("reports").iterdir()) == sorted(FORMATS)
    assert all("outputs.h5 is damaged" in path.read_text() for path in Path("reports").iterdir())
    assert ElementTree.parse("reports/junit").getroot().get("errors") == "1"
