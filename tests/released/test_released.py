"""Files that a release wrote open, whole, in every later one."""

from pathlib import Path

import pytest

import pipeline
from pipeline.store import GOLDEN, OUTPUTS, Reader

CASES = {"v1": 5, "v2": 12}


@pytest.mark.parametrize("version", CASES)
def test_released_files_are_judged_and_run_again(version, tmp_path):
    folder = Path(__file__).parent / version
    golden, outputs = folder / "golden.h5", folder / "outputs.h5"
    for path, kind in ((golden, GOLDEN), (outputs, OUTPUTS)):
        with Reader(path, kind) as reader:
            assert all(tensor.bits().size for case in reader.cases.values() for tensor in case.tensors().values())
    pipeline.exec(golden, tmp_path / "again.h5", backend="cpu")
    for judged in (outputs, tmp_path / "again.h5"):
        assert pipeline.compare(golden, judged, allow_backends="cpu").summary == {"pass": CASES[version]}
