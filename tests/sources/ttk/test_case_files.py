import csv
import io

import openpyxl
import pytest

from pipeline.core.errors import GoldenError
from pipeline.sources import limits
from pipeline.sources.ttk import load_cases
from tests.sources.ttk.bench import e2e_row, kernel_row

HEADER = [*kernel_row(), "absolute_precision", "is_enabled", "remark"]
ROWS = [
    [*kernel_row(op_name="abs", testcase_name=name).values(), "1e-05", enabled, "绝对值, 小"]
    for name, enabled in (("a", "True"), ("off", "False"), ("b", ""))
]


def text(rows=(HEADER, *ROWS), **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return stream.getvalue()


def read(path):
    return [(case.id, case.description, case.operator) for case in load_cases(path, [])]


@pytest.fixture
def clean(tmp_path):
    (tmp_path / "clean.csv").write_text(text(), "utf-8")
    cases = read(tmp_path / "clean.csv")
    assert [case[:2] for case in cases] == [("a", "绝对值, 小"), ("b", "绝对值, 小")]
    return cases


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + text(lineterminator="\r\n"),
        text(lineterminator="\r"),
        "sep=;\n" + text(delimiter=";"),
        text(delimiter="\t"),
        text(quoting=csv.QUOTE_ALL),
        text([["Cases, by op_name"], [], HEADER, [""] * 9, *ROWS, HEADER, []]),
        text([[name.upper().replace("_", " ") for name in HEADER], *ROWS]),
        text([["", *row[::-1], ""] for row in (HEADER, *ROWS)]),
        text([[*HEADER, "networkname"], *([*row, "x"] for row in ROWS)]),
        text().replace("True", "TRUE").replace("False", "0").replace("1e-05", "1.00E-05"),
    ],
)
def test_a_csv_file_reads_the_same_however_it_was_saved(tmp_path, clean, saved):
    (tmp_path / "saved.csv").write_bytes(saved.encode())
    assert read(tmp_path / "saved.csv") == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text().encode("gbk"), r"saved.csv:2: the encoding is not UTF-8 \(GBK"),
        (text().encode("utf-16"), "UTF-16"),
        (text(delimiter=";").replace("1e-05", "1,00E-05").encode(), "absolute_precision: .* decimal comma"),
        (text().replace('"', "").encode(), "saved.csv:2: more cells than"),
        (text().replace("is_enabled", "is_enable").encode(), "did you mean 'is_enabled'"),
        (text().replace("remark", "is_enabled").encode(), "'is_enabled' is there twice"),
        (text([HEADER, ROWS[0], HEADER[::-1]]).encode(), "saved.csv:3: a second, different header"),
        (text().replace('小"', "小", 1).encode(), "quote"),
        (b"name,shape\n", "no header row"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, cause):
    (tmp_path / "saved.csv").write_bytes(content)
    with pytest.raises(GoldenError, match=cause):
        read(tmp_path / "saved.csv")


def test_a_workbook_reads_like_the_csv_file(tmp_path, clean):
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    first, second = book.create_sheet("first"), book.create_sheet("second")
    for row in (["Title"], [], HEADER, [*ROWS[0][:6], 1e-5, True, ROWS[0][8]]):
        first.append(row)
    for row in (HEADER, [*ROWS[1][:6], 1e-5, 0, ROWS[1][8]], ROWS[2]):
        second.append(row)
    second.merge_cells("G2:G3")
    book.save(tmp_path / "saved.xlsx")
    assert read(tmp_path / "saved.xlsx") == clean

    second["H3"] = "=1=2"
    book.save(tmp_path / "saved.xlsx")
    with pytest.raises(GoldenError, match=r"\[second\]: the formula in H3 has no saved result"):
        read(tmp_path / "saved.xlsx")
    (tmp_path / "saved.xlsx").write_text(text())
    with pytest.raises(GoldenError, match="not a readable xlsx"):
        read(tmp_path / "saved.xlsx")


def test_every_malformed_row_is_reported_with_its_line_and_column(bench):
    with pytest.raises(GoldenError) as raised:
        bench.cases(
            kernel_row(input_shapes="((4, -1),)"),
            kernel_row(input_dtypes="flaot16"),
            kernel_row(input_dtypes="('float16', 'int8')"),
            kernel_row(soc_series="Ascend91OB"),
            kernel_row(output_inplace_indexes="(1,)"),
            e2e_row("torch.abs", "((4,),)", tensor_storage_shapes="((6,),)", tensor_view_strides="((2,),)"),
            kernel_row(input_shapes="broken(", is_enabled="FALSE"),
        )
    columns = ["input_shapes", "input_dtypes", "input_dtypes", "soc_series", "output_inplace_indexes", "tensor_storage"]
    for number, (line, column) in enumerate(zip(str(raised.value).splitlines(), columns, strict=True), 2):
        assert f"cases.csv:{number}: " in line and f": {column}" in line


def test_ids_are_unique_and_do_not_move_when_a_row_is_disabled(bench):
    rows = [kernel_row(testcase_name=name) for name in ("a", "a", "a.2", "", "b")]
    assert [case.id for case in bench.cases(*rows)] == ["a", "a.3", "a.2", "auto_testcase_name_4", "b"]
    rows[0]["is_enabled"] = "False"
    assert [case.id for case in load_cases(bench.csv(*rows), [], taken={"b"})][::3] == ["a.3", "b.2"]


@pytest.mark.parametrize(
    ("series", "products"),
    [
        ("", ()),
        ("('Ascend950',)", ("950",)),
        ("Ascend910B, ascend910_93", ("a2", "a3")),
        ("('-Ascend910B',)", ("a3", "950")),
        ("Ascend310P", ("Ascend310P",)),
    ],
)
def test_soc_series_becomes_products(bench, series, products):
    assert bench.cases(kernel_row(soc_series=series))[0].products == products


def test_labels(bench):
    [case] = bench.cases(kernel_row(network_name="llama", priority="1", allow_trivial="TRUE", our_note="any"))
    assert (case.tags, case.allow_trivial) == (("llama", "priority=1"), True)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (kernel_row(op_name="abs", batch_seed="(1,)"), "batch_seed is not supported"),
        (kernel_row(op_name="abs", golden_api="torch.abs"), "golden_api is not supported in kernel rows"),
        (kernel_row(op_name="abs", output_shapes="ELEWISE"), "write the shapes out"),
        (e2e_row("aclnnAbs", "((2,),)"), "aclnn rows"),
        (kernel_row(op_name="load"), "no plugin declares a kernel golden for load"),
        (kernel_row(op_name="abs", attributes="{'scale': 2}"), "no plugin declares"),
    ],
)
def test_a_row_that_cannot_be_generated_costs_only_itself(bench, row, cause):
    refused, other = bench.cases(row, kernel_row(op_name="abs"))
    assert cause in refused.error and other.error is None


def test_limits(bench, monkeypatch):
    with pytest.raises(GoldenError, match=r"cases.csv:2: .* larger than the limit"):
        bench.cases(kernel_row(op_name="abs", input_shapes="((1000000, 1000000),)"))
    monkeypatch.setattr(limits, "MAX_CASES", 2)
    with pytest.raises(GoldenError, match="more than the limit of 2"):
        bench.cases(*[kernel_row()] * 3)
