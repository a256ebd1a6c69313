"""Measure how a checkout of hicann/cann-bench fares here: `python scripts/cann_bench_study.py PATH`.

It takes every case whose inputs are small enough, and each task's smallest in any event. The task's own golden, called
directly in the case's dtypes, is the right kernel. Wrong ones are made from its outputs. cann-bench's own comparison is
imported from the checkout, and judges all of them beside `--standard cann-bench`.
"""

import argparse
import importlib
import importlib.util
import inspect
import pickle
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType, SimpleNamespace

import torch
import yaml

from pipeline.core.errors import GoldenError
from pipeline.core.judges import Elementwise
from pipeline.core.nesting import deep_flat, flat, nest
from pipeline.core.tolerance import CANN_BENCH, Tolerance
from pipeline.core.torch_tensors import from_torch, to_torch
from pipeline.runtime.workers import Worker, WorkerFailure
from pipeline.sources.cann_bench import load_task
from pipeline.stages.compare.case import judge_case
from pipeline.stages.compare.rules import Rules
from pipeline.stages.generate.golden import compute

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
MEASURES = ("generate", "are traced", "pass with their own golden", "faults are caught", "verdicts agree")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--megabytes", type=float, default=2.2, help="the most that a case's inputs may take")
    parser.add_argument("--most", type=int, help="only so many cases of each task, for a quick look")
    parser.add_argument("--task", action="append", help="only this one")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()

    files, tasks = sorted(options.checkout.glob("tasks/*/*/cases.yaml")), []
    for path in files:
        try:
            cases = load_task(path, [path.parent])
        except GoldenError as error:
            print(error)
            continue
        small = [case for case in cases if case.operator.input_bytes() <= options.megabytes * 1e6]
        tasks.append(small[: options.most] or [min(cases, key=lambda case: case.operator.input_bytes())])
    print(f"{len(tasks)} of {len(files)} tasks load")
    tasks = [cases for cases in tasks if not options.task or cases[0].op in options.task]
    waiting = iter([case for cases in tasks for case in cases])
    with ThreadPoolExecutor(options.jobs) as pool:
        counts = sum(pool.map(lambda _: study(waiting, options.checkout.resolve()), range(options.jobs)), Counter())
    for measure in MEASURES:
        good, tried = counts[measure, True], counts[measure, True] + counts[measure, False]
        print(f"{good:,} of {tried:,} {measure} ({good / max(tried, 1):.1%})")
    print(f"cann-bench's own comparison passed {counts['theirs', True]:,} and failed {counts['theirs', False]:,}")


def study(cases, checkout):
    counts = Counter()
    with Worker(ONE_THREAD) as worker:
        for case in cases:
            try:
                findings = worker.call(examine, pickle.dumps(case), checkout, timeout=1200)
            except WorkerFailure as failure:
                findings = [("generate", False, str(failure))]
            for measure, good, detail in findings:
                counts[measure, good] += 1
                if not good and measure in MEASURES:
                    print(f"  {case.id}: NOT {measure}: {detail[:300]}", flush=True)
    return counts


def examine(case, checkout):
    case = pickle.loads(case)
    golden = compute(case)
    findings = [("generate", not golden.error, golden.error or "")]
    if golden.error:
        return findings
    judges = [output.judge for output in golden.outputs.values()]
    fallback = "".join({judge.bound.fallback for judge in judges if isinstance(judge, Elementwise)})
    findings.append(("are traced", not fallback, fallback))

    task = Task(case, golden, checkout)
    right = task.native
    faults = {f"{name}: {kind}": right | {name: wrong} for name in right for kind, wrong in planted(right[name])}
    near = {f"{name}: {kind}": right | {name: each} for name in right for kind, each in borderline(right[name])}
    for label, outputs in ({"right": right} | faults | near).items():
        actual = {name: from_torch(tensor) for name, tensor in outputs.items()}
        if label not in near:
            problem = objection(golden, actual, None)
            findings.append(
                ("faults are caught", bool(problem), label)
                if label in faults
                else ("pass with their own golden", not problem, problem)
            )
        theirs, problem = task.passes(outputs), objection(golden, actual, Tolerance(CANN_BENCH))
        findings += [("theirs", theirs, ""), ("verdicts agree", theirs != bool(problem), f"{label}: {problem}")]
    return findings


