import csv
import io
import re

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
        text().replace("True", "是").replace("False", "否"),
        text().encode("gbk"),
        text(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
        text([[f"{name}（注释）" for name in HEADER], *ROWS]),
        text([[f"注释\n{name.title().replace('_', '')}" for name in HEADER], *ROWS]),
        text([HEADER, ROWS[0], ["Edge cases"], HEADER[::-1], *(row[::-1] for row in ROWS[1:]), ["# end, at last"]]),
        text([[*HEADER[:-1], "dyn_input_ori_formats", "remark"], *([*row[:-1], "('ND',)", row[-1]] for row in ROWS)]),
        text([[*HEADER, "const_input_indexes", "manual_input_binaries"], *([*row, "(0,)", "{}"] for row in ROWS)]),
        text().replace('"绝对值, 小"', "绝对值, 小"),
        text().replace('",', '" ,'),
        text().replace("((4, 8),)", "（（4，8），）").replace("'float32'", "‘float32’"),
    ],
    ids=lambda saved: "",
)
def test_a_csv_file_reads_the_same_however_it_was_saved(tmp_path, clean, saved):
    (tmp_path / "saved.csv").write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    assert read(tmp_path / "saved.csv") == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text().replace("is_enabled", "is_enable"), "did you mean 'is_enabled'"),
        (text().replace("is_enabled", "是否启用"), "did you mean 'is_enabled'"),
        (text([[*HEADER, "settings"], [*ROWS[0], "{'axis': 1}"]]), "did you mean 'attributes'"),
        (text().replace("remark", "is_enabled"), "is_enabled: the column is there twice"),
        (text([["Title"], ROWS[0], HEADER, ROWS[2]]), "saved.csv:2: this looks like a case"),
        (text().replace("input_shapes", "stc_inputs"), "older TTK: stc_inputs is now input_shapes"),
        (text().replace("input_shapes", "dimensions"), "no column input_shapes"),
        ("name,shape\n", "no header row"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_file_that_would_be_misread_is_refused(tmp_path, content, cause):
    (tmp_path / "saved.csv").write_bytes(content.encode())
    with pytest.raises(GoldenError, match=cause):
        read(tmp_path / "saved.csv")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text(delimiter=";").replace("1e-05", "1,00E-05", 1), "absolute_precision: .* decimal comma"),
        (text().replace('"((4, 8),)"', "((4, 8),)", 1), "more cells than"),
        (text([HEADER[:-1], ROWS[0], *(row[:-1] for row in ROWS[1:])]), "more cells than"),
        (text().replace('小"', "小", 1), "quote left open"),
        (text().replace("True", "perhaps"), "is_enabled: expected True or False"),
        (text().replace("1e-05", "#REF!", 1), "absolute_precision: the cell is #REF!"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_broken_line_is_an_error_and_costs_no_other(tmp_path, content, cause):
    (tmp_path / "saved.csv").write_bytes(content.encode())
    broken, other = load_cases(tmp_path / "saved.csv", [])
    assert re.search(f"saved.csv:2: .*{cause}", broken.error)
    assert (broken.id, other.id, other.error) == ("a", "b", None)


@given(st.lists(st.text('a,;|\t"\n(小 ', max_size=8), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_no_remark_disturbs_the_rows(tmp_path_factory, remarks, delimiter):
    path = tmp_path_factory.getbasetemp() / "remarks.csv"
    path.write_bytes(text([HEADER, *([*ROWS[0][:-1], remark] for remark in remarks)], delimiter=delimiter).encode())
    assert [(case.description, case.error) for case in load_cases(path, [])] == [
        (each.strip(), None) for each in remarks
    ]


@given(st.integers(0, 2), st.integers(0, 90), st.integers(0, 3), st.text(',"() 0', max_size=2))
def test_damage_to_one_line_loses_no_row_and_changes_no_other(tmp_path_factory, number, at, cut, added):
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    header, *lines = text([HEADER, *([name, *ROWS[0][1:]] for name in ("xxxxa", "xxxxb", "xxxxc"))]).splitlines()
    lines[number] = lines[number][:at] + added + lines[number][at + cut :]
    path.write_bytes("\n".join([header, *lines]).encode())
    cases = load_cases(path, [])
    assert len(cases) == 3
    assert all(case.error is None and case.description == ROWS[0][-1] for i, case in enumerate(cases) if i != number)


def test_what_is_not_read_is_mentioned(tmp_path):
    rows = [
        [*HEADER[::-1], "soc_series", "owner", ""],
        [*ROWS[0][::-1], "Ascend910B, Ascend910D", "Li", "x"],
        ["To do"],
    ]
    (tmp_path / "saved.csv").write_bytes(text(rows).encode())
    [case] = load_cases(tmp_path / "saved.csv", [])
    assert case.products == ("a2",)
    for warning, words in zip(case.warnings, (":3: read as a note", "owner, column 12", "'Ascend910D'"), strict=True):
        assert words in warning


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in (["column", "meaning", "example"], ["op_name", "the operator"], ["input_shapes", "", "((2, 3),)"]):
        book.active.append(row)
    first, second, results = map(book.create_sheet, ("first", "second", "results"))
    for row in (["Title"], [], HEADER, [*ROWS[0][:6], 1e-5, True, ROWS[0][8]]):
        first.append(row)
    for row in (HEADER, [*ROWS[1][:6], 1e-5, 0, ROWS[1][8]], ROWS[2]):
        second.append(row)
    for row in (["testcase_name", "op_name", "result"], ["a", "abs", "=1=2"]):
        results.append(row)
    second.merge_cells("G2:G3")
    second["XFD1000000"].number_format = "0.00"
    return book


def saved(book, folder):
    book.save(folder / "saved.xlsx")
    return folder / "saved.xlsx"


def test_a_workbook_reads_like_the_csv_file(tmp_path, clean, book):
    assert read(saved(book, tmp_path)) == clean
    book["first"]["A4"] = 17
    assert read(saved(book, tmp_path))[0][0] == "17"


@pytest.mark.parametrize(("cell", "cause"), [("=1=2", "the formula has no saved result"), ("#N/A", "the cell is #N/A")])
def test_a_cell_without_a_value_is_not_taken_for_an_empty_one(tmp_path, book, cell, cause):
    book["second"]["C3"] = cell
    whole, broken = load_cases(saved(book, tmp_path), [])
    assert whole.error is None and broken.error.endswith(f"[second]:3: input_shapes: {cause}")


@pytest.mark.parametrize(
    ("place", "cell", "cause"),
    [
        ("B1", "operator", r"\[second\]:2: this looks like a case, .* op_name"),
        ("XFD1000000", "x", "column XFD .* limit"),
    ],
)
def test_a_workbook_that_would_be_misread_is_refused(tmp_path, book, place, cell, cause):
    book["second"][place] = cell
    with pytest.raises(GoldenError, match=cause):
        read(saved(book, tmp_path))


def test_text_is_no_workbook(tmp_path):
    (tmp_path / "saved.xlsx").write_text(text(), "utf-8")
    with pytest.raises(GoldenError, match="not a readable xlsx"):
        read(tmp_path / "saved.xlsx")


def test_every_malformed_row_is_an_error_with_its_line_and_column(bench):
    cases = bench.cases(
        kernel_row(input_shapes="((4, -1),)"),
        kernel_row(input_dtypes="flaot16"),
        kernel_row(input_dtypes="('float16', 'int8')"),
        kernel_row(output_inplace_indexes="(1,)"),
        e2e_row("torch.abs", "((4,),)", tensor_storage_shapes="((6,),)", tensor_view_strides="((2,),)"),
        kernel_row(input_shapes="broken(", is_enabled="FALSE"),
    )
    columns = ["input_shapes", "input_dtypes", "input_dtypes", "output_inplace_indexes", "tensor_storage"]
    for number, (case, column) in enumerate(zip(cases, columns, strict=True), 2):
        assert f"cases.csv:{number}: {column}" in case.error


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
        (kernel_row(op_name="abs", batch_seed="(1,)"), "batch_seed: the column is not supported"),
        (kernel_row(op_name="abs", golden_api="torch.abs"), "golden_api: the column is not supported in kernel rows"),
        (kernel_row(op_name="add", input_shapes="((2,), (3,))", output_shapes="ELEWISE"), "ELEWISE does not fit"),
        (kernel_row(op_name="load"), "no plugin declares a kernel golden for load"),
        (kernel_row(op_name="abs", input_shapes="((1000000, 1000000),)"), "larger than the limit"),
    ],
)
def test_a_row_that_cannot_be_generated_costs_only_itself(bench, row, cause):
    refused, other = bench.cases(row, kernel_row(op_name="abs"))
    assert cause in refused.error and other.error is None


def test_limits(bench, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CASES", 2)
    with pytest.raises(GoldenError, match="more than the limit of 2"):
        bench.cases(*[kernel_row()] * 3)
