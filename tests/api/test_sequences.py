"""Random sequences of commands, edits, mistakes and interruptions. After each step:

- green means that today's kernel ran on these inputs and was right;
- no result or file is gone that no command was asked to replace.

Each launch writes its serial number into its output, within the tolerance. So a stored result can be traced to the code
and inputs that made it, without trusting any digest of the product's.
"""

import inspect
import os
import random
import sys
import tempfile
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import pipeline
from pipeline import GoldenError
from pipeline.cli import main
from pipeline.stages.execute.in_process import InProcess
from pipeline.store import GOLDEN, OUTPUTS, Reader, Writer
from pipeline.store.journal import read_journal

REFERENCE = """
import numpy as np
from pipeline.ops import Input, Operator, Uniform

class Scale(Operator):
    name = "scale"
    n: int

    def inputs(self):
        return {{"x": Input((self.n,), "float32", Uniform(10, 20))}}

    def reference(self, x):
        return {factor} * x * (np.arange(self.n) > 0)
"""
KERNEL = """
import launches

def scale(x):  # {comment}
    y = {factor} * x
    y[0] = launches.record({version!r}, x) / 2**20
    return y
"""
GOLDEN_FILE, OUTPUTS_FILE, JUNIT = Path("data/golden.h5"), Path("data/outputs.h5"), Path("junit.xml")
SHARDS = [Path("part1.h5"), Path("part2.h5")]
LAUNCH = ["--backend", "cpu", "--kernels", "kernels.py", "--in-process"]
SUITE = ["suite.yaml", "--plugin", "scale.py"]

EDITS = [
    *[None] * 4,
    *[("kernel", 2, 0), ("kernel", 2, 1), ("kernel", 2, 2), ("kernel", 3, 0), ("kernel", "syntax error", 0)],
    *[("suite", "b", None, False), ("suite", "b", 7, False), ("suite", "d", 4, False), ("suite", "a", 4, True)],
    *[("reference", 2), ("reference", 3)],
]
# By the name of a command's argument.
CHOICES = {
    "select": [[], [], [], ["-k", "a"], ["-k", "b"], ["-k", "[ab]"], ["-k", "typo"], ["-k", "a", "--force"]],
    "resume": [[], [], ["--resume"]],
    "stop": [None, None, None, None, 0, 1, 2],
    "numbers": [[1, 2], [1, 2], [1], [2]],
    "files": [[OUTPUTS_FILE], SHARDS],
    "more": [[], [], ["--csv", "cases.csv"]],
    "name": ["run", "exec", "merge", "compare", "gen"],
    "mistake": [["--bogus"], ["-k", ""], ["--shard", "x"], ["--plugin"], ["--op", "--compress"]],
}


@dataclass(frozen=True)
class Launch:
    kernel: tuple  # its factor, and a comment
    x: bytes


