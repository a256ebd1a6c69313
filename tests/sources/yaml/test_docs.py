import re
from pathlib import Path

from pipeline.core.stress import KINDS
from pipeline.sources.stress import with_stress

DOCS = Path(__file__).parents[3] / "docs"


def example(page):
    [text] = re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    return text


def test_the_example_loads(load):
    assert [case.op for case in load(example("suites.md"))] == ["fft_c2c"] * 4 + ["cgemv_batched"]


def test_the_page_on_stress_has_an_example_that_loads_and_names_every_kind(load):
    ids = [case.id for case in with_stress(load(example("stress.md")))]
    assert "norm.stress=large" in ids and sum(name.startswith("shapes.") for name in ids) == 60
    assert all(f"`{kind}`" in (DOCS / "stress.md").read_text(encoding="utf-8") for kind in KINDS)
