"""The page, in headless Chromium."""

import re

import numpy as np
import pytest
from msgspec import structs
from playwright.sync_api import expect, sync_playwright

import pipeline
from pipeline.core.notation import printable
from pipeline.core.params import Params
from pipeline.core.results import Change, Comparison
from pipeline.core.tensors import Tensor
from pipeline.report import write_reports
from tests.report.samples import HOSTILE, comparison, crowd, golden_case, hostile, outcome, result, right, write, wrong

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser(tool):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"), args=QUIET)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report, and afterwards requires that the page raised nothing and fetched nothing but itself."""
    path, trouble, pages = tmp_path / "report.html", [], []

    def open_page(what, **settings):
        write_reports(what, html=path)
        page = browser.new_page(viewport={"width": 1440, "height": 900}, offline=True, **settings)
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not trouble


def names(page):
    return page.locator("#cases td.name a")


def test_the_table_sorts_filters_searches_and_links(visit):
    slower = Change(kind="slower", id="c10", backend="ascend", chip="a2", message="was 1 ms")
    page = visit(
        comparison(
            result("c10", kernel_ms=10.0, description="矩阵乘法", outputs={"y": right(tolerance_used=0.5)}),
            result("c9", op="gemv", kernel_ms=9.0),
            result("broken", "fail"),
            changes=[slower],
        )
    )
    expect(names(page)).to_have_text(["broken", "c10", "c9"])
    for heading, order in (
        ("Case", ["broken", "c9", "c10"]),
        ("ms", ["c10", "c9", "broken"]),
        ("ms", ["broken", "c9", "c10"]),
        ("Tol. used", ["broken", "c10", "c9"]),
    ):
        page.get_by_role("button", name=heading).click()
        expect(names(page)).to_have_text(order)
    for button, shown in (("pass", ["c10", "c9"]), ("slower", ["c10"]), ("all", ["broken", "c10", "c9"])):
        page.click(f"#filters [value={button}]")
        expect(names(page)).to_have_text(shown)
    for words, shown in (("矩阵", ["c10"]), ("REGION wrong", ["broken"]), ("nothing like it", [])):
        page.fill("#search", words)
        expect(names(page)).to_have_text(shown)
    page.fill("#search", "")
    page.select_option("#op", "gemv")
    names(page).click()
    page.reload()
    expect(page.locator("h2")).to_have_text("c9")
    for part in ("gemv(shape=[16, 1024])", "25%", "1.5e-05", "9 ms", "commit=abc123", "golden exec g.h5 -k c9"):
        expect(page.locator("#detail")).to_contain_text(part)


def test_a_failure_opens_with_its_evidence_on_the_chip_that_failed(visit):
    cases = [result("fft", "pass"), result("fft", "fail", "950", log="tile 3 done")]
    cases += [result("never", "skipped", chip) for chip in ("a2", "950")]
    page = visit(comparison(*cases, skipped_everywhere=["never"]))
    expect(page.locator("#cases .badge")).to_have_class(["badge pass", "badge fail", "badge warn", "badge warn"])
    for part in ("only y[15, :] is wrong", "first mismatches", "worst mismatches", "tile 3 done", "vendor would fail"):
        expect(page.locator("#detail")).to_contain_text(part)
    expect(page.locator(".cell.wrong")).to_have_count(64)
    expect(page.locator(".bar.wrong")).to_have_text(["over 2 × the limit: 1,024"])
    expect(page.locator("line.limit")).to_have_count(1)
    page.click("nav a:has-text('a2')")
    expect(page.locator("figure")).to_have_count(0)


