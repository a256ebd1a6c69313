"""Nothing that a command prints is a command to GitHub's runner."""

import io
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pipeline.cli.streams import _Inert
from pipeline.report.shell import one_line
from tests.report.samples import golden_case, outcome, write

TEXTS = ["##[error]boom", "::error::boom", " \u3000::add-mask::x", "word " * 13 + "::error::x " * 20, "a\n::group::b"]


def commands(log):
    """By the rules of ActionCommand.cs in actions/runner, whose lines also end at a lone carriage return."""
    return [line for line in log.splitlines() if "##[" in line or line.lstrip().startswith("::")]


@pytest.mark.parametrize("text", TEXTS)
def test_no_command_prints_one(tmp_path, monkeypatch, golden_cli, text):
    monkeypatch.chdir(tmp_path)
    case = golden_case(text, description=text, op=text)
    write(Path("g.h5"), [case, golden_case(f"{text}2", error=text, outputs={})])
    write(Path("o.h5"), [outcome(case, status="error", reason=text, results=[], log=text, kernel=text)])
    Path("op.py").write_text(f"from pipeline.ops import Operator\nprint({text!r})\nraise ValueError({text!r})")
    for words in (
        ["compare", "g.h5", "o.h5", "-v", "--markdown", "summary.md"],
        ["compare", "g.h5", "o.h5", "--overflow", text],
        ["compare", "g.h5", text],
        ["show", "g.h5"],
        ["show", "o.h5", text],
        ["audit", "g.h5"],
        ["export", "g.h5", "cases"],
        ["import", "g.h5", "cases", "-o", text, "--backend", "cpu"],
        ["ops", "--plugin", "op.py"],
        [text],
    ):
        output = golden_cli(*words).output
        assert output and not commands(output), words
    assert not commands(Path("summary.md").read_text())


@example([" " * 150, ":", ":"])
@given(st.lists(st.text(":#[ \r\nx", max_size=4) | st.just(" " * 150) | st.just("x" * 150), max_size=8))
def test_nor_does_text_that_is_printed_in_pieces(pieces):
    log = io.StringIO()
    stream = _Inert(log)
    for piece in pieces:
        stream.write(piece)
    assert not commands(log.getvalue())
    assert log.getvalue().replace(" ", "") == "".join(pieces).replace(" ", "")


def test_a_rerun_command_still_names_its_case():
    shown = one_line("printf %s 'a##[error]b'")
    assert not commands(shown)
    assert subprocess.check_output(["bash", "-c", shown], text=True) == "a##[error]b"