def objection(golden, actual, tolerance):
    results = judge_case(golden, actual, Rules(tolerance=tolerance, explain=False))
    return "; ".join(f"{name}: {result.reason}" for name, result in results.items() if not result.passed)


def planted(right):
    """Only faults that change something: zeros for zeros are none."""
    values = right.reshape(-1)
    sizes = values.double().abs().nan_to_num(0, 0, 0)
    if not values.numel():
        return
    large = sizes >= sizes[sizes > 0].median() if sizes.any() else sizes == 0
    candidates = (large & values.isfinite()).nonzero()
    one, tail = values.clone(), values.clone()
    for at in candidates[len(candidates) // 2 :][:1]:
        one[at] = (values[at] * 0.75 if sizes.any() else 1) if values.is_floating_point() else values[at] ^ 4
    tail[-max(1, values.numel() // 32) :] = 0
    faults = {"one element 25% off": one, "lost tail": tail, "shifted by one": values.roll(1)}
    if values.is_floating_point():
        faults["3% too small"] = values * 0.97
    for kind, wrong in faults.items():
        if ((wrong != values) & ~(wrong.isnan() & values.isnan())).any():
            yield kind, wrong.reshape(right.shape)


def borderline(right):
    """Neither right nor plainly wrong: about where cann-bench draws its lines."""
    if not right.is_floating_point():
        yield "off by one", torch.where(right > 0, right - 1, right)
        return
    noise = torch.randn(right.shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    threshold = max(torch.finfo(right.dtype).eps, 2.0**-13)
    for size in (0.5, 2):
        yield f"noise of {size} thresholds", (right.double() * (1 + size * threshold * noise)).to(right.dtype)
    yield "scaled by 9 thresholds", (right.double() * (1 + 9 * threshold)).to(right.dtype)


class Task:
    """One case as cann-bench itself would judge it, on our inputs."""

    def __init__(self, case, golden, checkout):
        [path] = case.plugin_files
        self.proto = yaml.safe_load(path.with_name("proto.yaml").read_bytes())["operator"]
        self.compare = their(checkout, "utils", "compare").compare_tensors
        self.check_indices = their(checkout, "eval", "index_check").validate_index_gather_outputs
        spec = importlib.util.spec_from_file_location("direct", path)
        module = importlib.util.module_from_spec(spec)
        sys.dont_write_bytecode = True
        spec.loader.exec_module(module)
        self.golden, function = golden, getattr(module, case.op)
        self.wide = self.call(getattr(module, f"{case.op}_oracle", function), widen=True)
        self.native = self.call(function, widen=False)

    def inputs(self, widen):
        slots = list(self.golden.inputs.values())
        tensors = [each and to_torch(each) for each in flat(slots)]
        tensors = [
            each.double() if widen and each is not None and each.is_floating_point() else each for each in tensors
        ]
        return dict(zip(self.golden.inputs, nest(tensors, slots), strict=True))

    def call(self, function, widen):
        arguments = self.inputs(widen) | dict(self.golden.params)
        results = function(
            **{key: arguments[key] for key in inspect.signature(function).parameters if key in arguments}
        )
        present = [each.contiguous() for each in deep_flat(results) if each is not None]
        return dict(zip(self.golden.outputs, present, strict=True))

    def passes(self, outputs):
        declared, actual = self.proto["outputs"], list(outputs.values())
        result = self.compare(
            actual,
            list(self.wide.values()),
            native_output=list(self.native.values()),
            ignore_output_indices=[i for i, each in enumerate(declared) if not each.get("compare", True)],
            custom_thresholds=self.proto.get("precision_thresholds"),
        )
        specs = [SimpleNamespace(name=each["name"], index_gather=each.get("index_gather")) for each in declared]
        operator, attributes = SimpleNamespace(outputs=specs), dict(self.golden.params)
        return bool(result.passed and self.check_indices(operator, self.inputs(False), attributes, actual)[0])


def their(checkout, folder, name):
    """Without the package's `__init__`, which wants an NPU."""
    package = sys.modules.setdefault(f"their_{folder}", ModuleType(f"their_{folder}"))
    package.__path__ = [str(checkout / "src" / "kernel_eval" / folder)]
    sys.dont_write_bytecode = True
    return importlib.import_module(f"their_{folder}.{name}")


if __name__ == "__main__":
    import cann_bench_study  # under this name, workers can find its functions

    cann_bench_study.main()