def red_run():
    def fft(width, chip):
        status = "fail" if width % 16 and chip == "950" else "pass"
        return result(f"fft{width}", status, chip, params=Params({"width": width}))

    cases = [fft(width, chip) for width in (16, 17, 48, 50) for chip in ("a2", "950")]
    cases += [
        result("gemv", "error", chip, op="gemv", reason=f"timed out after {s} s", log="tile 7 stuck")
        for chip, s in (("a2", 3), ("950", 4))
    ]
    return comparison(*cases)


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def test_the_overview_and_every_count_follow_the_filters(visit):
    page = visit(red_run())
    assert texts(page, "#counts, #scope") == ["2 fail, 2 error, 6 pass", "10 results: 5 cases on 2 chips"]
    assert texts(page, "#filters [value]") == ["all10", "pass6", "fail2", "error2"]
    assert texts(page, "#matrix tr") == ["Operator a2 950", "fft_c2c 4 pass 2 fail 2 pass", "gemv 1 error 1 error"]
    assert texts(page, "#causes li") == ["2 region fft_c2c", "2 error: timed out after N s gemv"]
    expect(page.locator("#patterns")).to_contain_text("fft_c2c on 950: both failures have width % 16 != 0")

    page.click("#matrix button:has-text('2 fail')")
    assert texts(page, "#filters [value]") == ["all4", "pass2", "fail2", "error0"]
    assert texts(page, "#causes li, #shown") == ["2 region fft_c2c", "4 of 4 cases, with 4 matching results"]
    page.click("#clear")
    page.click("#causes button:has-text('timed out')")
    assert texts(page, "#matrix tr")[1:] == ["gemv 1 error 1 error"]
    expect(page.locator("#patterns")).to_be_hidden()
    page.click("#clear")
    for words, shown in (("tile 7 stuck", ["gemv"]), ("fail 950", ["fft17", "fft50"])):
        page.fill("#search", words)
        expect(names(page)).to_have_text(shown)


def test_a_link_to_a_chip_that_the_run_lacks_shows_no_other_result(visit):
    page = visit(red_run())
    page.evaluate("location.hash = 'case=fft16&on=a3'")
    expect(page.locator("#detail .callout")).to_have_text(re.compile("no such result.* on a3"))
    expect(page.locator("#detail .output")).to_have_count(0)


def test_the_keyboard_opens_a_case_and_returns(visit):
    page = visit(red_run())
    names(page).first.focus()
    for key, opened in (("Enter", "fft17"), ("ArrowDown", "fft50"), ("Enter", "fft50")):
        for each in dict.fromkeys([key, "Enter"]):
            page.keyboard.press(each)
        expect(page.locator("#detail")).to_be_focused()
        expect(page.locator("h2")).to_have_text(opened)
        page.keyboard.press("Escape")
        expect(page.get_by_role("link", name=opened)).to_be_focused()
    for order in ("descending", "ascending"):
        page.get_by_role("button", name="Tol. used").press("Enter")
        expect(page.locator("[aria-sort]")).to_have_attribute("aria-sort", order)
        expect(page.locator("[aria-live]")).to_have_text(f"Sorted by Tol. used, {order}")


@pytest.mark.parametrize("width", [1440, 800])
def test_a_case_opens_at_its_top_and_copy_says_so(visit, width):
    page = visit(red_run(), permissions=["clipboard-read", "clipboard-write"])
    page.set_viewport_size({"width": width, "height": 600})
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#detail h4 button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "golden exec g.h5 -k fft17"
    expect(page.locator("h2")).not_to_be_in_viewport()
    page.evaluate("location.hash = 'case=fft50'")
    expect(page.locator("h2", has_text="fft50")).to_be_in_viewport()


def test_a_failure_within_the_limit_has_a_red_bar(visit):
    page = visit(comparison(result("topk", "fail", outputs={"y": wrong(tolerance_used=0.99)})))
    expect(page.locator(".meter i")).to_have_class("fail")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_failure_one_column_wide_stands_out_and_group_edges_are_marked(visit, scheme):
    thin = {"cells": [[0.5] * 63 + [4000.0]] * 16, "columns": 1009, "row_edges": (4, 9)}
    output = structs.replace(wrong(), error_map=structs.replace(wrong().error_map, **thin))
    page = visit(comparison(result("thin", "fail", outputs={"y": output})), color_scheme=scheme)
    expect(page.locator("line.edge")).to_have_count(2)
    assert page.locator(".cell.wrong").first.bounding_box()["width"] >= 4
    luminance = """([selector, property]) => {
        const pen = document.createElement("canvas").getContext("2d");
        pen.fillStyle = getComputedStyle(document.querySelector(selector))[property];
        pen.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((value) => (value / 255) ** 2.2);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    }"""
    cell = page.evaluate(luminance, [".cell.wrong", "fill"])
    for beside in (["body", "backgroundColor"], [".cell:not(.wrong)", "fill"]):
        assert not 1 / 4.5 < cell / page.evaluate(luminance, beside) < 4.5


