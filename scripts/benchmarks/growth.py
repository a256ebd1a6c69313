"""Ten times the work should take at most about ten times as long."""

import json
import sys

from benchmarks.bench import OWN, Bench, Timing, golden

_CPU = ("--backend", "cpu", "--plugin", OWN)
_OLD = ["golden.h5", "outputs.h5", "small.yaml"]
_LOSES_A_TAIL = """
def own_rms_norm(x, gamma):
    wide = x.float()
    out = (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * gamma).to(x.dtype)
    out[:, 64:65] = 0
    return out
"""
_TESTS = """
import pytest, torch
from pipeline.testing import check

@pytest.mark.parametrize("rows", range(1, {} + 1))
def test_silu(rows):
    check(torch.nn.functional.silu, lambda x: x * torch.sigmoid(x), [torch.randn(rows % 9 + 1, 100).half()])
"""
_PROTO = """
operator:
  name: ShiftedExp
  schema: shifted_exp(Tensor x) -> Tensor y
  inputs: [{name: x, dtype: [bfloat16]}]
  outputs: [{name: y, dtype: [bfloat16]}]
"""


def _shrink(bench: Bench, rows: int) -> Timing:
    suite = bench.suite([{"op": "own_rms_norm", "params": {"rows": rows, "hidden": 4099}}])
    kernels = bench.write("kernels.py", _LOSES_A_TAIL)
    return bench.once(
        golden("shrink", suite, "-k", "c0", "-o", "small.yaml", "--kernels", kernels, *_CPU), removing=_OLD
    )


def _explored(bench: Bench, cases: int) -> str:
    params = {"rows": {"min": 2, "max": 100}, "hidden": {"min": 2, "max": 2000}}
    return bench.suite([{"op": "own_rms_norm", "explore": {"cases": cases, "params": params}}])


def _explore(bench: Bench, cases: int) -> Timing:
    return bench.once(golden("run", _explored(bench, cases), "-o", ".", *_CPU), removing=_OLD)


def _pytest(bench: Bench, tests: int) -> Timing:
    pytest = [sys.executable, "-m", "pytest", bench.write("test_silu.py", _TESTS.format(tests))]
    return bench.once([*pytest, "--golden-gen", "golden.h5"], removing=_OLD)


def _cann_bench(bench: Bench, cases: int) -> Timing:
    case = {"operator": "ShiftedExp", "input_shape": [[64, 1000]], "dtype": ["bfloat16"], "value_range": [-1, 1]}
    bench.write("task/proto.yaml", _PROTO)
    bench.write("task/golden.py", "def shifted_exp(x):\n    return (x + 0.5).exp()\n")
    suite = bench.write("task/cases.yaml", json.dumps({"cases": [case | {"case_id": n + 1} for n in range(cases)]}))
    return bench.once(golden("gen", suite, "-o", "golden.h5", "--plugin", "task"), removing=_OLD)


def _html(bench: Bench, cases: int) -> Timing:
    kernels = bench.write("kernels.py", _LOSES_A_TAIL)
    bench.once(golden("gen", _explored(bench, cases), "-o", "golden.h5", "--plugin", OWN), removing=_OLD)
    bench.once(golden("exec", "golden.h5", "-o", "outputs.h5", "--kernels", kernels, *_CPU))
    command = golden("compare", "golden.h5", "outputs.h5", "--allow-backend", "cpu", "--html", "report.html")
    return bench.once(command, exit_code=1)


def tenfold(bench: Bench) -> None:
    for work, measure, usual in [
        ("`shrink` from {:,} x 4099", _shrink, 500),
        ("`run`, `explore` of {:,} cases", _explore, 60),
        ("`pytest --golden-gen`, {:,} stressed checks", _pytest, 20),
        ("`gen`, a cann-bench task of {:,} cases", _cann_bench, 20),
        ("`compare --html`, {:,} cases, most of them failing", _html, 60),
    ]:
        size = max(bench.size(usual, usual), 8)
        bench.row(work.format(10 * size), measure(bench, 10 * size), "a tenth of it", measure(bench, size))
