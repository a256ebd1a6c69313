"""Slices of the studies, and the studies' own parts."""

import numpy as np
import pytest

from pipeline.core.dtypes import BFLOAT16, FLOAT16, FLOAT32
from scripts.fused_study.operators import OPERATORS
from scripts.fused_study.study import examine
from scripts.tolerance_study.counting import errors, fault_kind

SETTINGS = [(BFLOAT16, 1.0), (FLOAT16, 0.01), (FLOAT32, 30.0), (FLOAT16, 5.0), (BFLOAT16, 0.2)]


def test_right_fused_kernels_pass_and_faults_are_caught():
    kinds = [kind for kind in OPERATORS.values() if not kind.held_out]
    runs = [run for turn, kind in enumerate(kinds) for run in examine(kind, *SETTINGS[turn % len(SETTINGS)], seed=1)]
    assert [str(run) for run in runs if run.kind == "right" and not run.passed] == []
    faults = [run for run in runs if run.kind == "fault"]
    missed = [str(run) for run in faults if run.passed]
    assert {run.operator for run in faults} == {kind.name for kind in kinds}
    assert len(missed) <= len(faults) / 100, missed


@pytest.mark.parametrize(
    ("wrong", "kind"),
    [
        ([1.5, 2, 3, 9], None),
        ([1, 2, 4, 9], "faint"),
        ([1, 2, 5, 9], "fault"),
        ([2.5, 3.5, 4.5, 9], "fault"),  # by its RMS alone
        ([np.nan, 2, 3, 9], "fault"),
    ],
)
def test_a_fault_counts_by_how_far_it_is_beyond_the_right_kernels(wrong, kind):
    exact = [np.array([1, 2, 3, np.inf])]
    right = errors([np.array([1.5, 2, 3, np.inf])], exact)
    assert fault_kind(errors([np.array(wrong)], exact), right) == kind
