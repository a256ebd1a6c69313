import numpy as np
import pytest
from msgspec import structs

import pipeline
from pipeline.core.tensors import Tensor
from pipeline.core.tolerance import Tolerance
from pipeline.report.audit import render_audit
from pipeline.stages.compare import coverage
from pipeline.stages.compare.faults import value_faults
from tests.core.build import case, outcome, output, write_golden, write_outputs
from tests.stages.compare.judging import topk_golden
from tests.stages.compare.test_traced import traced

VALUES = np.random.default_rng(0).normal(size=(40, 50))


def audited(tmp_path, golden, **options):
    [audit] = pipeline.audit(write_golden(tmp_path / "g.h5", [golden]), **options)
    return audit


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "complex64", "complex32", "int8", "bool"])
def test_a_tight_bound_misses_nothing(tmp_path, dtype):
    values = VALUES > 0 if dtype == "bool" else VALUES * 30 * (1 + 2j if "complex" in dtype else 1)
    before = {"x": Tensor.from_values(values[::-1], dtype)}
    audit = audited(tmp_path, case(output(values, dtype, overwrites="x"), inputs=before))
    assert audit.sound
    assert {"all zeros", "the input left as it was", "y: lost tail", "y: one wrong element"} <= set(audit.caught)


def test_a_fixed_tolerance_misses_zeros_once_the_values_are_small(tmp_path):
    golden = case(output(VALUES * 1e-5, tolerance=Tolerance("isclose", {"rtol": 1e-3, "atol": 1e-3})))
    assert "all zeros" in audited(tmp_path, golden).missed
    assert audited(tmp_path, golden, standard="auto").sound


def test_what_a_share_lets_through(tmp_path):
    audit = audited(tmp_path, case(output(VALUES)), rtol=1e-3, atol=0, share=0.01)
    assert audit.missed == ["y: lost tail", "y: one wrong element", "y: float16 precision"]


def test_a_fault_that_changes_nothing_is_not_planted(tmp_path):
    audit = audited(tmp_path, case(output(np.ones(64))))
    assert audit.sound
    assert not {"y: shifted by one", "y: float16 precision"} & set(audit.caught)


def test_a_tolerance_that_no_kernel_can_meet(tmp_path):
    assert audited(tmp_path, case(output(VALUES, "float16")), rtol=1e-5, atol=0).rejects_golden


@pytest.mark.parametrize(("visible", "values", "blind"), [(3, False, True), (3, True, False), (50, False, False)])
def test_top_k_that_cannot_depend_on_the_scores(tmp_path, visible, values, blind):
    outputs = topk_golden(VALUES, [visible] * 40, 8)[0].outputs
    audit = audited(tmp_path, case(outputs if values else {"indices": outputs["indices"]}))
    assert (audit.ignores_scores, audit.missed) == (blind, [])
    assert {"indices: repeated index", "indices: mask off by one"} <= set(audit.caught)


def test_the_command_lists_weak_cases_and_exits_1(golden_cli, tmp_path):
    path = write_golden(tmp_path / "g.h5", [case(output(VALUES))])
    assert golden_cli("audit", path).exit_code == 0
    result = golden_cli("audit", path, "--standard", "cosine")
    assert result.exit_code == 1
    assert "1% scale" in result.output


def test_a_constant_that_would_pass_and_a_golden_of_nan(tmp_path):
    assert "a constant" in audited(tmp_path, case(output(VALUES + 99, slack=9))).missed
    assert "NaN" in audited(tmp_path, case(output(VALUES * np.nan))).error


def test_where_a_stricter_precision_would_catch_more(tmp_path):
    def audit(roundings, **fields):
        return audited(tmp_path, case(traced(VALUES, "bfloat16", roundings * 2**-8, roundoff=2**-8), **fields))

    assert (audit(1).stricter, audit(1).sound) == (["y: truncating cast"], True)
    assert "y: one wrong element" in set(audit(40).missed) & set(audit(40).stricter)
    assert "stricter `precision`" in render_audit([audit(1)])
    assert (audit(1, precision="once").stricter, audit(1, precision="once").sound) == ([], False)


def test_what_a_suite_lacks(tmp_path):
    cases = [case(output(VALUES), inputs={}), case(output(VALUES[:1, :48]), id="s", stress="large", inputs={})]
    [gaps] = {audit.gaps for audit in pipeline.audit(write_golden(tmp_path / "g.h5", cases))}
    assert gaps.shapes == (coverage.SHORT, coverage.LONG, coverage.MANY_ROWS)
    assert gaps.huge and "tiny" in gaps.stress and "large" not in gaps.stress
    huge = case(structs.replace(output(VALUES), shape=(2**16, 2**15)))
    left_out = structs.replace(huge, stress="tiny", left_out="it has no float input")
    gaps = coverage.gaps([huge], [left_out])["op"]
    assert not gaps.huge and "tiny" not in gaps.stress


def test_a_users_own_faulty_kernel_must_be_caught_by_some_case(tmp_path):
    a, b = (case(output(VALUES, slack=1e-6), id=name) for name in "ab")
    golden = write_golden(tmp_path / "g.h5", [a, b])
    found = write_outputs(tmp_path / "found.h5", [outcome(a), outcome(b, -VALUES)])
    (tmp_path / "crashes.py").write_text("def op(x):\n    raise ValueError('no such luck')\n")
    audits = pipeline.audit(golden, faulty=found)
    assert [(audit.sound, f"the faulty {found}" in audit.caught) for audit in audits] == [(True, False), (True, True)]
    hidden = write_outputs(tmp_path / "hidden.h5", [outcome(a), outcome(b)])
    assert pipeline.audit(golden, faulty=[found, hidden])[0].missed == [f"the faulty {hidden}"]
    with pytest.raises(pipeline.GoldenError, match=r"no result to judge: .*no such luck"):
        pipeline.audit(golden, faulty=tmp_path / "crashes.py")


def test_any_range_of_a_planted_fault_can_be_read():
    for _, values in value_faults(output(VALUES, "float16"), None):
        whole = values(0, VALUES.size)
        assert all(np.array_equal(values(*part), whole[slice(*part)]) for part in ((0, 0), (0, 1), (7, 7), (5, 1999)))


def test_quant_misses_truncation(tmp_path):
    golden = case(output(VALUES * 30, "int8", tolerance=Tolerance("quant")))
    assert audited(tmp_path, golden).missed == ["y: off by one", "y: truncating cast"]
    assert audited(tmp_path, structs.replace(golden, stress="tiny")).sound
