"""What a case asks for beyond its values, and cases that prove too little to be green."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

import pipeline
from pipeline.core.answers import Answers
from pipeline.core.dtypes import FLOAT32
from pipeline.core.judges import Output, Unjudged
from pipeline.core.params import Params
from pipeline.core.records import SameBits
from pipeline.core.tensors import Tensor
from pipeline.core.tolerance import STANDARDS, Tolerance
from pipeline.stages.compare.case import all_pass, examine
from pipeline.stages.compare.planted import filled
from pipeline.stages.compare.rules import stated_rules
from pipeline.stages.compare.trivial import passes_idle
from pipeline.stages.compare.verdict import Judge
from tests.core.build import case, outcome, output, write_golden, write_outputs
from tests.stages.compare.test_files import compared, statuses

HALF_TO_ONE = np.random.default_rng(0).uniform(0.5, 1, (16, 64))
AT = np.arange(HALF_TO_ONE.size).reshape(HALF_TO_ONE.shape)
PLAIN = case(output(HALF_TO_ONE, slack=1e-5))
NO_GOLDEN = Output(dtype=FLOAT32, shape=(9999,), judge=Unjudged(why="the plugin gives None"))


def close(rtol, atol, **more):
    return Tolerance("isclose", {"rtol": rtol, "atol": atol, **more})


def free_where(mask):
    return Answers(unjudged=Tensor.from_array(np.packbits(mask, axis=None, bitorder="little")))


def status(golden, *results, rules=(), **fields):
    return Judge(golden, stated_rules(**dict(rules))).decide(outcome(golden, *results, **fields)).status.value


@pytest.mark.parametrize(
    ("y", "weak"),
    [
        (output(HALF_TO_ONE, tolerance=close(0, 0.26)), True),
        (output(HALF_TO_ONE, tolerance=close(0, 0.24)), False),
        (output(HALF_TO_ONE, tolerance=close(0.34, 0)), True),  # only 2/3 passes, not the mean or the middle
        (output(HALF_TO_ONE, tolerance=close(0, 0.2, share=0.3)), True),
        (output(HALF_TO_ONE + 9, tolerance=Tolerance("cosine")), True),
        (output(HALF_TO_ONE * (1 + 1j), "complex64", slack=0.4), True),
        (output(np.where(AT % 2, 7, 9), "int8", tolerance=Tolerance("quant")), True),
        (output(np.where(AT % 2, 7, 8), "int8"), False),
        (output(np.append(np.ones(2**20), 2), slack=0.1), False),
        (output(np.full(64, 0.3), "bfloat16", slack=0.1), False),
        (output(1 + HALF_TO_ONE * 1e-15, "float64", slack=1e-12), False),
        (output(0.3, slack=0.1), False),
        (output(np.where(AT < 512, 0.3, 0), slack=0.1, answers=free_where(AT >= 512)), False),
        (output(np.where(AT < 512, np.nan, HALF_TO_ONE)), False),
        (output(np.where(AT < 1000, np.nan, HALF_TO_ONE)), True),
        (output(np.where(AT < 1000, -np.inf, HALF_TO_ONE)), False),
        (output(HALF_TO_ONE, answers=free_where(AT < 1000)), True),
    ],
)
def test_weak_cases(y, weak):
    assert status(case(y)) == ("inconclusive" if weak else "pass")
    assert passes_idle(case(y)) == weak
    assert status(case(y, allow_trivial=True)) == "pass"
    assert status(case(y, stress="tiny")) == ("skipped" if weak else "pass")


@settings(max_examples=200)
@given(
    st.sampled_from(["float16", "float32", "complex64", "complex32", "float8_e5m2", "int8"]),
    st.sampled_from(list(STANDARDS)),
    st.sampled_from([1e-6, 1e-3, 1, 100]),
    st.sampled_from([1e-4, 0.01, 0.2, 3]),
    st.sampled_from(["keep", "flush"]),
    st.integers(0, 99),
)
def test_the_shortcuts_agree_with_the_full_verdict(dtype, standard, size, spread, subnormals, seed):
    rng = np.random.default_rng(seed)
    values = size * (1 + spread * rng.uniform(-1, 1, 120))
    y = output(values, dtype, slack=size * rng.choice([0, 0.01, 0.3]), tolerance=Tolerance(standard))
    right = {"y": Tensor.from_values(values, dtype)}
    judge = Judge(case(y, subnormals=subnormals), baseline=right)
    decisive = examine(judge.launch(right)).decisive
    for constant in (0, *np.quantile(values, [0.2, 0.5, 0.8])):
        launch = judge.launch({"y": filled(y, constant)})
        assert all_pass(launch) == examine(launch).results["y"].passed
        assert not (decisive and all_pass(launch))


def test_what_a_pass_does_not_cover_is_reported(tmp_path):
    y = output(np.where(AT < 256, np.nan, HALF_TO_ONE), answers=free_where(AT >= 512))
    golden = case({"y": y, "workspace": NO_GOLDEN})
    comparison = compared(tmp_path, [golden], [outcome(golden)])
    assert comparison.passed
    assert (comparison.cases[0].outputs["y"].expected_nan, comparison.cases[0].outputs["y"].unjudged) == (256, 512)
    for text in ("NaN in the passing case c: 25% of y", "50% of y may hold", "workspace, since the plugin gives None"):
        assert any(text in note for note in comparison.notes)


def test_a_case_with_nothing_judged_is_inconclusive():
    golden = case(NO_GOLDEN, allow_trivial=True)
    assert Judge(golden).decide(outcome(PLAIN, results=[{}])).status.value == "inconclusive"


@pytest.mark.parametrize(("by", "slack", "passes"), [(0.009, 0, True), (0.011, 0, False), (0.5, 0.6, True)])
def test_a_cases_own_share_excuses_only_what_is_near(by, slack, passes):
    golden = case(output(HALF_TO_ONE, slack=slack, tolerance=close(0, 1e-3, share=0.01)))
    actual = HALF_TO_ONE + by * (AT >= 1019)
    assert status(golden, actual) == ("pass" if passes else "fail")
    assert status(golden, actual, rules={"rtol": 0, "atol": 1e-3, "share": 0.01}) == "pass"
    assert status(golden, HALF_TO_ONE + 0.002 * (AT >= 1000)) == "fail"


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_an_unwritten_element_fails_unless_it_is_undefined(dtype):
    values = np.where(AT < 1000, AT, np.nan if dtype == "float32" else 5)
    unwritten = {"y": Tensor.from_array(AT >= 1000)}
    verdict = Judge(golden := case(output(values, dtype))).decide(outcome(golden, unwritten=unwritten))
    assert verdict.reason == "y: 24 of 1,024 elements were never written, from [15, 40] on"
    for first, expected in ((1000, "pass"), (1001, "fail")):
        assert status(case(output(values, dtype, answers=free_where(first <= AT))), unwritten=unwritten) == expected


def test_deterministic():
    promised = structs.replace(PLAIN, deterministic=True)
    assert status(promised, launches=3) == "pass"
    assert status(promised, HALF_TO_ONE, HALF_TO_ONE + 1e-6) == "fail"
    assert status(promised, launches=1) == "inconclusive"


def raised(cause):
    return {"status": "error", "cause": cause, "reason": "ValueError: k must be even", "results": []}


@pytest.mark.parametrize(
    ("pattern", "fields", "expected"),
    [
        ("", raised("refused"), "pass"),
        ("must be (even|odd)", raised("refused"), "pass"),
        ("must be odd", raised("refused"), "fail"),
        ("(", raised("refused"), "error"),
        ("", raised("fault"), "error"),
        ("", raised(""), "error"),
        ("", {}, "fail"),
    ],
)
def test_an_expected_error(pattern, fields, expected):
    assert status(structs.replace(PLAIN, expect_error=pattern), **fields) == expected


def test_only_a_layout_may_be_refused(tmp_path):
    kinds = (("sliced", "refused"), ("stepped", "fault"), ("large", "refused"))
    cases = [structs.replace(PLAIN, id=kind, stress=kind) for kind, _ in kinds]
    outcomes = [outcome(golden, **raised(cause)) for golden, (_, cause) in zip(cases, kinds, strict=True)]
    assert statuses(compared(tmp_path, cases, outcomes)) == ["skipped", "error", "error"]
    assert compared(tmp_path, [PLAIN, cases[0]], [outcome(PLAIN), outcomes[0]]).passed
    assert not compared(tmp_path, cases[:1], outcomes[:1]).passed


def test_a_stress_case_may_use_the_derived_bound_and_names_its_cause():
    mild = case(output(HALF_TO_ONE, slack=1e-3, tolerance=close(0, 1e-5)))
    stressed = structs.replace(mild, stress="offset")
    assert [status(golden, HALF_TO_ONE + 9e-4) for golden in (mild, stressed)] == ["fail", "pass"]
    assert "stress=offset, usually a variance" in Judge(stressed).decide(outcome(stressed, HALF_TO_ONE + 2e-3)).reason


@pytest.mark.parametrize("axis", [0, 1])
def test_batch_invariance(tmp_path, axis):
    part = np.split(HALF_TO_ONE, 8, axis)[5]
    alone = case(output(part, slack=1e-5), id="row", same_bits_as=SameBits(case="c", row=5, rows=8))
    cases, nudged = [PLAIN, alone], part.copy()
    nudged[1, 2] += 1e-6
    assert compared(tmp_path, cases, [outcome(PLAIN), outcome(alone)]).passed
    result = compared(tmp_path, cases, [outcome(PLAIN), outcome(alone, nudged)]).cases[1]
    assert result.status.value == "fail" and "1 of 128 elements differ, from [1, 2] on" in result.reason
    assert " -k c " in result.rerun.split("&&")[0]
    assert statuses(compared(tmp_path, cases, [outcome(alone)])) == ["missing", "missing"]


def test_what_a_filtered_run_kept_is_stale(tmp_path):
    assert status(PLAIN, stale="the kernel has changed") == status(structs.replace(PLAIN, stale="so")) == "stale"
    stray = outcome(structs.replace(PLAIN, id="other"), stale="it has no golden")
    assert compared(tmp_path, [PLAIN], [outcome(PLAIN), stray]).problems == ["other: it has no golden"]


@pytest.mark.parametrize("other", [{"code_digest": "new"}, {"labels": {"commit": "b"}}, {"versions": {"torch": "9"}}])
def test_parts_of_different_origin_are_not_one_run(tmp_path, other):
    a, b = (structs.replace(PLAIN, id=name) for name in "ab")
    for first, second in (({"shard": (1, 2)}, {"shard": (2, 2)}), ({}, {})):
        with pytest.raises(pipeline.GoldenError, match="shards of different"):
            compared(tmp_path, [a, b], ([outcome(a)], first), ([outcome(b)], second | other))
    assert compared(tmp_path, [a, b], [outcome(a), outcome(b)], ([outcome(b)], other)).passed
    assert compared(tmp_path, [a, b], [outcome(a), outcome(b)], ([outcome(a), outcome(b)], other)).passed
    b = structs.replace(b, op="another")
    assert compared(tmp_path, [a, b], [outcome(a)], ([outcome(b)], other)).passed


def test_shards_between_which_a_library_was_rebuilt(tmp_path):
    def compare(*loaded):
        cases = [structs.replace(PLAIN, id=name) for name in "abc"]
        shards = [([outcome(cases[i], loaded=loaded[i])], {"shard": (i + 1, 3)}) for i in range(3)]
        return compared(tmp_path, cases, *shards)

    assert compare({"$RANK": "0"}, {"/k.so": "old", "$RANK": "1"}, {"/k.so": "old"}).passed
    with pytest.raises(pipeline.GoldenError, match=r"different builds of /k\.so: .*o1\.h5 has old, but"):
        compare({}, {"/k.so": "old"}, {"/k.so": "new"})


def test_a_failure_that_came_after_another_case_can_be_replayed(tmp_path):
    def notes(values, after, **origin):
        return compared(tmp_path, [PLAIN], ([outcome(PLAIN, values, after=after)], origin)).notes

    [note] = notes(-HALF_TO_ONE, "b")
    assert f"--replay {tmp_path}/o0.h5" in note
    assert notes(HALF_TO_ONE, "b") == notes(-HALF_TO_ONE, "") == notes(-HALF_TO_ONE, "b", imported=True) == []


def test_a_rerun_never_tests_another_kernel(tmp_path):
    def rerun(golden, **origin):
        return compared(tmp_path, [golden], ([outcome(golden, -HALF_TO_ONE)], origin)).cases[0].rerun

    assert rerun(PLAIN, imported=True) == f"golden compare {tmp_path}/g.h5 {tmp_path}/o0.h5 -k c"
    assert rerun(structs.replace(PLAIN, test="t.py::test[a b]")) == "pytest 't.py::test[a b]'"
    assert rerun(structs.replace(PLAIN, owner="none")) == ""
    assert "--kernels k.py" in rerun(structs.replace(PLAIN, owner="none"), kernels="k.py")


DROPOUT = """
import numpy as np
from pipeline.ops import Input, Operator

