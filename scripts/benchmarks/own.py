"""A user's own operator through `gen`, `exec`, `run` and `pipeline.testing`."""

import sys

from benchmarks.bench import OWN, Bench, api, golden, job

_OLD = ["golden.h5", "outputs.h5", "baseline.h5"]
_SCRIPT = "torch script, float64"
_TTK = "testcase_name,op_name,input_shapes,input_dtypes,output_shapes,output_dtypes\n"


def generating(bench: Bench) -> None:
    def rows(label: str, op: str, script: str, lengths: tuple[int, int], axis: str, **others: int) -> None:
        for length in lengths:
            params = {axis: length} | others
            if op == "add":
                shape = tuple(params.values())
                suite = bench.write(
                    "add.csv", f'{_TTK}c0,add,"{shape, shape}","(\'float16\',)","{(shape,)}","(\'float16\',)"'
                )
            else:
                suite = bench.suite([{"op": op, "params": params}])
            ours = bench.best(golden("gen", suite, "-o", "golden.h5", "--plugin", OWN), removing=_OLD)
            theirs = bench.best(job("own_golden", script, params), removing=_OLD)
            bench.row(f"`gen`, {label} {' x '.join(map(str, params.values()))}", ours, _SCRIPT, theirs)
        ours = bench.best(api("gen", suite, "golden.h5", plugins=[OWN]), removing=_OLD)
        theirs = bench.best(job("own_golden", script, params, whole_process=False), removing=_OLD)
        bench.row("the same, from Python", ours, "the same, torch imported", theirs)

    tokens, hidden = bench.sizes(8192, 11_003), bench.pick(7168, 5333)
    rows("RMSNorm in NumPy", "own_rms_norm", "own_rms_norm", tokens, "rows", hidden=hidden)
    rows("RMSNorm in torch", "torch_rms_norm", "own_rms_norm", tokens, "rows", hidden=hidden)
    attention = {"tokens": bench.pick(2048, 1900), "depth": bench.pick(128, 96)}
    rows("attention", "own_attention", "own_attention", bench.sizes(32, 37), "heads", **attention)
    rows("TTK `add` row", "add", "add", bench.sizes(4096, 5003), "rows", columns=bench.pick(4096, 3353))
    rows("gather", "own_gather", "own_gather", tokens, "rows", hidden=hidden)


def executing(bench: Bench) -> None:
    hidden = bench.pick(7168, 5333)
    for rows in bench.sizes(8192, 11_003):
        suite = bench.suite([{"op": "own_rms_norm", "params": {"rows": rows, "hidden": hidden}}])
        bench.once(golden("gen", suite, "-o", "golden.h5", "--plugin", OWN), removing=_OLD)
        command = golden("exec", "golden.h5", "-o", "outputs.h5", "--backend", "cpu", "--plugin", OWN)
        ours, theirs = (bench.best(each, removing=_OLD[1:]) for each in (command, job("own_exec")))
        bench.row(f"`exec`, RMSNorm, {4 * rows * hidden / 1e6:.0f} MB", ours, "h5py + torch", theirs)
    calls = api("exec", "golden.h5", "outputs.h5", backend="cpu", plugins=[OWN]), job("own_exec", whole_process=False)
    ours, theirs = (bench.best(call, removing=_OLD[1:]) for call in calls)
    bench.row("the same, from Python", ours, "the same, torch imported", theirs)
    lean = bench.write("lean.py", "def own_rms_norm(x, gamma):\n    return x * gamma\n")
    bench.row("the same, a kernel without temporaries", bench.best([*command, "--kernels", lean], removing=_OLD[1:]))


def running(bench: Bench) -> None:
    imported = bench.best([sys.executable, "-c", "import torch"])
    for library, op in (("NumPy", "own_rms_norm"), ("torch", "torch_rms_norm")):
        suite = bench.suite([{"op": op, "params": {"rows": bench.pick(4, 3), "hidden": bench.pick(64, 75)}}])
        ours = bench.best(golden("run", suite, "-o", ".", "--backend", "cpu", "--plugin", OWN), removing=_OLD)
        bench.row(f"`run`, one tiny case, reference in {library}", ours, "`import torch`", imported)
    ours = bench.best(api("run", suite, ".", backend="cpu", plugins=[OWN]), removing=_OLD)
    bench.row("the same, from Python", ours, "the same", imported)


def calling(bench: Bench) -> None:
    for name in ("assert_matches", "check"):
        for rows, hidden in bench.pick([(16, 256), (1024, 1024)], [(13, 315), (999, 1051)]):
            timing = bench.best(job("one_call", name, rows, hidden, whole_process=False))
            bench.row(f"`{name}`, {rows * hidden:,} elements, warm", timing)
