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

OWN = Path(__file__).with_name("own_operators.py")

# These slow a current OpenBLAS, and are set on some machines for the sake of old ones.
_ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
}


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float | None
    megabytes: float  # resident, of the largest process

    def __str__(self) -> str:
        cpu = "" if self.cpu_seconds is None else f"{self.cpu_seconds:.3g}"
        return f"{self.seconds:.3g} | {cpu} | {self.megabytes:.0f}"


def golden(*words: object) -> Command:
    return [Path(sys.executable).with_name("golden"), *words]


def job(name: str, *arguments: object, whole_process: bool = True) -> Command:
    """A function of jobs.py. Unless `whole_process`, its imports and preparation are not timed."""
    timed = "process" if whole_process else "call"
    return [sys.executable, Path(__file__).with_name("jobs.py"), timed, name, json.dumps(arguments, default=str)]


def api(name: str, *arguments: object, **options: object) -> Command:
    """One call of a function of `pipeline`."""
    return job("api", name, arguments, options, whole_process=False)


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

    def sizes(self, round_: int, odd: int) -> tuple[int, int]:
        """A small length and a large one."""
        return max(1, self.size(round_, odd) // 16), self.size(round_, odd)

    def pick(self, round_: Any, odd: Any) -> Any:
        return odd if self.odd else round_

    def suite(self, cases: list[dict[str, Any]]) -> str:
        entries = (json.dumps({"id": f"c{number}"} | case) for number, case in enumerate(cases))
        return self.write("suite.yaml", "cases:\n" + "".join(f"  - {entry}\n" for entry in entries))

    def write(self, name: str, text: str) -> str:
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text)
        return name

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
            return Timing(float(printed.split()[-1]), None, usage.ru_maxrss / 1000)
        return Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000)

    def best(self, command: Command, **options: Any) -> Timing:
        return min((self.once(command, **options) for _ in range(self.runs)), key=lambda timing: timing.seconds)

    def row(self, work: str, ours: Timing, baseline: str = "", theirs: Timing | None = None) -> None:
        other = f"{theirs} | {theirs.seconds / ours.seconds:.2f}x" if theirs else " | | | "
        print(f"| {work} | {ours} | {baseline} | {other} |", flush=True)
