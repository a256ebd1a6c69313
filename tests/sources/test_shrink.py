import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.sources.shrink import Search, Tried


def shrunk(params, fails, takes=lambda **_: True, **keys):
    launched = []

    def attempt(entry):
        if not takes(**entry["params"]):
            return Tried.REFUSED
        launched.append(entry)
        return Tried.FAILS if fails(**entry["params"], **{k: entry.get(k) for k in keys}) else Tried.PASSES

    search = Search({"params": params, **keys}, attempt, lambda entry: None)
    search.run()
    return search.accepted[-1], list(search.edges(search.accepted[-1])), len(launched)


@given(st.sampled_from([8, 16, 64, 100, 256, 1024]), st.sampled_from([0, 1, 20, 40, 48]))
def test_a_tail_bug_reaches_its_true_minimum_in_few_trials(tile, cores):
    best, edges, trials = shrunk(
        {"rows": 1000, "width": 4099}, lambda rows, width: rows > cores and width > tile and width % tile
    )
    assert best["params"] == {"rows": cores + 1, "width": tile + 1}
    assert f"passes at width {tile}, fails at {tile + 1}" in edges
    assert trials < 48  # of two launches each


@pytest.mark.parametrize(
    ("start", "fails", "least"),
    [
        (4099, lambda n: n % 16 == 3 and n > 256, 259),
        (4096, lambda n: n % 256 == 0, 256),
        (4099, lambda n: n >= 3000, 3000),
        (4099, lambda n: n % 2, 1),
    ],
)
def test_other_shapes_of_failure(start, fails, least):
    assert shrunk({"n": start}, fails)[0]["params"] == {"n": least}


def test_what_the_operator_refuses_is_passed_over():
    best, edges, _ = shrunk({"n": 4800}, lambda n: n > 100, lambda n: n % 24 == 0)
    assert (best["params"], edges) == ({"n": 120}, ["passes at n 96, fails at 120"])
    assert shrunk({"m": 90, "n": 90}, lambda m, n: m > 16, lambda m, n: m == n)[0]["params"] == {"m": 17, "n": 17}


def test_lists_lose_members_together():
    best, *_ = shrunk(
        {"q": [5, 90, 7, 3], "k": [9, 40, 70, 3]}, lambda q, k: any(a > b > 8 for a, b in zip(q, k, strict=True))
    )
    assert best["params"] == {"q": [10], "k": [9]}


def test_the_data_gets_as_mild_as_it_can():
    inputs = {"x": {"dist": "normal", "mean": 0.0, "std": 1024.0}, "y": {"dist": "constant", "value": 5}}
    best, edges, _ = shrunk(
        {"n": 1},
        lambda n, inputs, stress: inputs and inputs.get("x", {}).get("std", 1) > 20,
        inputs=inputs,
        stress=["zeros"],
    )
    assert best == {"params": {"n": 1}, "inputs": {"x": {"dist": "normal", "mean": 0.0, "std": 32.0}}}
    assert edges == ["passes with the usual data for x"]