def test_one_bad_element_in_the_last_corner_is_visible(visit, tmp_path):
    case = golden_case("one", (1025, 1025))
    actual = case.outputs["y"].expected.values().copy()
    actual[-1, -1] += np.float32(1)
    outputs = write(tmp_path / "o.h5", [outcome(case, results=[{"y": Tensor.from_array(actual)}])])
    page = visit(pipeline.compare(write(tmp_path / "g.h5", [case]), outputs))
    cell = page.locator(".cell.wrong")
    expect(cell).to_have_text(re.compile(r"axis 0 \d+:1025, axis 1 \d+:1025"))
    assert min(cell.bounding_box()[side] for side in ("width", "height")) >= 3
    expect(page.locator(".ring")).to_have_count(1)


def test_a_failure_under_cosine_has_its_true_worst_element_and_a_map(visit, tmp_path):
    case = golden_case("turned")
    actual = case.outputs["y"].expected.values().copy()
    actual[5, 7] += np.float32(90)
    outputs = write(tmp_path / "o.h5", [outcome(case, results=[{"y": Tensor.from_array(actual)}])])
    page = visit(pipeline.compare(write(tmp_path / "g.h5", [case]), outputs, standard="cosine"))
    expect(page.locator(".statistics")).to_contain_text("worst index[5, 7]")
    expect(page.locator(".cell.wrong")).to_have_text(re.compile("axis 0 5, axis 1 7:"))


def test_a_failed_top_k_names_its_rows_keys_and_scores(visit, tmp_path):
    params = "{q_lens: [16], k_lens: [300], heads: 4, sparse_count: 32}"
    (tmp_path / "suite.yaml").write_text(f"cases: [{{id: top, op: lightning_indexer, params: {params}}}]")
    golden = pipeline.gen(tmp_path / "suite.yaml", tmp_path / "g.h5").path
    [case] = pipeline.show(golden).cases
    picks = pipeline.load(golden, case="top").expected["indices"].copy()
    lost = picks[0, 3:8, 0, 0].tolist()
    picks[0, 3:8, 0, 0] = [min(set(range(200)) - set(row.tolist())) for row in picks[0, 3:8, 0]]
    outputs = write(tmp_path / "o.h5", [outcome(case, results=[{"indices": Tensor.from_array(picks)}])])
    page = visit(pipeline.compare(golden, outputs))
    expect(page.locator(".meter i")).to_have_class("fail")
    expect(page.locator(".cell.wrong")).to_have_count(5)
    for row, key in enumerate(lost, 3):
        expect(page.locator(".finding", has_text=f"query {row} ")).to_contain_text(f"missing: {key} (score ")


def test_hostile_text_stays_text(visit):
    def tags(page):
        return page.evaluate("[...document.querySelectorAll('*')].map((node) => node.tagName)")

    expected = tags(visit(hostile("plain")))
    for text in HOSTILE:
        page = visit(hostile(text))
        assert tags(page) == expected
        names(page).first.click()
        assert page.locator("h2").text_content() == printable(text)
        assert page.evaluate("window.hacked") is None


def test_ten_thousand_cases_are_small_and_all_within_reach(visit, tmp_path):
    page = visit(crowd(9800, 200))
    size = (tmp_path / "report.html").stat().st_size
    painted = page.evaluate(
        "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
    )
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable")
    metrics = {metric["name"]: metric["value"] for metric in devtools.send("Performance.getMetrics")["metrics"]}
    print(f"{size / 1e6:.1f} MB, drawn after {painted / 1000:.2f} s, {metrics['ProcessTime']:.2f} s of CPU time")
    assert size < 10_000_000
    expect(page.locator("#shown")).to_have_text("200 of 10,000 cases")
    page.click("#more")
    expect(page.locator("#shown")).to_have_text("1,200 of 10,000 cases")
    page.fill("#search", ".m=9799.")
    expect(names(page)).to_have_count(1)


def test_without_scripts_the_page_has_the_text_report(visit):
    page = visit(comparison(result("broken", "fail")), java_script_enabled=False)
    assert "only y[15, :] is wrong" in page.locator("#plain").inner_text()


def test_a_job_that_could_not_be_done_shows_why(visit):
    page = visit(Comparison(cases=[], problems=["outputs.h5 is damaged"]))
    expect(page.locator("#verdict")).to_have_text("FAIL")
    expect(page.locator(".problem")).to_have_text("outputs.h5 is damaged")
