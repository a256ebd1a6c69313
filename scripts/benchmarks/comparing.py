"""`compare` on large outputs."""

import shutil

from benchmarks.bench import Bench, golden, job

_COMPARE = ("compare", "golden.h5", "outputs.h5", "--allow-backend", "cpu")
_API = ("api", "compare", ["golden.h5", "outputs.h5"], {"allow_backends": ["cpu"]})
_WRONG_KERNEL = "def cast_matmul(a, b):\n    return a.float() @ b.float() * 1.01 + 1\n"
_TOLERANCE = 0.01


def _prepare(bench: Bench, op: str, params: dict[str, object]) -> None:
    old = ["golden.h5", "outputs.h5", "wrong.h5"]
    bench.once(golden("gen", bench.suite([{"op": op, "params": params}]), "-o", "golden.h5"), removing=old)
    bench.once(golden("exec", "golden.h5", "-o", "outputs.h5", "--backend", "cpu"))


def elementwise(bench: Bench) -> None:
    for dtype in ("float32", "float16", "bfloat16", "complex64"):
        if dtype == "complex64":
            output, shape = "y", [bench.size(2**18, 268_435), bench.pick(1024, 1000)]
            _prepare(bench, "fft_c2c", {"shape": shape})
        else:
            output, shape = "out", [bench.size(16384, 24_407), bench.pick(16384, 10_999)]
            types = dict.fromkeys(("a_dtype", "b_dtype", "matmul_dtype", "out_dtype"), dtype)
            _prepare(bench, "cast_matmul", {"m": shape[0], "k": bench.pick(256, 300), "n": shape[1]} | types)
        work = f"`compare`, {shape[0] * shape[1] / 1e6:.0f}M {dtype}"
        allclose, auto = bench.best(job("allclose", output, _TOLERANCE)), bench.best(golden(*_COMPARE))
        stated = bench.best(golden(*_COMPARE, "--rtol", _TOLERANCE, "--atol", _TOLERANCE))
        bench.row(f"{work}, auto", auto, "h5py + `np.allclose`", allclose, 2)
        bench.row(f"{work}, rtol/atol", stated, "the same", allclose, 2)
        if dtype != "float32":
            continue
        ours, theirs = (
            bench.best(job(*call, whole_process=False)) for call in (_API, ("allclose", output, _TOLERANCE))
        )
        bench.row(f"{work}, auto, from Python", ours, "the same", theirs, 2)
        bench.row(f"{work}, auto", auto, "`assert_close`", bench.best(job("assert_close", output, _TOLERANCE)), 8)
        if shutil.which("h5diff"):
            datasets = (f"/cases/c0/{group}/out" for group in ("expected", "actual"))
            h5diff = bench.best(["h5diff", "-q", "-d", _TOLERANCE, "golden.h5", "outputs.h5", *datasets])
            bench.row(f"{work}, auto", auto, "`h5diff -d`", h5diff, 5)
        (bench.folder / "wrong.py").write_text(_WRONG_KERNEL)
        bench.once(golden("exec", "golden.h5", "-o", "wrong.h5", "--backend", "cpu", "--kernels", "wrong.py"))
        failing = bench.best(golden("compare", "golden.h5", "wrong.h5", "--allow-backend", "cpu"), exit_code=1)
        bench.row(f"{work}, all wrong, diagnosed", failing, "our passing run", auto, 1 / 3)


def top_k(bench: Bench) -> None:
    rows, keys, heads, k = bench.size(4096, 4001), bench.pick(8192, 8387), 8, 2048
    lengths = {"q_lens": [rows], "k_lens": [keys], "heads": heads, "sparse_count": k}
    _prepare(bench, "lightning_indexer", lengths | {"dtype": "float16", "sparse_mode": 0, "return_value": True})
    vendor = bench.vendor_topk and bench.best(
        job("vendor_topk", bench.vendor_topk, rows, keys, heads, k, whole_process=False)
    )
    work, baseline = f"top-k, {rows:,} x {k:,} of {keys:,}", "the vendor's `check_result`" if vendor else ""
    bench.row(f"{work}, from Python", bench.best(job(*_API, whole_process=False)), baseline, vendor or None, 5)
    bench.row(f"{work}, whole process", bench.best(golden(*_COMPARE)))
