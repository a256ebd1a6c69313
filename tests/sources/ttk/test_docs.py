import re
import shlex
from pathlib import Path

PAGE = (Path(__file__).parents[3] / "docs/ttk.md").read_text()


def test_the_example_passes_and_a_wrong_kernel_fails(tmp_path, monkeypatch, golden_cli):
    monkeypatch.chdir(tmp_path)
    for name, content in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        Path(name).write_text(content)
    commands = [shlex.split(line)[1:] for line in re.findall(r"^golden .*", PAGE, re.MULTILINE)]
    assert [golden_cli(*words).exit_code for words in commands] == [0, 0, 0]
    assert golden_cli("gen", "aclnn.csv", "-o", "aclnn.h5").exit_code == 0
    Path("kernels.py").write_text(Path("kernels.py").read_text().replace("relu(x, slope)\n", "relu(x, slope * 1.01)\n"))
    assert [golden_cli(*words).exit_code for words in commands[1:]] == [0, 1]
