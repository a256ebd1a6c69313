"""Other right answers, from the plugin through the files to the verdict."""

import json
import re
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs/answers.md"

BUCKETS = """
import numpy as np

from pipeline.ops import Uniform


class Buckets(Operator):
    name = "buckets"
    loses_one: bool

    def inputs(self):
        return {"bucket": Input((60,), "int32", Uniform(0, 4))}

    def reference(self, bucket):
        return np.argsort(bucket).astype(np.int32), np.bincount(bucket, minlength=5)

    def kernel(self, bucket, loses_one):
        members = (59 - bucket.flip(0).argsort(stable=True)).int()
        members[1] = members[0 if loses_one else 1]
        return members, bucket.bincount(minlength=5)
"""

SUITE = """
cases:
  - {id: route, op: route, params: {dtype: bfloat16}}
  - {id: head, op: head}
  - {id: right, op: buckets, params: {loses_one: false}}
  - {id: wrong, op: buckets, params: {loses_one: true}}
"""


def test_the_examples_in_the_docs_and_any_order_within_a_bucket_pass(tmp_path, golden_cli):
    plugin, suite, report = (tmp_path / name for name in ("ops.py", "suite.yaml", "report.json"))
    plugin.write_text("\n".join([*re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL), BUCKETS]))
    suite.write_text(SUITE)
    done = golden_cli("run", suite, "--plugin", plugin, "--backend", "cpu", "-o", tmp_path, "--json", report)
    assert done.exit_code == 1, done.output
    cases = {case["id"]: case for case in json.loads(report.read_text())["cases"]}
    assert {name: case["status"] for name, case in cases.items()} == {
        "route": "pass",
        "head": "pass",
        "right": "pass",
        "wrong": "fail",
    }
    assert "again and lacks" in cases["wrong"]["reason"]
    assert cases["head"]["outputs"]["out"]["unjudged"] == 28 * 16
