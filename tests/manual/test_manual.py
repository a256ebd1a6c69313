"""The manual's examples run as printed, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted(str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def text(page):
    return (ROOT / page).read_text("utf-8")


def files(page):
    """A block under a line such as `suite.yaml`: is that file."""
    return dict(re.findall(r"^`([\w.]+)`[:：]\n\n```\w+\n(.*?)^```", text(page), re.M | re.S))


def commands(page):
    lines = "".join(re.findall(r"^```sh\n(.*?)^```", text(page), re.M | re.S)).splitlines()
    return [(shlex.split(line, comments=True), int("# exits 1" in line)) for line in lines]


@pytest.mark.parametrize(
    ("page", "said"),
    [
        ("README.md", ["PASS"]),
        ("docs/plugins.md", ["PASS: 3 pass", "stress=large"]),
        ("docs/interface.md", ["PASS: 3 pass"]),
        ("docs/debugging.md", ["2 fail, 2 pass", "columns % 16 != 0", "passes at columns 64, fails at 65", "1 reused"]),
    ],
)
def test_the_commands_do_what_the_page_says(page, said, golden_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in files(page).items():
        Path(name).write_text(content)
    printed = ""
    for words, status in commands(page):
        if words[0] == "golden":
            result = golden_cli(*words[1:])
            assert result.exit_code == status, result.output
            printed += " ".join(result.output.split())
    assert all(each in printed for each in said), printed


def test_the_readmes_python_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("suite.yaml").write_text(files("README.md")["suite.yaml"])
    blocks = re.findall(r"^```python\n(.*?)^```", text("README.md"), re.M | re.S)
    assert len(blocks) == 2
    for block in blocks:
        exec(block, {})


def test_the_chinese_quick_start_has_the_same_commands_and_code():
    def code(page):
        blocks = re.findall(r"^```(?:python|yaml|sh)\n(.*?)^```", text(page), re.M | re.S)
        return [re.sub(r" *#.*", "", block) for block in blocks]

    assert code("README.zh-CN.md") == code("README.md")


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`(?!\])", "", text(page), flags=re.M | re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], target


def test_the_readme_lists_every_page():
    assert all(f"({page})" in text("README.md") for page in PAGES if page.startswith("docs/"))
