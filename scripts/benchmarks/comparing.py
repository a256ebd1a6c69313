"""`compare` on large outputs."""

from importlib.util import find_spec

from benchmarks.bench import OWN, Bench, api, golden, job

_COMPARE = ("compare", "golden.h5", "outputs.h5", "--allow-backend", "cpu")
_API = api("compare", "golden.h5", "outputs.h5", allow_backends=["cpu"])
_WRONG_KERNEL = "def outer(a, b, c):\n    return a * b + c + 1\n"
_TOLERANCE = 0.1


def _prepare(bench: Bench, op: str, params: dict[str, object]) -> None:
    suite, old = bench.suite([{"op": op, "params": params}]), ["golden.h5", "outputs.h5", "wrong.h5"]
    bench.once(golden("gen", suite, "-o", "golden.h5", "--plugin", OWN), removing=old)
    bench.once(golden("exec", "golden.h5", "-o", "outputs.h5", "--backend", "cpu", "--plugin", OWN))


def elementwise(bench: Bench) -> None:
    """Floats have a traced bound for each element, which is the most that `compare` can have to read and test."""
    (small, large), columns = bench.sizes(16384, 24_407), bench.pick(16384, 10_999)
    kinds = [("outer", dtype) for dtype in ("float32", "float16", "bfloat16", "complex64", "int32", "int8")]
    for op, dtype in [*kinds, ("masked", "float16")]:
        for rows in (small, large):
            _prepare(bench, op, {"rows": rows, "columns": columns, "dtype": dtype})
            work = f"`compare`, {rows * columns / 1e6:.0f}M {dtype}" + ", half of it -inf" * (op == "masked")
            allclose, auto = bench.best(job("allclose", _TOLERANCE)), bench.best(golden(*_COMPARE))
            bench.row(work, auto, "h5py + `np.allclose`", allclose)
        theirs = bench.best(job("allclose", _TOLERANCE, whole_process=False))
        bench.row("the same, from Python", bench.best(_API), "the same", theirs)
        if dtype != "float32":
            continue
        bench.row("only starting, reading and hashing", bench.best(job("read_and_hash")), "the same", allclose)
        if find_spec("numba"):
            bench.row("only compiling one loop with Numba", bench.best(job("compile_one_loop")))
        stated = bench.best(golden(*_COMPARE, "--rtol", _TOLERANCE, "--atol", _TOLERANCE))
        bench.row("`compare --rtol --atol`", stated, "the same", allclose)
        wrong = bench.write("wrong.py", _WRONG_KERNEL)
        bench.once(golden("exec", "golden.h5", "-o", "wrong.h5", "--backend", "cpu", "--kernels", wrong))
        failing = bench.best(golden("compare", "golden.h5", "wrong.h5", "--allow-backend", "cpu"), exit_code=1)
        bench.row("`compare`, all wrong, diagnosed", failing, "our passing run", auto)


def top_k(bench: Bench) -> None:
    rows, keys, heads, k = bench.size(4096, 4001), bench.pick(8192, 8387), 8, 2048
    lengths = {"q_lens": [rows], "k_lens": [keys], "heads": heads, "sparse_count": k}
    _prepare(bench, "lightning_indexer", lengths | {"dtype": "float16", "sparse_mode": 0, "return_value": True})
    vendor = bench.vendor_topk and bench.best(
        job("vendor_topk", bench.vendor_topk, rows, keys, heads, k, whole_process=False)
    )
    work, baseline = f"top-k, {rows:,} x {k:,} of {keys:,}", "the vendor's `check_result`" if vendor else ""
    bench.row(f"{work}, from Python", bench.best(_API), baseline, vendor or None)
    bench.row(f"{work}, whole process", bench.best(golden(*_COMPARE)))
