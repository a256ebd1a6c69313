import os
import shutil

import pytest

from tests.report.samples import golden_case, outcome, write


@pytest.fixture(scope="session")
def tool():
    """Finds a program that scripts/install-test-tools.sh installs. CI may not skip a test for lack of it."""

    def find(name):
        if path := shutil.which(name):
            return path
        message = f"{name} is not installed: run scripts/install-test-tools.sh"
        return pytest.fail(message) if os.environ.get("CI") == "true" else pytest.skip(message)

    return find


@pytest.fixture
def pair(tmp_path, monkeypatch):
    """golden.h5 and outputs.h5 in the working folder, with a right, a wrong and a crashed case."""
    monkeypatch.chdir(tmp_path)
    good, bad, crashed = golden_case("good", tags=("smoke",)), golden_case("bad"), golden_case("crashed", op="other")
    write(tmp_path / "golden.h5", [good, bad, crashed])
    error = outcome(crashed, status="error", reason="SIGSEGV", results=[], log="last words\n")
    write(tmp_path / "outputs.h5", [outcome(good), outcome(bad, 3), error])
    return {case.id: case for case in (good, bad, crashed)}
