"""`gen` of the built-in operators that have a bound of their own."""

from itertools import product

from benchmarks.bench import Bench, golden, job

_OLD = ["golden.h5", "baseline.h5"]


def random_inputs(bench: Bench) -> None:
    size = bench.size(2**26, 70_000_001)
    for distribution, dtype in product(("normal", "uniform"), ("float16", "bfloat16", "float32")):
        ours, theirs = (
            bench.best(job(name, distribution, dtype, size, whole_process=False))
            for name in ("our_random", "torch_random")
        )
        baseline = "`torch.randn`" if distribution == "normal" else "`torch.rand`"
        bench.row(f"{size / 1e6:.0f}M {distribution} {dtype}", ours, baseline, theirs)


def operators(bench: Bench) -> None:
    size, pick = bench.size, bench.pick
    indexer = {"q_lens": [size(2048, 1900)], "k_lens": [pick(16384, 17001)], "heads": pick(16, 24)}
    for label, op, params in [
        ("GEMV", "cgemv_batched", {"batch": size(2**16, 80_001), "m": pick(32, 31), "n": pick(32, 27)}),
        ("1-D FFTs", "fft_c2c", {"shape": [size(2**15, 22_001), pick(1024, 1500)]}),
        ("indexer", "lightning_indexer", indexer | {"dtype": "float16", "return_value": True}),
        ("2-D FFT", "fft_c2c", {"shape": [2, size(4096, 3000), pick(4096, 5000)]}),
        ("3-D FFT", "fft_c2c", {"shape": [1, size(512, 360), *pick((256, 256), (300, 280))]}),
        ("long FFT", "fft_c2c", {"shape": [1, size(2**24, 15_000_000)]}),
    ]:
        suite = bench.suite([{"op": op, "params": params}])
        work = f"`gen`, {label} {_sizes(params)}"
        ours = bench.best(golden("gen", suite, "-o", "golden.h5"), removing=_OLD)
        bench.row(work, ours, "torch, float32, h5py", bench.best(job("torch_golden", op, params), removing=_OLD))
        calls = ("api", "gen", [suite, "golden.h5"], {}), ("torch_golden", op, params)
        ours, theirs = (bench.best(job(*call, whole_process=False), removing=_OLD) for call in calls)
        bench.row("the same, from Python", ours, "the same", theirs)

    m, k, n = size(4096, 4500), pick(4096, 4200), pick(4096, 4300)
    types = dict.fromkeys(("a_dtype", "b_dtype", "matmul_dtype", "out_dtype"), "float16")
    bare = bench.best(job("blas", m, k, n, whole_process=False))
    for op, params in [("cast_matmul", {"k": k} | types), ("grouped_matmul_add", {"group_sizes": [k]})]:
        suite = bench.suite([{"op": op, "params": {"m": m, "n": n} | params}])
        ours = bench.best(golden("gen", suite, "-o", "golden.h5"), removing=_OLD)
        bench.row(f"`gen`, {op} {m} x {k} x {n}", ours, "one float64 BLAS call", bare)


def reuse(bench: Bench) -> None:
    types = dict.fromkeys(("a_dtype", "b_dtype", "matmul_dtype", "out_dtype"), "float16")
    cases = [{"op": "cast_matmul", "params": {"m": 512, "k": bench.size(1024, 1000), "n": 512} | types}] * 200
    first = bench.best(golden("gen", bench.suite(cases), "-o", "golden.h5"), removing=_OLD)
    again = bench.once(golden("gen", bench.suite([*cases[:-1], cases[-1] | {"seed": 1}]), "-o", "golden.h5"))
    assert "1 computed, 199 reused" in (bench.folder / "log").read_text()
    bench.row("`gen` again, 1 of 200 cases changed and computed", again, "the first run", first)


def _sizes(params: dict[str, object]) -> str:
    values = [item for value in params.values() for item in (value if isinstance(value, list) else [value])]
    return " x ".join(str(value) for value in values if type(value) is int)
