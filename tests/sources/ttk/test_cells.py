import math
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.errors import FieldError
from pipeline.sources.ttk.cells import parse_cell
from pipeline.sources.ttk.columns import parse_row
from pipeline.sources.ttk.header import KNOWN
from tests.sources.ttk.bench import e2e_row, kernel_row

literals = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(literals)
def test_a_literal_reads_back_with_its_types_and_signs(value):
    assert repr(parse_cell(repr(value))) == repr(value)


@given(st.complex_numbers(allow_nan=False, allow_infinity=False))
def test_complex_numbers_read_back(value):
    assert parse_cell(repr(value)) == value


@given(st.text("()[]{},:'-+.019ejinfaNo_* \0\\", max_size=20))
def test_any_text_gives_a_value_or_a_value_error(text):
    with suppress(ValueError):
        value = parse_cell(text)
        assert repr(parse_cell(repr(value))) == repr(value) or "j" in text


@given(st.sampled_from(sorted(KNOWN)), literals, st.booleans())
def test_any_literal_in_any_column_gives_a_row_or_names_a_column(tmp_path_factory, column, value, e2e):
    cells = (e2e_row("torch.abs", "((2,),)") if e2e else kernel_row()) | {column: repr(value)}
    try:
        assert parse_row("case", cells, tmp_path_factory.getbasetemp()).name == "case"
    except FieldError as error:
        assert error.field in KNOWN


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("TRUE", True),
        ("1.00E-05", 1e-5),
        ("(-inf, float('inf'), np.inf)", (-math.inf, math.inf, math.inf)),
        ("{'dtype': torch.float16, 'on': false}", {"dtype": "torch.float16", "on": False}),
    ],
)
def test_other_spellings(text, value):
    assert parse_cell(text) == value


def test_minus_zero_keeps_its_sign_only_in_a_range():
    assert repr(parse_cell("(-0, 0, -0.0)", signed_zero=True)) == "(-0.0, 0, -0.0)"
    assert repr(parse_cell("-0")) == "0"


@pytest.mark.parametrize(
    "text", ["open('x', 'w')", "9**9**9", "[0] * 10", "().__class__", "f'{1}'", "lambda: 1", "{**{}}", "x", "-'a'"]
)
def test_expressions_are_refused(text):
    with pytest.raises(ValueError, match="never evaluated"):
        parse_cell(text)


@pytest.mark.parametrize("text", ["[" * 40 + "]" * 40, "[" * 5000 + "]" * 5000, "-" * 50_000 + "1"], ids=len)
def test_deep_nesting_is_refused(text):
    with pytest.raises(ValueError, match=r"nested|cannot read"):
        parse_cell(text)
