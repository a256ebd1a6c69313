"""What each case and each start costs, and how time and memory grow."""

import sys
from pathlib import Path

from benchmarks.bench import OWN, Bench, Command, api, golden, job

_STAGES: dict[str, tuple[Command, list[str]]] = {
    "gen": (golden("gen", "suite.yaml", "-o", "golden.h5"), ["golden.h5"]),
    "exec": (golden("exec", "golden.h5", "-o", "outputs.h5", "--backend", "cpu"), ["outputs.h5"]),
    "compare": (golden("compare", "golden.h5", "outputs.h5", "--allow-backend", "cpu"), []),
}
_CALLS = {
    "gen": api("gen", "suite.yaml", "golden.h5"),
    "exec": api("exec", "golden.h5", "outputs.h5", backend="cpu"),
    "compare": api("compare", "golden.h5", "outputs.h5", allow_backends=["cpu"]),
}


def _ffts(bench: Bench, cases: int) -> list[int]:
    shape: list[int] = bench.pick([2, 16], [3, 15])
    bench.suite([{"op": "fft_c2c", "params": {"shape": shape}}] * cases)
    return shape


def tiny_cases(bench: Bench) -> None:
    for cases in bench.sizes(5000, 5000):
        shape = _ffts(bench, cases)
        for stage, (command, written) in _STAGES.items():
            ours, bare = bench.best(command, removing=written), bench.best(job("bare_h5py", stage, cases, shape))
            bench.row(f"`{stage}`, {cases:,} tiny cases", ours, "bare h5py" + " + torch" * (stage == "exec"), bare)
    for stage, call in _CALLS.items():
        ours = bench.best(call, removing=_STAGES[stage][1])
        bare = bench.best(job("bare_h5py", stage, cases, shape, whole_process=False))
        bench.row(f"`{stage}` of them from Python", ours, "the same, imports done", bare)
    bare = bench.best(job("bare_h5py", "gen", cases, shape))
    floor = bench.best(job("store_without_computing"), removing=["floor.h5"])
    bench.row("only reading the suite and storing", floor, "bare h5py", bare)
    bench.suite([{"op": "own_rms_norm", "params": {"rows": shape[0], "hidden": shape[1]}}] * cases)
    traced = bench.best([*_STAGES["gen"][0], "--plugin", OWN], removing=["golden.h5"])
    bench.row(f"`gen`, {cases:,} tiny traced cases", traced, "bare h5py", bare)


def very_many(bench: Bench) -> None:
    _ffts(bench, cases := bench.size(30_000, 30_000))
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
