"""The vendor calls of the language models' operators, against the schemas and Meta kernels of the real torch_npu."""

import json
import os
import subprocess
import sys

from pipeline.stages.generate.golden import compute
from tests.ops.helpers import ROOT
from tests.ops.library.suite import CASES, SMALL
from tests.stages.execute.cann.host import environment


def test_the_vendor_takes_each_call_and_gives_the_goldens_shapes(tmp_path):
    command = [sys.executable, "-m", "tests.ops.library.on_meta"]
    found = json.loads(subprocess.check_output(command, cwd=ROOT, env=os.environ | environment(tmp_path)))

    assert list(found) == [case.id for case in CASES]
    assert {case: error for case, error in found.items() if isinstance(error, str)} == {}
    for case in SMALL.values():
        assert found[case.id] == [[f"torch.{y.dtype}", *y.shape] for y in compute(case).outputs.values()], case.id


def test_no_case_of_the_suite_is_skipped_on_any_chip():
    assert not [case.id for case in CASES for chip in ("a2", "a3", "950") if case.operator.unsupported(chip)]
