"""Count how much of a checkout of hicann/ops-nn works here: `python scripts/ttk_survey.py PATH`.

Every kernel row is parsed. Those in scope are generated, in memory. For each operator, a few of them are then checked
against a direct call of the plugin, which shares no code with `pipeline.sources.ttk`, and judged with a planted fault.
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
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from pipeline.core.dtypes import decode, rounded
from pipeline.core.nesting import deep_flat, flat, nest
from pipeline.core.tensors import Tensor
from pipeline.runtime.workers import Worker, WorkerFailure
from pipeline.sources.ttk import load_cases
from pipeline.sources.ttk.columns import parse_row
from pipeline.sources.ttk.hooks import compare_hook
from pipeline.sources.ttk.plugins import Plugins
from pipeline.sources.ttk.table import read_tables
from pipeline.stages.compare.case import judge_case
from pipeline.stages.compare.rules import Rules
from pipeline.stages.generate.golden import compute

MOST_ELEMENTS = 2**20
LIBRARIES = {"numpy", "torch", "ml_dtypes", *sys.stdlib_module_names}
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
    parser.add_argument("--sample", type=int, default=3, help="cases of each operator to check and to plant faults in")
    parser.add_argument("--most", type=int, help="generate only so many cases of each operator, for a quick look")
    parser.add_argument("--op", action="append", help="only this operator")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()

    by_op = in_scope(options.checkout.resolve())
    by_op = {op: spread(cases, options.most) for op, cases in by_op.items() if op in (options.op or by_op)}
    with ThreadPoolExecutor(options.jobs) as pool:
        surveys = list(pool.map(lambda cases: survey(cases, options.sample), by_op.values()))
    counts = sum((counts for counts, _ in surveys), Counter())
    for _, notes in surveys:
        for note, times in notes.items():
            print(f"  {times:4} {note}")
    total = sum(map(len, by_op.values()))
    print(f"in scope: {total:,} rows of {len(by_op)} operators")
    print(f"generated: {counts['generated']:,} ({counts['generated'] / total:.1%})")
    print(f"sampled: {counts['sampled']} cases of {counts['operators']} operators")
    for check in ("equal to a direct call", "right outputs pass", "planted fault fails"):
        print(f"{check}: {counts[check]}")


def in_scope(checkout):
    """By operator, the enabled rows that are small enough and whose plugin needs only the usual libraries."""
    plugins, by_op, rows, parsed = Plugins([checkout]), defaultdict(list), 0, 0
    for path in sorted(checkout.rglob("*.csv")):
        if not re.search(rb"\bop_name\b", path.read_bytes().partition(b"\n")[0]):
            continue
        [table] = read_tables(path)
        rows += len(table.rows)
        parsed += sum(bool(parse_row(origin, cells, path.parent)) for origin, cells, _ in table.rows)
        cells = {origin: cells for origin, cells, _ in table.rows}
        for case in load_cases(path, plugins):
            row = parse_row(case.id, cells[case.origin], path.parent)
            small = sum(math.prod(tensor.shape) for tensor in flat(row.inputs) if tensor) <= MOST_ELEMENTS
            plain = "no plugin" not in case.error if case.error else case.plugin_files and is_plain(case.plugin_files)
            if small and plain:
                by_op[case.op].append(case)
    print(f"parsed: {parsed:,} of {rows:,} kernel rows")
    return by_op


@cache
def is_plain(files):
    nodes = [node for file in files if file.suffix == ".py" for node in ast.walk(ast.parse(file.read_bytes()))]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    return {name.partition(".")[0] for name in modules} <= LIBRARIES | {file.stem for file in files}


def spread(cases, count):
    return cases if count is None or len(cases) <= count else [cases[i * len(cases) // count] for i in range(count)]


def survey(cases, sample):
    counts, notes, good = Counter(), Counter(), []
    with Worker(ONE_THREAD) as worker:
        for case in cases:
            try:
                error, elements = worker.call(generate, pickle.dumps(case), timeout=120)
            except WorkerFailure as failure:
                error = str(failure)
            if error:
                notes[f"{case.op}: {re.sub(r'(?<![a-z0-9])[0-9]+', 'N', error)[:170]}"] += 1
            else:
                counts["generated"] += 1
                good += [case] * bool(elements)
        if not good and "unjudged" in error:
            notes[f"{case.op}: sampled with its first output only"] += 1
            good = [first_output_only(case) for case in cases]
        counts["operators"] += bool(good)
        for case in spread(good, sample):
            counts["sampled"] += 1
            for check, passed in worker.call(examine, pickle.dumps(case), timeout=600).items():
                counts[check] += passed
                notes.update([f"{case.op}: NOT {check}: {case.id}"] * (not passed))
    return counts, notes


def first_output_only(case):
    row = case.operator.row
    return replace(case, operator=replace(case.operator, row=replace(row, outputs=row.outputs[:1])))


def generate(case):
    golden = compute(pickle.loads(case))
    return golden.error, sum(math.prod(output.shape) for output in golden.outputs.values())


def examine(case):
    case = pickle.loads(case)
    golden = compute(case)
    right = {name: Tensor.from_values(out.expected.values(), out.dtype) for name, out in golden.outputs.items()}
    name = next(name for name, tensor in right.items() if tensor.size)
    return {
        "equal to a direct call": equals_direct_call(case, golden),
        "right outputs pass": passes(case, golden, right, right),
        "planted fault fails": not passes(case, golden, right | {name: spoilt(right[name])}, right),
    }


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


def passes(case, golden, actual, baseline):
    if golden.compare_hook:
        with compare_hook([case.operator.plugin.spec.file]) as hook:
            hooked = hook(golden, actual)
        if hooked.verdicts:
            return all(passed for passed, _ in hooked.verdicts.values())
        golden, actual = hooked.case, hooked.actual
    return all(result.passed for result in judge_case(golden, actual, Rules(explain=False), baseline).values())


def equals_direct_call(case, golden):
    """Each output is the plugin's result, promoted or not, rounded once: to float32, or to the output's dtype."""
    runs = []
    for promote in (True, False):
        try:
            runs.append(call_directly(case, golden, promote))
        except Exception:
            continue
    declared = [i for i, tensor in enumerate(flat(case.operator.row.outputs)) if tensor]
    declared = [i for i in declared if any(run[i] is not None for run in runs)]
    return all(
        any(same(output, run[i]) for run in runs) for i, output in zip(declared, golden.outputs.values(), strict=True)
    )


def call_directly(case, golden, promote):
    reference, slots = case.operator.plugin.golden, list(golden.inputs.values())
    sys.path.insert(0, str(reference.file.parent))
    spec = importlib.util.spec_from_file_location("direct", reference.file)
    module = importlib.util.module_from_spec(spec)
    sys.dont_write_bytecode = True
    spec.loader.exec_module(module)
    function = getattr(module, reference.name)
    function = getattr(function, reference.member) if reference.member else function

    def array(tensor):
        wider = promote and WIDER.get(tensor.dtype.name)
        return np.atleast_1d(tensor.values().astype(wider) if wider else tensor.typed().copy())

    def widened(names):
        return tuple(map(widened, names)) if isinstance(names, tuple) else WIDER.get(names, names)

    keywords = case.operator.keywords() | {"golden_mode": "Promote" if promote else "Enable"}
    keywords |= {key: widened(keywords[key]) for key in ("input_dtypes", "output_dtypes") if promote}
    parameters = inspect.signature(function).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        keywords = {key: value for key, value in keywords.items() if key in parameters}
    with np.errstate(all="ignore"):
        return deep_flat(function(*nest([each and array(each) for each in flat(slots)], slots), **keywords))


def same(output, result):
    stored, dtype = output.expected.values().reshape(-1), output.dtype
    result = np.asarray(result)
    if result.dtype == np.uint8 and dtype.kind == "float" and dtype.bits <= 8:
        result = decode(result, dtype)
    values = Tensor.from_array(result).values().reshape(-1)
    if dtype.paired and values.dtype.kind != "c":
        values = values[::2] + 1j * values[1::2]
    with np.errstate(all="ignore"):
        return values.shape == stored.shape and bool(
            np.array_equal(rounded(values, dtype), stored, equal_nan=dtype.inexact)
            or (dtype.inexact and np.allclose(stored, values, rtol=2.0**-23, atol=2.0**-149, equal_nan=True))
        )


if __name__ == "__main__":
    import ttk_survey  # under this name, workers can find its functions

    ttk_survey.main()
