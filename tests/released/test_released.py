"""Files that a release wrote open, whole, in every later one."""

from pathlib import Path

import pytest

import pipeline
from pipeline.store import GOLDEN, OUTPUTS, Reader

VERSIONS = sorted(Path(__file__).parent.glob("v*"))


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_released_files_are_judged_and_run_again(folder, tmp_path):
    golden, outputs = folder / "golden.h5", folder / "outputs.h5"
    for path, kind in ((golden, GOLDEN), (outputs, OUTPUTS)):
        with Reader(path, kind) as reader:
            assert all(tensor.bits().size for case in reader.cases.values() for tensor in case.tensors().values())
    pipeline.exec(golden, tmp_path / "again.h5", backend="cpu")
    for judged in (outputs, tmp_path / "again.h5"):
        assert pipeline.compare(golden, judged, allow_backends="cpu").summary == {"pass": 5}