class Dropout(Operator):
    name = "dropout"
    p: float

    def inputs(self):
        return {"x": Input((16, 64), "float32")}

    def reference(self, x):
        return {"y": x}

    def check_outputs(self, outputs, x):
        kept = outputs["y"] != 0
        assert 1 / int(kept.sum()), "raises on zeros"
        assert abs(kept.mean() - (1 - self.p)) < 0.1, f"{kept.mean():.0%} are kept"
        return np.allclose(outputs["y"], x * kept / (1 - self.p))
"""


def test_an_operators_own_check(tmp_path):
    (tmp_path / "op.py").write_text(DROPOUT)
    fields = {"op": "dropout", "params": Params({"p": 0.5}), "inputs": {"x": Tensor.from_values(HALF_TO_ONE, FLOAT32)}}
    results = [2 * HALF_TO_ONE * (AT % 2), 2 * HALF_TO_ONE, HALF_TO_ONE * (AT % 2), 0 * AT]
    cases = [case(output(HALF_TO_ONE), id=str(number), compare_hook=True, **fields) for number in range(4)]
    files = write_golden(tmp_path / "g.h5", cases), write_outputs(tmp_path / "o.h5", [*map(outcome, cases, results)])
    comparison = pipeline.compare(*files, plugins=tmp_path / "op.py")
    assert statuses(comparison) == ["pass", "fail", "fail", "error"]
    assert "100% are kept" in comparison.cases[1].reason
    assert set(statuses(pipeline.compare(*files))) == {"error"}
