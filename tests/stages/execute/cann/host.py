"""An Ascend host without an NPU: the real torch_npu wheel on our stand-in for CANN."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

HERE = Path(__file__).parent
WHEEL = Path(os.environ.get("GOLDEN_TORCH_NPU") or HERE.parents[3] / ".venv" / "torch-npu")


@cache
def set_env(folder):
    """Build the stand-in under `folder`, and return its set_env.sh."""
    if not (shutil.which(os.environ.get("CC", "cc")) and shutil.which("nm") and (WHEEL / "torch_npu").is_dir()):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs a C compiler and scripts/install-torch-npu.sh")
    subprocess.run([HERE / "build.sh", WHEEL, folder / "cann"], check=True)
    return folder / "cann" / "set_env.sh"


def environment(folder):
    """The variables that sourcing it sets."""
    names = ("ASCEND_HOME_PATH", "ASCEND_OPP_PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
    command = ["bash", "-c", 'source "$0" && printenv "$@"', set_env(folder), *names]
    return dict(zip(names, subprocess.check_output(command, text=True).splitlines(), strict=True))