class Commands(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.opened = ExitStack()
        folder = self.opened.enter_context(tempfile.TemporaryDirectory())
        self.opened.callback(os.chdir, Path.cwd())
        os.chdir(folder)
        sys.modules["launches"] = SimpleNamespace(record=self.record)
        self.opened.callback(sys.modules.pop, "launches")
        self.steps, self.launches = 0, [None]
        self.owed = {}  # by case: the stored launch that no command has been asked to replace since
        self.written_by = {}  # by outputs file: the kernel of the day on which it was last written
        self.sizes = {"a": 4, "b": 5, "c": 6}
        Path("cases.csv").write_text("testcase_name,op_name\n")

    def teardown(self):
        self.opened.close()

    def record(self, kernel, x):
        self.launches.append(Launch(kernel, x.numpy().tobytes()))
        return len(self.launches) - 1

    @initialize()
    def first_run(self):
        self.edit_suite("a", 4, broken=False)
        self.edit_reference(2)
        self.edit_kernel(2, 0)
        assert self.command("run", *SUITE, "-o", "data", *LAUNCH, "--junit", JUNIT, outputs=OUTPUTS_FILE) == 0

    @rule(seed=st.integers(0, 2**32))
    def step(self, seed):
        """One rule for all: with many, Hypothesis repeats a few rules and values, and a short run gets less far."""
        self.steps += 1
        chance = random.Random(f"{seed} {self.steps}")
        note(f"edit: {(edit := chance.choice(EDITS))}")
        self.edit(edit)
        command = chance.choice(
            [*[self.run, self.exec] * 3, self.gen, self.shard_and_merge, self.compare, self.mistype]
        )
        command(**{name: chance.choice(CHOICES[name]) for name in inspect.signature(command).parameters})

    def edit(self, edit):
        """Broken files are mended first, so that most commands get somewhere."""
        if self.kernel[0] == "syntax error":
            self.edit_kernel(self.factor, 0)
        self.edit_suite("a", self.sizes.get("a"), broken=False)
        if edit:
            getattr(self, f"edit_{edit[0]}")(*edit[1:])

    def edit_suite(self, name, size, broken):
        self.sizes = {name: size for name, size in (self.sizes | {name: size}).items() if size} or self.sizes
        line = "  - {{id: {}, op: scale, params: {{n: {}}}, tolerance: {{rtol: 0, atol: 0.1}}}}\n"
        Path("suite.yaml").write_text(
            "cases:\n" + "".join(line.format(*each) for each in self.sizes.items()) + "]" * broken
        )

    def edit_reference(self, factor):
        self.factor = factor
        Path("scale.py").write_text(REFERENCE.format(factor=factor))

    def edit_kernel(self, factor, comment):
        self.kernel = factor, comment
        Path("kernels.py").write_text(KERNEL.format(factor=factor, comment=comment, version=self.kernel))

    def gen(self, select, stop):
        if self.command("gen", *SUITE, "-o", GOLDEN_FILE, *select, stop=stop) == 0:
            self.require_todays_goldens(pipeline.show(GOLDEN_FILE).header.plan.cases)

    def exec(self, select, resume, stop):
        self.command(
            "exec", GOLDEN_FILE, "-o", OUTPUTS_FILE, *LAUNCH, *select, *resume, outputs=OUTPUTS_FILE, stop=stop
        )

    def run(self, select, resume, stop):
        before = self.cases_in(OUTPUTS_FILE)
        words = ["run", *SUITE, "-o", "data", *LAUNCH, "--junit", JUNIT, *select, *resume]
        status = self.command(*words, outputs=OUTPUTS_FILE, stop=stop)
        if status in (0, 1):
            assert (status == 0) == (self.kernel[0] == self.factor)
            self.require_todays_goldens(self.passes([OUTPUTS_FILE]))
            assert not select or "--force" in select or before <= self.cases_in(OUTPUTS_FILE)
        else:
            assert "--force" not in self.output

    def shard_and_merge(self, numbers, stop):
        for number in numbers:
            part = SHARDS[number - 1]
            self.command("exec", GOLDEN_FILE, "-o", part, "--shard", f"{number}/2", "--force", *LAUNCH, outputs=part)
        if self.command("merge", *SHARDS, "-o", OUTPUTS_FILE, outputs=OUTPUTS_FILE, stop=stop) == 0:
            assert len({self.written_by[part] for part in SHARDS}) == 1
            self.written_by[OUTPUTS_FILE] = self.written_by[SHARDS[0]]
            self.require_honest([OUTPUTS_FILE])

    def compare(self, files, select, more):
        words = ["compare", GOLDEN_FILE, *files, "--allow-backend", "cpu", "--junit", JUNIT, *select[:2], *more]
        if self.command(*words) == 0 and not select:
            assert self.passes(files) == set(pipeline.show(GOLDEN_FILE).header.plan.cases)

    def mistype(self, name, mistake):
        words = {
            "gen": [*SUITE, "-o", GOLDEN_FILE],
            "exec": [GOLDEN_FILE, "-o", OUTPUTS_FILE, *LAUNCH],
            "merge": [*SHARDS, "-o", OUTPUTS_FILE],
            "run": [*SUITE, "-o", "data", *LAUNCH, "--junit", JUNIT],
            "compare": [GOLDEN_FILE, OUTPUTS_FILE, "--allow-backend", "cpu", "--junit", JUNIT],
        }[name]
        golden = GOLDEN_FILE.read_bytes()
        assert self.command(name, *words, *mistake, outputs=None if name in ("gen", "compare") else OUTPUTS_FILE) == 2
        assert GOLDEN_FILE.read_bytes() == golden

    def command(self, *words, outputs=None, stop=None):
        """Run it, interrupted after `stop` stored cases, and hold both rules."""
        words = list(map(str, words))
        files = {path: path.read_bytes() for path in Path().iterdir() if path.suffix in (".yaml", ".py", ".csv")}
        golden, launched = GOLDEN_FILE.exists() and GOLDEN_FILE.read_bytes(), len(self.launches)
        with patch.object(Writer, "add", _interrupted(Writer.add, stop, GOLDEN if words[0] == "gen" else OUTPUTS)):
            done = CliRunner().invoke(main, words, catch_exceptions=False)
        status, self.output = done.exit_code, done.output
        note(f"golden {' '.join(words)}: exit {status}: {done.output[-200:]}")

        assert all(path.read_bytes() == content for path, content in files.items())
        assert status in (0, 1) or words[0] == "run" or GOLDEN_FILE.read_bytes() == golden
        held = self.results()
        if status != 2 and outputs == OUTPUTS_FILE:
            asked = words[words.index("-k") + 1] if "-k" in words and "--force" not in words else "*"
            self.owed = {case: serial for case, serial in self.owed.items() if not fnmatch(case, asked)}
            self.owed |= {case: serial for case, serial in held if serial >= launched}
        assert self.owed.items() <= held, "a result was destroyed"
        if "--junit" in words:
            assert (status == 0) == ('failures="0" errors="0"' in JUNIT.read_text().splitlines()[1])
        if outputs and status in (0, 1):
            self.written_by[outputs] = self.kernel
            if words[0] == "exec" and "--resume" not in words:
                assert all(serial >= launched for serial in self.serials(outputs).values())
        elif outputs and "pass --force" not in done.output:
            assert not outputs.exists(), "an earlier run's outputs stayed under today's name"
        if words[0] != "merge":
            self.require_honest([OUTPUTS_FILE])
            self.require_honest(SHARDS)
        return status

    def require_honest(self, files):
        passes, kernels = self.passes(files), set()
        for file in files:
            for name in passes & self.cases_in(file):
                case, launch = pipeline.load(GOLDEN_FILE, case=name), self.launches[self.serials(file)[name]]
                assert (launch.kernel, launch.x) == (self.written_by[file], case.inputs["x"].tobytes())
                assert launch.kernel[0] == _factor(case)
                kernels.add(launch.kernel)
        assert len(kernels) < 2 or not self.comparison(files).passed, "two kernels passed as one"

    def require_todays_goldens(self, names):
        for name in names:
            case = pipeline.load(GOLDEN_FILE, case=name)
            assert (_factor(case), case.inputs["x"].size) == (self.factor, self.sizes.get(name))

    def comparison(self, files):
        with suppress(GoldenError):
            return pipeline.compare(GOLDEN_FILE, files, allow_backends="cpu")

    def passes(self, files):
        comparison = self.comparison(files)
        return {case.id for case in comparison.cases if case.status.value == "pass"} if comparison else set()

    def cases_in(self, path):
        return set(self.serials(path))

    def serials(self, path):
        if not path.exists():
            return {}
        with ExitStack() as opened:
            held = (
                read_journal(path, OUTPUTS, opened)
                if path.suffix == ".journal"
                else opened.enter_context(Reader(path, OUTPUTS))
            )
            firsts = {name: next(iter(case.results[0].values())) for name, case in held.cases.items() if case.results}
            return {name: round(float(y.values()[0]) * 2**20) for name, y in firsts.items()}

    def results(self):
        """Each case and launch that the folder still holds, under any name."""
        paths = [
            *Path("data").glob("outputs.h5.prev*"),
            *Path("data").glob("outputs.h5.partial/*.journal"),
            OUTPUTS_FILE,
        ]
        return {item for path in paths for item in self.serials(path).items()}


def _factor(case):
    [expected] = case.expected.values()
    return np.rint(expected[1] / case.inputs["x"][1])


def _interrupted(add, stop, kind):
    added = []

    def add_until(writer, record):
        if isinstance(record, kind.record):
            if len(added) == stop:
                raise KeyboardInterrupt
            added.append(record)
        add(writer, record)

    return add_until


def test_green_is_earned_and_nothing_is_lost(monkeypatch):
    """References run in this process too, to keep it quick."""
    monkeypatch.setattr("pipeline.stages.generate.local.Worker", lambda **_: nullcontext(InProcess(None)))
    monkeypatch.setattr("pipeline.stages.generate.batches._keep_to_one_core", lambda: None)
    monkeypatch.setattr("pipeline.stages.generate.local.cores", lambda: 1)
    run_state_machine_as_test(Commands, settings=settings(max_examples=3, stateful_step_count=50))


@pytest.mark.slow
def test_the_same_at_length():
    run_state_machine_as_test(Commands, settings=settings(max_examples=40, stateful_step_count=50))
