"""The keys that make cases from cases, and those that promise more than values."""

from itertools import product

import numpy as np
import pytest

from pipeline.core.selection import Selection, take_shard
from pipeline.stages.generate.golden import compute

EXPLORED = """
cases:
  - id: gemv
    op: cgemv_batched
    params: {batch: 2}
    explore:
      cases: 60
      params: {m: {min: 0, max: 100}, n: {min: 1, max: 8192}, trans: [N, T], dtype: [complex64, complex32]}
"""


def one(keys):
    return f"cases: [{{id: a, op: fft_c2c, params: {{shape: [4, 8]}}, {keys}}}]"


def test_explore_covers_boundaries_and_pairs_and_leaves_out_what_is_refused(load):
    cases = load(EXPLORED)
    operators = [case.operator for case in cases]
    assert len({case.id for case in cases}) == 60
    assert cases[0].id == "gemv.m={0.m}.n={0.n}.trans={0.trans}.dtype={0.dtype}".format(operators[0])
    assert {each.m for each in operators} >= {1, 15, 16, 17, 31, 32, 33, 41, 49, 100}
    assert {each.n for each in operators} >= {1, 8192} and {each.n % 16 for each in operators} >= {0, 1, 15}
    classes = {(each.m > 48, each.n > 2048, each.n % 16 == 0) for each in operators}
    assert classes == set(product((False, True), repeat=3))
    assert len({(each.trans, each.dtype, each.n < 16) for each in operators}) >= 6


def test_explore_follows_the_seed_and_the_budget(load):
    def ids(**options):
        return [case.id for case in load(EXPLORED, **options)]

    assert ids() == ids() != ids(seed=1)
    cases = load(EXPLORED.replace("cases: 60", "cases: 60\n      bytes: 2e6"))
    assert len(cases) == 60 and sum(case.nbytes for case in cases) <= 2e6


def test_explore_takes_shapes_and_steps_and_says_when_the_ranges_run_out(load):
    cases = load(one("explore: {params: {shape: [2, {min: 1, max: 30, step: 8}]}}"))
    assert sorted(case.id for case in cases) == ["a.shape=2x16", "a.shape=2x24", "a.shape=2x8"]
    assert "found 3 cases, not 60" in cases[0].warnings[0]


def test_the_parameters_type_decides_whether_a_range_is_whole(load):
    ranges = "{n: {min: 1.0, max: 4000.0}, alpha: {min: 0, max: 1}}"
    cases = load(f"cases: [{{id: a, op: cgemv_batched, params: {{batch: 1, m: 1}}, explore: {{params: {ranges}}}}}]")
    assert any(case.operator.n == 129 for case in cases) and any(0 < case.operator.alpha.real < 1 for case in cases)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("explore: {params: {shap: [1]}}", "did you mean 'shape'"),
        ("explore: {params: {shape: [{min: 3, max: 2}]}}", "min <= max"),
        ("explore: {params: {shape: [{min: 1, max: 2}]}}", "the operator refuses them all"),
        ("explore: {cases: 1e9, params: {forward: [true]}}", "limit"),
        ("explore: {params: {forward: [true]}}, sweep: {forward: [true]}", "in `sweep` too"),
        ("stress: [larg]", "did you mean 'large'"),
        ("expect_error: '('", "not a regular expression"),
        ("batch_invariant: true", "name the parameter"),
        ("precision: half", "unknown precision"),
    ],
)
def test_a_mistake_is_named(refusal, keys, words):
    [line] = refusal(one(keys))
    assert words in line and line.startswith("suite.yaml:1: case 'a")


def test_promises_reach_the_golden(load):
    golden = compute(
        *load(one("deterministic: true, expect_error: 'too \\w+', precision: once, accumulator: bfloat16"))
    )
    assert (golden.deterministic, golden.expect_error, golden.precision) == (True, r"too \w+", "once")
    cases = load(
        "defaults: {op: fft_c2c, params: {shape: [4, 8]}, expect_error: true}\n"
        "cases: [{id: a}, {id: b, expect_error: false}]"
    )
    assert [case.expect_error for case in cases] == ["", None]


def test_a_case_that_expects_an_error_needs_no_golden(load, monkeypatch):
    [case] = load(one("expect_error: true"))
    monkeypatch.setattr(type(case.operator), "golden", lambda *arguments: 1 / 0)
    golden = compute(case)
    assert golden.error is None and golden.inputs and not golden.outputs


def test_a_row_alone_has_its_batchs_bits_and_stays_with_it(load):
    cases = load("cases: [{id: a, op: cgemv_batched, params: {batch: 20, m: 3, n: 5}, batch_invariant: true}]")
    batch, *rows = map(compute, cases)
    assert (len(rows), rows[0].id, rows[-1].id) == (8, "a.row=0", "a.row=19")
    for row in rows:
        number = row.same_bits_as.row
        assert row.params["batch"] == 1
        assert all(np.array_equal(row.inputs[name].bits()[0], batch.inputs[name].bits()[number]) for name in "axy")
    assert [case.id for case in Selection(patterns="a.row=19").apply(cases)] == ["a", "a.row=19"]
    assert [len(take_shard(cases, (number, 2))) for number in (1, 2)] == [9, 0]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8-sig"])
def test_a_suite_reads_the_same_however_it_is_saved(load, encoding):
    [case] = load(one("description: 快速傅里叶变换的冒烟用例").encode(encoding))
    assert case.description == "快速傅里叶变换的冒烟用例"
