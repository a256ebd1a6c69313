from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import GoldenError, Selection
from pipeline.core.selection import take_shard

CASES = [
    SimpleNamespace(id=name, op=op, tags=tags, cost=1)
    for name, op, tags in [("a[1]", "fft", ("smoke",)), ("a1", "fft", ()), ("b", "gemv", ("smoke",))]
]


@pytest.mark.parametrize(
    ("filters", "ids"),
    [
        ({"patterns": "a[1]"}, ["a[1]"]),
        ({"patterns": "a[0-9]"}, ["a1"]),
        ({"patterns": ["b", "a*"], "tags": "smoke"}, ["a[1]", "b"]),
        ({"ops": ["fft"], "tags": ["smoke"]}, ["a[1]"]),
    ],
)
def test_filters(filters, ids):
    assert [case.id for case in Selection(**filters).apply(CASES)] == ids


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"ops": ["fft", "gemm"]}, "did you mean 'gemv'"),
        ({"patterns": ["b", "zzz*"]}, "unknown case 'zzz"),
        ({"ops": "gemv", "patterns": "a1"}, "no case matches all filters"),
    ],
)
def test_a_filter_that_selects_nothing_is_an_error(filters, message):
    with pytest.raises(GoldenError, match=message):
        Selection(**filters).apply(CASES)


@given(st.lists(st.integers(0, 1000), min_size=1), st.integers(1, 6))
def test_shards_are_a_balanced_partition_in_any_order(costs, count):
    cases = [SimpleNamespace(id=f"c{i}", cost=cost) for i, cost in enumerate(costs)]
    shards = [take_shard(cases, (number, count)) for number in range(1, count + 1)]
    assert sorted(case.id for shard in shards for case in shard) == sorted(case.id for case in cases)
    loads = [sum(case.cost for case in shard) for shard in shards]
    assert max(loads) - min(loads) <= max(costs)
    assert take_shard(cases[::-1], (1, count))[::-1] == shards[0]
