import re
from pathlib import Path

PAGE = (Path(__file__).parents[3] / "docs" / "suites.md").read_text(encoding="utf-8")


def test_the_example_loads(load):
    [example] = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    assert [case.op for case in load(example)] == ["fft_c2c"] * 4 + ["cgemv_batched"]
