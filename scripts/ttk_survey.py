"""Count how much of a checkout of hicann/ops-nn works here: `python scripts/ttk_survey.py PATH`.

Every row and every aclnn header is parsed. The rows in scope are generated, in memory. For each operator, a few of them
are then judged twice: with a direct call of the plugin as the kernel, and with a fault planted in its result.
For kernel rows that call shares no code with `pipeline.sources.ttk`.
"""

import argparse
import ast
import importlib.util
import inspect
import math
import pickle
import re
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import en_dtypes
import numpy as np

from pipeline.core.dtypes import decode
from pipeline.core.errors import FieldError
from pipeline.core.judges import Elementwise
from pipeline.core.nesting import deep_flat, flat, nest
from pipeline.core.tensors import Tensor
from pipeline.core.torch_tensors import from_torch, to_torch
from pipeline.ops.apis import header
from pipeline.runtime.neighbours import code_beside
from pipeline.runtime.workers import Worker, WorkerFailure
from pipeline.sources.ttk import load_cases
from pipeline.sources.ttk.columns import parse_row
from pipeline.sources.ttk.hooks import compare_hook
from pipeline.sources.ttk.plugins import Plugins
from pipeline.sources.ttk.table import read_tables
from pipeline.stages.compare.case import judge_case
from pipeline.stages.compare.rules import Rules
from pipeline.stages.generate.golden import compute

UNWANTED = {"subprocess", "socket", "urllib", "http", "requests"}
WIDER = {
    "float16": "float32",
    "bfloat16": "float32",
    "float32": "float64",
    "complex32": "complex64",
    "complex64": "complex128",
}
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--kind", choices=("kernel", "aclnn"), default="kernel")
    parser.add_argument("--elements", type=float, default=2**20, help="the most that a row's tensors may have")
    parser.add_argument("--sample", type=int, default=3, help="cases of each operator to check and to plant faults in")
    parser.add_argument("--most", type=int, help="generate only so many cases of each operator, evenly spaced")
    parser.add_argument("--op", action="append", help="only this operator")
    parser.add_argument("--auto", action="store_true", help="ignore the tolerances that rows and plugins state")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()

    if options.kind == "aclnn":
        count_headers(options.checkout)
    by_op = in_scope(options.checkout.resolve(), options.kind, options.elements)
    print(f"in scope: {sum(map(len, by_op.values())):,} rows of {len(by_op)} operators")
    by_op = {op: spread(cases, options.most) for op, cases in by_op.items() if op in (options.op or by_op)}
    by_op = {op: list(map(under_auto, cases)) if options.auto else cases for op, cases in by_op.items()}
    waiting = iter(list(by_op.values()))

    def work(_):
        with Worker(ONE_THREAD) as worker:
            return sum((survey(cases, options.sample, worker) for cases in waiting), Counter())

    with ThreadPoolExecutor(options.jobs) as pool:
        counts = sum(pool.map(work, range(options.jobs)), Counter())
    total = sum(map(len, by_op.values())) - counts["lack a library"]
    print(f"left out, since the plugin imports a library that is not installed: {counts['lack a library']:,}")
    print(f"generated: {counts['generated']:,} of {total:,} ({counts['generated'] / total:.1%})")
    print(f"traced: {counts['traced']:,}")
    print(f"sampled: {counts['sampled']} cases of {counts['operators']} operators")
    for check in ("a direct call passes", "a planted fault fails"):
        print(f"{check}: {counts[check]}")


def count_headers(checkout):
    texts = [path.read_text("utf-8", "replace") for path in checkout.rglob("aclnn_*.h")]
    declared = sum(len(set(re.findall(r"aclnn\w+GetWorkspaceSize\s*\([^()]*\)\s*;", text))) for text in texts)
    apis = [parameters for text in texts for parameters in header.parse(text).values()]
    known = sum(all(each.type in header.TYPES for each in parameters) for parameters in apis)
    print(f"headers: {len(texts)}; {known} of their {declared} APIs parse, with only types that exec can pass")


