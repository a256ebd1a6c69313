import contextlib
import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.core.errors import GoldenError
from pipeline.sources.yaml.document import read_document
from tests.sources.yaml.samples import FFT, one_case

seeded = settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[(text, text) for text in ("N", "y", "no", "on", "1:30", "2024-01-02", "1.2.3", "=", "1+2j")],
        ("010", 10),
        ("0x10", 16),
        ("32_768", 32768),
        ("1e-4", 0.0001),
        ("1E3", 1000.0),
        ("-.inf", float("-inf")),
        ("TRUE", True),
        ("'true'", "true"),
        ("!!str 5", "5"),
        ("~", None),
    ],
)
def test_scalars_hold_no_surprise(tmp_path, text, value):
    (tmp_path / "a.yaml").write_text(f"key: {text}")
    found = read_document(tmp_path / "a.yaml").plain()["key"]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize("name", ["010", "1.10", "1e3", "2024-01-02", "no", "true", "1:30", "0x1F", "矩阵/1"])
def test_ids_and_tags_stay_as_typed(load, name):
    [case] = load(f"cases:\n- id: {name}\n  tags: {name}\n  op: fft_c2c\n  params: {{shape: [2, 8]}}")
    assert (case.id, case.tags) == (name, (name,))


leaves = st.none() | st.booleans() | st.integers(-(10**30), 10**30) | st.floats(allow_nan=False) | st.text()
keys = st.text(max_size=20).filter(lambda key: key != "<<")
trees = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=12)


@seeded
@given(st.dictionaries(keys, trees), st.sampled_from([None, 2, "\t"]))
def test_json_reads_as_json(tmp_path, tree, indent):
    (tmp_path / "a.json").write_text(json.dumps(tree, indent=indent))
    assert read_document(tmp_path / "a.json").plain() == tree


RICH = {
    "seed": 1,
    "defaults": {"op": "fft_c2c", "tags": ["t"]},
    "cases": [
        {
            "id": "a",
            "params": {"shape": [2, 8]},
            "sweep": {"forward": [True], "seed": [1]},
            "inputs": {"x": {"dist": "uniform", "low": 0, "high": 1, "specials": [0]}},
            "tolerance": {"y": {"rtol": 0.1, "atol": 0}},
            "products": ["a2"],
        },
        {"id": "b", "params": {"shape": [2, 8]}, "inputs": {"x": {"dist": "constant", "value": [1, 2]}}},
        {"id": "c", "params": {"shape": [2, 8]}, "inputs": {"x": {"dist": "normal", "mean": 0, "std": 1}}},
    ],
}


def places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ():
        yield tree, key
        yield from places(value)


@settings(seeded, max_examples=500)
@given(st.data(), trees | st.sampled_from([float("nan"), float("inf"), -1, 10**400]))
def test_any_wrong_value_gives_cases_or_a_message(load, data, value):
    suite = json.loads(json.dumps(RICH))
    parent, key = data.draw(st.sampled_from(list(places(suite))))
    parent[key] = value
    with contextlib.suppress(GoldenError):
        assert all(case.id and case.op == "fft_c2c" for case in load(yaml.safe_dump(suite)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_files_read_like_clean_ones(load, encoding):
    [case] = load(one_case("description: 快速").replace("\n", "\r\n").encode(encoding))
    assert case.description == "快速"


def test_anchors_and_merges(load):
    first, second = load(f"""
        cases:
          - &base {{id: a, {FFT}, tags: [x]}}
          - {{<<: *base, id: b}}
        """)
    assert (second.id, second.tags, second.operator) == ("b", ("x",), first.operator)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "suite.yaml:1: expected a mapping with the key `cases`, got nothing"),
        ("seed: 1", "suite.yaml:1: the suite has no `cases`"),
        ("cases:\n  id: a", "suite.yaml:1: cases: expected a list"),
        ("cases:\n\t- id: a", "indent with spaces, not tabs"),
        ("seed:\xa01\ncases: []", "no-break space"),
        ("seed：1\ncases: []", "full-width colon"),
        ("```yaml\ncases: []", "'```yaml'"),
        ("cases: [\n{id: a", "not valid YAML or JSON"),
        ("cases: []\n---\ncases: []", "suite.yaml:2: a second YAML document"),
        ("cases: *none", "unknown anchor 'none'"),
        ("cases: &self [*self]", "unknown anchor 'self'"),
        ("cases: !!python/tuple []", "YAML tags"),
    ],
)
def test_a_file_that_is_no_suite(refusal, text, message):
    [line] = refusal(text)
    assert message in line
