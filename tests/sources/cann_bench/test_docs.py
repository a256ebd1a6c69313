import re
import shlex
from pathlib import Path

PAGE = (Path(__file__).parents[3] / "docs/cann-bench.md").read_text()


def test_the_example_passes_and_only_auto_fails_a_kernel_that_is_5_percent_off(tmp_path, monkeypatch, golden_cli):
    monkeypatch.chdir(tmp_path)
    for name, content in re.findall(r"`([\w./]+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    [command] = [shlex.split(line)[1:] for line in re.findall(r"^golden .*", PAGE, re.MULTILINE)]
    assert golden_cli(*command).exit_code == 0
    Path("mine.py").write_text(Path("mine.py").read_text().replace("shift).to(", "shift).mul(1.05).to("))
    assert golden_cli(*command).exit_code == 1
    assert golden_cli(*command, "--standard", "cann-bench").exit_code == 0
