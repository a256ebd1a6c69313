"""Many tiny cases go to workers in batches, which must change no result."""

import os

import h5py
import numpy as np
import pytest

from pipeline.stages.generate import local
from pipeline.store import GOLDEN, Reader

PLUGIN = """
import os, signal, time
import numpy as np
from pipeline.ops import Input, Operator, make_output

KEPT = np.zeros(5)

class Scale(Operator):
    name = "scale"
    factor: float
    fault: str = ""

    def inputs(self):
        return {"x": Input((5,), "float64")}

    def golden(self, inputs, accumulator):
        if self.fault == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        time.sleep({"hang": 600, "slow": 0.06}.get(self.fault, 0))
        np.multiply(inputs["x"].values(), self.factor, out=KEPT)
        return {"y": make_output(KEPT, inputs["x"].dtype)}

class Threads(Operator):
    name = "threads"
    work: float

    def inputs(self):
        return {"x": Input((5,), "float64")}

    def cost(self):
        return self.work

    def golden(self, inputs, accumulator):
        from threadpoolctl import threadpool_info
        threads = max(pool["num_threads"] for pool in threadpool_info())
        return {"y": make_output(np.array([os.getpid(), threads], float), inputs["x"].dtype)}
"""


@pytest.fixture
def plugin(project):
    (path := project.folder / "many.py").write_text(PLUGIN)
    return path


def scaled(count, **faults):
    return {f"c{i}": {"op": "scale", "params": {"factor": i, "fault": faults.get(f"c{i}", "")}} for i in range(count)}


def outputs(project, name):
    with h5py.File(project.golden) as file:
        return {case: group[name][()] for case, group in file["cases"].items() if name in group}


def test_each_case_of_a_batch_gets_its_own_golden_though_the_reference_fills_one_array(project, plugin):
    result = project.gen(scaled(300, c50="slow", c51="slow", c200="slow"), plugins=plugin)
    assert list(project.read()) == list(result.sizes) == [f"c{i}" for i in range(300)]
    x, y = outputs(project, "inputs/x"), outputs(project, "expected/y")
    assert all(np.array_equal(y[f"c{i}"], x[f"c{i}"] * i) for i in range(300))
    assert result.trivial == ("c0",)
    assert len(project.gen(plugins=plugin).reused) == 300


def test_a_crash_or_hang_in_a_batch_costs_only_its_own_case(project, plugin):
    result = project.gen(scaled(300, c120="crash", c121="crash", c180="hang"), plugins=plugin, timeout=1.5)
    crashed = "crashed with SIGSEGV (Segmentation fault)"
    assert result.failed == {"c120": crashed, "c121": crashed, "c180": "timed out after 1.5 s"}
    assert len(outputs(project, "expected/y")) == 297


def test_built_in_cases_are_the_same_from_workers_as_from_here(project, monkeypatch):
    cases = {f"c{i}": {"params": {"shape": [2, 3 + i % 7]}} for i in range(120)}
    cases["zero"] = {"inputs": {"x": {"dist": "constant", "value": 0}}}
    monkeypatch.setattr(local, "_workers_wanted", lambda tiny: 0)
    here = project.gen(cases)
    digests = {name: [each.data.digest for each in case.tensors().values()] for name, case in project.read().items()}
    monkeypatch.setattr(local, "_workers_wanted", lambda tiny: 2)
    monkeypatch.setattr(local, "_START_SECONDS", -1)
    monkeypatch.setattr(local, "compute_here", None)
    assert project.gen(reuse=False) == here and here.trivial == ("zero",)
    assert digests == {
        name: [each.data.digest for each in case.tensors().values()] for name, case in project.read().items()
    }


def test_the_worker_of_a_large_case_goes_on_to_small_ones_on_one_core(project, plugin, monkeypatch):
    monkeypatch.setattr(local, "cores", lambda: 1)
    for name in local.ONE_THREAD:
        monkeypatch.setenv(name, "2")
    cases = {name: {"op": "threads", "params": {"work": work}} for name, work in (("small", 1), ("large", 1e11))}
    project.gen(cases, plugins=plugin)
    found = outputs(project, "expected/y")
    assert found["small"][0] == found["large"][0] != os.getpid()
    assert (found["small"][1], found["large"][1]) == (1, min(2, len(os.sched_getaffinity(0))))


def test_stress_cases_keep_their_goldens_though_the_reference_fills_one_array(project, plugin):
    cases = {f"c{i}": {"op": "scale", "params": {"factor": 3}, "stress": True} for i in range(12)}
    project.gen(cases, plugins=plugin)
    with Reader(project.golden, GOLDEN) as file:
        assert {"stepped", "state"} < {case.stress for case in file.cases.values()}
        for case in file.cases.values():
            np.testing.assert_array_equal(case.outputs["y"].expected.values(), 3 * case.inputs["x"].values(), case.id)
