"""Run commands in processes of their own, and print a row of the table."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

Command = Sequence[object]

# These slow a current OpenBLAS, and are set on some machines for the sake of old ones.
_ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
}


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # resident, of the largest process


def golden(*words: object) -> Command:
    return [Path(sys.executable).with_name("golden"), *words]


def job(name: str, *arguments: object, whole_process: bool = True) -> Command:
    """A function of jobs.py. Unless `whole_process`, its imports and preparation are not timed."""
    timed = "process" if whole_process else "call"
    return [sys.executable, Path(__file__).with_name("jobs.py"), timed, name, json.dumps(arguments, default=str)]


@dataclass(frozen=True)
class Bench:
    folder: Path
    odd: bool
    shrink: int
    runs: int
    vendor_topk: str | None

    def size(self, round_: int, odd: int) -> int:
        """A length that `--shrink` applies to."""
        return max(1, self.pick(round_, odd) // self.shrink)

    def pick(self, round_: Any, odd: Any) -> Any:
        return odd if self.odd else round_

    def suite(self, cases: list[dict[str, Any]]) -> str:
        entries = (json.dumps({"id": f"c{number}"} | case) for number, case in enumerate(cases))
        (self.folder / "suite.yaml").write_text("cases:\n" + "".join(f"  - {entry}\n" for entry in entries))
        return "suite.yaml"

    def once(self, command: Command, *, exit_code: int = 0, removing: Sequence[str] = ()) -> Timing:
        for name in removing:
            (self.folder / name).unlink(missing_ok=True)
        os.sync()  # or an earlier run's writing would be charged to this one
        with (self.folder / "log").open("w+") as log:
            started = time.perf_counter()
            process = subprocess.Popen(
                list(map(str, command)), cwd=self.folder, env=_ENVIRONMENT, stdout=log, stderr=log
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        printed = (self.folder / "log").read_text()
        if process.returncode != exit_code:
            raise SystemExit(f"{' '.join(map(str, command))} exited {process.returncode}:\n{printed[-2000:]}")
        if "call" in command:
            seconds = float(printed.split()[-1])
        return Timing(seconds, usage.ru_maxrss / 1000)

    def best(self, command: Command, **options: Any) -> Timing:
        return min(self.once(command, **options) for _ in range(self.runs))

    def row(self, work: str, ours: Timing, baseline: str = "", theirs: Timing | None = None, target: float = 0) -> None:
        """`target` is the least speed-up."""
        cells = [work, f"{ours.seconds:.2f}", f"{ours.megabytes:.0f}", baseline, "", "", "", ""]
        if theirs:
            times = theirs.seconds / ours.seconds
            goal = f"{target:.2g}x {'met' if times >= target else '**missed**'}" if target else ""
            cells[4:] = [f"{theirs.seconds:.2f}", f"{theirs.megabytes:.0f}", f"{times:.2f}x", goal]
        print(f"| {' | '.join(cells)} |", flush=True)
