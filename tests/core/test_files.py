from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.files import read_text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")))
def test_utf_8_is_never_taken_for_anything_else(text):
    assert read_text(text.encode(), Path()) == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
def test_chinese_reads_the_same_however_it_was_saved(encoding):
    text = "op_name,remark\r\nadd,小形状，未对齐\r\n"
    assert read_text(text.encode(encoding), Path()) == text
