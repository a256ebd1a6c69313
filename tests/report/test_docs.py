import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.parametrize("page", ["reports.md", "ci.md"])
def test_the_examples_run(tmp_path, page):
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    examples = re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.M | re.S)
    assert examples
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in examples:
        runner = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
        subprocess.run([*runner, code], cwd=tmp_path, env=env, check=True)
