"""A slice of the study of PyTorch's OpInfo samples."""

import pytest

pytest.importorskip("expecttest")  # PyTorch's database of samples imports it

from scripts.opinfo_study.causes import UNEXPLAINED, cause_of
from scripts.opinfo_study.samples import entries
from scripts.opinfo_study.study import examine

pytestmark = pytest.mark.filterwarnings("ignore")


def test_pytorchs_kernels_pass_and_one_wrong_element_fails():
    dtypes, chosen = ("float32", "float16", "bfloat16"), list(entries().values())[::5]
    runs = [run for turn, entry in enumerate(chosen) for run in examine(entry, dtypes[turn % 3], seed=1, most=1)]
    right, faults = ([run for run in runs if run.kind == kind] for kind in ("right", "fault"))
    assert len(right) > 100 and {run.reference for run in right} == {"torch", "numpy"}
    assert [str(run) for run in right if not run.passed and cause_of(run) == UNEXPLAINED] == []
    assert len(faults) > 80 and sum(run.passed for run in faults) <= len(faults) / 100


def test_a_kernel_that_accumulates_in_16_bits_fails():
    runs = examine(entries()["nn.functional.conv_transpose3d"], "float16", seed=1, most=3, libraries=["torch"])
    assert not all(run.passed for run in runs if run.kind == "right")
