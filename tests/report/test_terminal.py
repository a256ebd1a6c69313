import re
import subprocess
import unicodedata
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.notation import printable
from pipeline.core.results import Mismatch, Status
from pipeline.report import phrases
from pipeline.report.columns import clip, wrap
from pipeline.report.detail import describe
from pipeline.report.shell import one_line
from pipeline.report.terminal import render
from pipeline.stages.compare.rerun import rerun_command
from pipeline.stages.compare.rules import Rules
from tests.report.samples import HOSTILE, comparison, crowd, hostile, result, right

TEXT = st.text(st.one_of(st.characters(codec="utf-8"), st.sampled_from("矩阵 a'\"\\$\n")), max_size=300)


def columns(line):
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in line)


def prose(*cases, **fields):
    return " ".join(render(comparison(*cases, **fields), color=False).split())


def test_printable_spells_out_control_characters_and_keeps_chinese():
    assert printable("a\x1b[0m\n\u202e矩　阵") == "a\\x1b[0m\\n\\u202e矩　阵"


@given(TEXT)
def test_wrapping_fits_and_loses_nothing(text):
    lines = wrap(text, "  ", "    ", most=None)
    assert all(columns(line) <= 80 for line in lines)
    assert "".join("".join(lines).split()) == "".join(printable(text).split())
    assert columns(clip(text, 20)) <= 20


def pasted(lines, folder):
    """The arguments that bash makes of these lines."""
    script = "golden() { printf '%s\\0' \"$@\"; }\n" + "\n".join(lines)
    return subprocess.run(["bash"], input=script.encode(), capture_output=True, check=True, cwd=folder).stdout


@settings(max_examples=60)
@given(st.one_of(st.sampled_from(HOSTILE), TEXT).map(lambda text: text.replace("\0", "")).filter(bool))
def test_a_printed_rerun_command_is_the_same_command(tmp_path, name):
    command = rerun_command(name, Path("my files/golden.h5"), None, Rules(), None)
    lines = describe(result("a", "fail", rerun=command))[-1:]
    assert lines == [f"    {one_line(command)}"]
    arguments = pasted(lines, tmp_path)
    assert arguments == pasted([command], tmp_path) == pasted([one_line(command)], tmp_path)
    assert name.encode() in arguments.split(b"\0")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", HOSTILE)
@pytest.mark.parametrize("verbose", [False, True])
def test_hostile_text_stays_text_within_80_columns(text, verbose):
    lines = render(hostile(text), color=False, verbose=verbose).split("\n")
    for before, line in pairwise(["", *lines]):
        assert columns(line) <= 80 or before == "  rerun"  # a command stays on one line
        assert line.replace("　", " ").isprintable()


def test_a_failure_shows_all_that_is_needed_to_chase_it():
    text = prose(result("fft_1d", "fail", log="tile 3 done\n"))
    for part in (
        "FAIL fft_1d on a2 (fft_c2c)",
        "y, float32[16, 1024]: 1,024 of 16,384 wrong; standard auto",
        "region: only y[15, :] is wrong",
        "first expected actual error limit [15, 0] 1.25 nan inf 0.02",
        "worst expected actual error limit [15, 7] 91.2 0 91.2 0.0228",
        "--standard vendor would fail too",
        "the smallest rtol = atol that passes is 0.99",
        "torch_sip.fft, 0.125 ms",
        "| tile 3 done",
        "golden exec g.h5 -k fft_1d",
        "a2.h5: a2, 2026-03-04T05:06:07+00:00, commit=abc123",
    ):
        assert part in text
    assert text.endswith("FAIL: 1 fail")


def test_an_output_of_the_wrong_shape_is_not_said_to_have_no_wrong_elements():
    output = right(passed=False, reason="the shape is [16]")
    assert "y, float32[16, 1024]: the shape is [16];" in prose(result("a", "fail", outputs={"y": output}))


def test_a_pass_shows_kernel_standard_statistics_and_time():
    text = prose(result("fft_1d", outputs={"y": right(standard="isclose", limits={"rtol": 1e-4, "atol": 0.0})}))
    assert "kernel torch_sip.fft, standard isclose (rtol=0.0001, atol=0) fft_1d 25% 1.5e-05 0.0003 60 0.125" in text
    assert text.endswith("PASS: 1 pass")


def test_several_chips_give_a_matrix_in_which_untested_cases_stand_out():
    statuses = {"fine": ("pass", "skipped"), "never": ("skipped", "skipped"), "broken": ("pass", "fail")}
    cases = [result(name, *each) for name, row in statuses.items() for each in zip(row, ("a2", "950"), strict=True)]
    text = prose(*cases, skipped_everywhere=["never"])
    assert "By chip a2 950 broken pass FAIL never SKIPPED SKIPPED fine pass skipped" in text
    assert "Skipped everywhere, so never tested never on a2" in text


def test_a_thousand_failures_stay_short_and_do_not_hide_another_kind():
    many = crowd(500, 1000)
    many.cases.append(result("the_odd_one", "stale"))
    text = render(many, color=False)
    assert len(text.split("\n")) < 120
    assert "the_odd_one" in text
    assert "... and 989 more" in text


def test_verbose_leaves_out_no_case():
    some = crowd(100, 30)
    text = render(some, color=False, verbose=True)
    assert all(case.id in text for case in some.cases)


def test_color_adds_only_color_and_obeys_no_color(monkeypatch):
    every = comparison(*(result(status.value, status.value) for status in Status))
    monkeypatch.delenv("NO_COLOR", raising=False)
    colored, plain = render(every, color=True), render(every, color=False)
    assert colored != plain
    assert re.sub(r"\x1b\[[0-9;]*m", "", colored) == plain
    monkeypatch.setenv("NO_COLOR", "1")
    assert render(every, color=True) == plain


@pytest.mark.parametrize(
    ("expected", "actual"), [(1.0, 1.0000001), (2**62, 2**62 + 1), ("1+2j", "1+2.0000002j"), (65504.0, 65504.5)]
)
def test_a_mismatch_shows_enough_digits_to_tell_the_values_apart(expected, actual):
    cells = phrases.mismatch_cells(Mismatch(index=(0,), expected=expected, actual=actual, error=0.1, limit=0))
    assert cells[1] != cells[2]


@given(st.floats(1e-30, 1e30))
def test_the_passing_tolerance_is_never_rounded_down(smallest):
    [said] = phrases.alternatives(right(passing_tolerance=smallest))
    assert smallest <= float(said.split()[-1]) <= smallest * 1.02