def in_scope(checkout, kind, elements):
    """By operator, the enabled rows that are small enough and have a plugin."""
    plugins, by_op, counts = Plugins([checkout]), defaultdict(list), Counter()
    key = rb"\A[^\n]*\bop_name\b" if kind == "kernel" else rb"\A[^\n]*\bapi_name\b[^\n]*\n[^\n]*aclnn[A-Z]"
    for path in sorted(checkout.rglob("*.csv")):
        if not re.search(key, path.read_bytes()):
            continue
        rows = {}
        for origin, cells, problem in (entry for table in read_tables(path) for entry in table.rows):
            counts["rows"] += 1
            with suppress(FieldError):
                rows |= {} if problem else {origin: parse_row(origin, cells, path.parent)}
        counts["parsed"] += len(rows)
        for case in load_cases(path, plugins):
            counts["enabled"] += 1
            tensors = flat(rows[case.origin].inputs) if case.origin in rows else []
            small = sum(math.prod(tensor.shape) for tensor in tensors if tensor) <= elements
            plain = "no plugin" not in case.error if case.error else case.plugin_files and is_plain(case.plugin_files)
            if small and plain:
                by_op[case.op].append(case)
    print(f"parsed: {counts['parsed']:,} of {counts['rows']:,} {kind} rows, of which {counts['enabled']:,} are enabled")
    return by_op


@cache
def is_plain(declaring):
    """It starts no process and opens no connection."""
    files = {file for each in declaring if each.suffix == ".py" for file in (each, *code_beside(each))}
    nodes = [node for file in files if file.suffix == ".py" for node in ast.walk(ast.parse(file.read_bytes()))]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    return UNWANTED.isdisjoint(name.partition(".")[0] for name in modules)


def under_auto(case):
    if case.error:
        return case
    row, plugin = replace(case.operator.row, closeness=(), atols=()), replace(case.operator.plugin, spec=None)
    return replace(case, operator=replace(case.operator, row=row, plugin=plugin), compare_hook=False)


