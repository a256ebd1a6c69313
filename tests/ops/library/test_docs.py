"""docs/operators.md says what `golden ops` says."""

import re

import pytest

from pipeline.api.operators import operators
from pipeline.ops.registry import BUILT_IN
from tests.ops.helpers import ROOT

PAGE = (ROOT / "docs/operators.md").read_text()
SECTIONS = dict(re.findall(r"^### (\w+)\n(.*?)(?=^#|\Z)", PAGE, re.MULTILINE | re.DOTALL))


def test_every_operator_has_a_section():
    assert sorted(SECTIONS) == [operator.name for operator in operators()] == sorted(BUILT_IN)


def stated_defaults(section):
    """A row gives one default for all its parameters, or one for each; `-` or nothing means required."""
    found = {}
    for names, defaults in re.findall(r"^\| (`[a-z].*?) \|(.*?)\|", section, re.MULTILINE):
        names, defaults = re.findall(r"`(\w+)`", names), [default.strip(" `-") for default in defaults.split(",")]
        found |= zip(names, defaults if len(defaults) == len(names) else [defaults[0]] * len(names), strict=True)
    return found


def as_value(text):
    try:
        return complex(text)
    except ValueError:
        return text


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_section_agrees_with_the_operator(name):
    [operator], section = operators(name), SECTIONS[name]
    assert not operator.problem and operator.about

    stated = stated_defaults(section)
    assert sorted(stated) == sorted(parameter.name for parameter in operator.parameters)
    for parameter in operator.parameters:
        if parameter.default not in ("null", "{}"):  # the page says in words what those come to
            assert as_value(stated[parameter.name]) == as_value(parameter.default or ""), parameter.name

    code = set(re.findall(r"[\w.]+", " ".join(re.findall(r"`(.*?)`", section))))
    assert {*operator.case.inputs, *operator.case.outputs, operator.kernels["ascend"]} - code == set()
