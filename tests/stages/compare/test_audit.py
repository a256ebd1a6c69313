import numpy as np
import pytest

import pipeline
from pipeline.core.tensors import Tensor
from pipeline.core.tolerance import Tolerance
from tests.core.build import case, output, write_golden
from tests.stages.compare.judging import topk_golden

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
