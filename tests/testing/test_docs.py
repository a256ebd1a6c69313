import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/testing.md").read_text()


def test_the_example_runs():
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    names["test_rms_norm"]()