def spread(cases, count):
    return cases if count is None or len(cases) <= count else [cases[i * len(cases) // count] for i in range(count)]


def survey(cases, sample, worker):
    counts, notes, good = Counter(), Counter(), []
    for case in cases:
        try:
            error, elements, fallback = worker.call(generate, pickle.dumps(case), timeout=300)
        except WorkerFailure as failure:
            error, fallback = str(failure), ""
        counts["lack a library"] += bool(error and error.startswith("ModuleNotFoundError"))
        if error or fallback:
            notes[re.sub(r"(?<![a-z0-9:])[0-9]+", "N", error or f"not traced: {fallback}")[:200]] += 1
        if not error:
            counts.update(generated=1, traced=not fallback)
            good += [case] * bool(elements)
    counts["operators"] += bool(good)
    for case in spread(good, sample):
        counts["sampled"] += 1
        try:
            objections = worker.call(examine, pickle.dumps(case), timeout=600)
        except WorkerFailure as failure:
            objections = {"a direct call passes": str(failure)}
        for check, objection in objections.items():
            counts[check] += not objection
            notes.update([f"NOT {check}: {case.id}: {objection[:200]}"] * bool(objection))
    for note, times in notes.items():
        print(f"  {times:4} {cases[0].op}: {note}", flush=True)
    return counts


def generate(case):
    golden = compute(pickle.loads(case))
    outputs = [output for output in golden.outputs.values() if output.expected]
    fallbacks = [output.judge.bound.fallback for output in outputs if isinstance(output.judge, Elementwise)]
    return golden.error, sum(math.prod(output.shape) for output in outputs), max(fallbacks, default="")


def examine(case):
    case = pickle.loads(case)
    golden = compute(case)
    objections = ["the plugin cannot be called"]
    for promote in (True, False):  # either is how a kernel may compute
        try:
            right = as_outputs(case, golden, promote)
        except Exception:
            continue
        objections.append(objection(case, golden, right, right))
        if not objections[-1]:
            name = next(name for name, tensor in right.items() if tensor.size)
            caught = objection(case, golden, right | {name: spoilt(right[name])}, right)
            return {"a direct call passes": "", "a planted fault fails": "" if caught else "it passes"}
    return {"a direct call passes": objections[-1]}


def spoilt(tensor):
    """The first third is wrong, as after a lost tile. Rows let up to a fifth of the elements miss."""
    values = tensor.values().copy().reshape(-1)
    part = values[: -(-values.size // 3)]
    with np.errstate(all="ignore"):
        if tensor.dtype.inexact:
            step = (
                max(1.0, float(np.abs(values[np.isfinite(values)]).mean(dtype=np.float64)))
                if np.isfinite(values).any()
                else 1
            )
            part[:] = np.where(np.isfinite(part), np.where(np.abs(part) < step / 2, step, -part), 1)
        else:
            part[:] = ~part if tensor.dtype.kind == "bool" else part ^ 4
    return Tensor.from_values(values.reshape(tensor.shape), tensor.dtype)


def objection(case, golden, actual, baseline):
    if golden.compare_hook:
        with compare_hook([case.operator.plugin.spec.file]) as hook:
            hooked = hook(golden, actual)
        if hooked.verdicts:
            return "; ".join(why for passed, why in hooked.verdicts.values() if not passed)
        golden, actual = hooked.case, hooked.actual
    results = judge_case(golden, actual, Rules(explain=False), baseline)
    return "; ".join(f"{name}: {result.reason}" for name, result in results.items() if not result.passed)


def as_outputs(case, golden, promote):
    row = case.operator.row
    if row.kind == "kernel":
        declared, results = flat(row.outputs), call_directly(case, golden, promote)
    else:
        declared, results = flat([row.inputs[i] for i in case.operator.outputs]), call_as_aclnn(case, golden)
    results = [result for tensor, result in zip(declared, results, strict=False) if tensor]
    pairs = zip(golden.outputs.items(), results, strict=True)
    return {name: rounded_into(output, result) for (name, output), result in pairs if output.expected}


def call_as_aclnn(case, golden):
    operator = case.operator
    slots = list(operator.with_buffers(golden.inputs).values())
    hand = to_torch if operator.uses_torch else lambda tensor: tensor.typed().copy()
    return operator.compute(nest([each and hand(each) for each in flat(slots)], slots), 0, promoted=False)


def call_directly(case, golden, promote):
    reference, slots = case.operator.plugin.golden, list(golden.inputs.values())
    sys.path.insert(0, str(reference.file.parent))
    spec = importlib.util.spec_from_file_location("direct", reference.file)
    module = importlib.util.module_from_spec(spec)
    sys.dont_write_bytecode = True
    spec.loader.exec_module(module)
    function = getattr(module, reference.name)
    function = getattr(function, reference.member) if reference.member else function

    def array(tensor, name):
        wider = promote and WIDER.get(name)
        values = np.atleast_1d(tensor.values().astype(wider) if wider else tensor.typed().copy())
        return values.view(getattr(en_dtypes, name)) if name != tensor.dtype.name and name != "uint1" else values

    def widened(names):
        return tuple(map(widened, names)) if isinstance(names, tuple) else WIDER.get(names, names)

    keywords = case.operator.keywords() | {"golden_mode": "Promote" if promote else "Enable"}
    keywords |= {key: widened(keywords[key]) for key in ("input_dtypes", "output_dtypes") if promote}
    parameters = inspect.signature(function).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        keywords = {key: value for key, value in keywords.items() if key in parameters}
    with np.errstate(all="ignore"):
        members = zip(flat(slots), deep_flat(case.operator.row.context["input_dtypes"]), strict=True)
        return deep_flat(function(*nest([each and array(each, name) for each, name in members], slots), **keywords))


def rounded_into(output, result):
    dtype, result = output.dtype, from_torch(result).typed() if hasattr(result, "detach") else np.asarray(result)
    if result.dtype == np.uint8 and dtype.kind == "float" and dtype.bits <= 8:
        result = decode(result, dtype)
    values = Tensor.from_array(result).values().reshape(-1)
    if dtype.paired and values.dtype.kind != "c":
        values = values[::2] + 1j * values[1::2]
    with np.errstate(all="ignore"):
        return Tensor.from_values(values.reshape(output.shape), dtype)


if __name__ == "__main__":
    import ttk_survey  # under this name, workers can find its functions

    ttk_survey.main()
