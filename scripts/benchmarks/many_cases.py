"""What each case and each start costs, and how time and memory grow."""

import sys
from pathlib import Path

from benchmarks.bench import Bench, Command, Timing, golden, job

_STAGES: dict[str, tuple[Command, list[str]]] = {
    "gen": (golden("gen", "suite.yaml", "-o", "golden.h5"), ["golden.h5"]),
    "exec": (golden("exec", "golden.h5", "-o", "outputs.h5", "--backend", "cpu"), ["outputs.h5"]),
    "compare": (golden("compare", "golden.h5", "outputs.h5", "--allow-backend", "cpu"), []),
}


def _ffts(bench: Bench, cases: int, shape: list[int]) -> None:
    bench.suite([{"op": "fft_c2c", "params": {"shape": shape}}] * cases)


def tiny_cases(bench: Bench) -> None:
    cases, shape = bench.size(5000, 5000), bench.pick([2, 16], [3, 15])
    _ffts(bench, cases, shape)
    for stage, (command, written) in _STAGES.items():
        ours, bare = bench.best(command, removing=written), bench.best(job("bare_h5py", stage, cases, shape))
        bench.row(f"`{stage}`, {cases:,} tiny cases", ours, "bare h5py" + " + torch" * (stage == "exec"), bare, 1 / 3)


def start_up(bench: Bench) -> None:
    def best(command: Command) -> Timing:
        return min(bench.best(command) for _ in range(3))

    imports = best([sys.executable, "-c", "import numpy, h5py"])
    bench.row("`golden --help`", best(golden("--help")), "`import numpy, h5py`", imports, 1)
    suite = Path(__file__).parents[2] / "configs" / "reference.yaml"
    bench.row("`gen`, reference suite", bench.best(golden("gen", suite, "-o", "golden.h5"), removing=["golden.h5"]))
    bench.row("`exec`, reference suite", bench.best(_STAGES["exec"][0]))
    bench.row("`compare`, reference suite", best(_STAGES["compare"][0]), "`import numpy, h5py`", imports, 1 / 3)
    bench.row("`audit`, reference suite", bench.best(golden("audit", "golden.h5"), exit_code=1))


def growth(bench: Bench) -> None:
    """Ten times the work should take at most about ten times as long."""

    def stages(cases: int, shape: list[int]) -> list[Timing]:
        _ffts(bench, cases, shape)
        return [bench.once(command, removing=written) for command, written in _STAGES.values()]

    cases, batch = bench.size(3000, 3000), bench.size(8192, 8000)
    for work, usual, tenfold in [
        (f"{10 * cases:,} tiny cases", stages(cases, [2, 16]), stages(10 * cases, [2, 16])),
        (f"FFT {10 * batch} x 1024", stages(1, [batch, 1024]), stages(1, [10 * batch, 1024])),
    ]:
        for stage, small, large in zip(_STAGES, usual, tenfold, strict=True):
            bench.row(f"`{stage}`, {work}", large, "a tenth of it", small)
    lengths = {"q_lens": [bench.size(4096, 4096)], "k_lens": [131_072], "heads": 16}
    bench.suite([{"op": "lightning_indexer", "params": lengths}])
    bench.row(
        f"`gen`, indexer {lengths['q_lens'][0]} x 131072 x 16", bench.once(_STAGES["gen"][0], removing=["golden.h5"])
    )
