"""What each case and each start costs, and how time and memory grow."""

import sys
from pathlib import Path

from benchmarks.bench import Bench, Command, golden, job

_STAGES: dict[str, tuple[Command, list[str]]] = {
    "gen": (golden("gen", "suite.yaml", "-o", "golden.h5"), ["golden.h5"]),
    "exec": (golden("exec", "golden.h5", "-o", "outputs.h5", "--backend", "cpu"), ["outputs.h5"]),
    "compare": (golden("compare", "golden.h5", "outputs.h5", "--allow-backend", "cpu"), []),
}


def _softmaxes(bench: Bench, cases: int) -> list[int]:
    rows, columns = bench.pick([2, 16], [3, 15])
    bench.suite([{"op": "softmax", "params": {"rows": rows, "columns": columns, "dtype": "float32"}}] * cases)
    return [rows, columns]


def tiny_cases(bench: Bench) -> None:
    cases = bench.size(5000, 5000)
    shape = _softmaxes(bench, cases)
    for stage, (command, written) in _STAGES.items():
        ours, bare = bench.best(command, removing=written), bench.best(job("bare_h5py", stage, cases, shape))
        bench.row(f"`{stage}`, {cases:,} tiny cases", ours, "bare h5py" + " + torch" * (stage == "exec"), bare)


def very_many(bench: Bench) -> None:
    _softmaxes(bench, cases := bench.size(30_000, 30_000))
    for stage, (command, written) in _STAGES.items():
        bench.row(f"`{stage}`, {cases:,} tiny cases", bench.once(command, removing=written))


def start_up(bench: Bench) -> None:
    imports = bench.best([sys.executable, "-c", "import numpy, h5py"])
    bench.row("`golden --help`", bench.best(golden("--help")), "`import numpy, h5py`", imports)
    suite = Path(__file__).parents[2] / "configs" / "reference.yaml"
    bench.row("`gen`, reference suite", bench.best(golden("gen", suite, "-o", "golden.h5"), removing=["golden.h5"]))
    bench.row("`exec`, reference suite", bench.best(_STAGES["exec"][0]))
    bench.row("`compare`, reference suite", bench.best(_STAGES["compare"][0]))
    bench.row("`audit`, reference suite", bench.best(golden("audit", "golden.h5"), exit_code=1))
