"""What the benchmark runs besides the `golden` command: the baselines, and our Python API.

Each job imports what it needs, prepares, and returns the function to be timed.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

Timed = Callable[[], object]


def api(name: str, arguments: list[Any], options: dict[str, Any]) -> Timed:
    import pipeline

    function = getattr(pipeline, name)
    return lambda: function(*arguments, **options)


def allclose(tolerance: float) -> Timed:
    import h5py
    import numpy as np

    def timed() -> None:
        with h5py.File("golden.h5") as golden, h5py.File("outputs.h5") as outputs:
            expected, actual = golden["cases/c0/expected/out"][()], outputs["cases/c0/actual/out"][()]
        if actual.dtype == "uint16":
            import ml_dtypes

            actual = actual.view(ml_dtypes.bfloat16)
        assert np.allclose(actual, expected, rtol=tolerance, atol=tolerance)

    return timed


def read_and_hash() -> Timed:
    """What `compare` must do before any arithmetic."""
    from pipeline.store import GOLDEN, OUTPUTS, Reader

    def timed() -> None:
        with Reader("golden.h5", GOLDEN) as golden, Reader("outputs.h5", OUTPUTS) as outputs:
            for tensor in (*golden.cases["c0"].tensors().values(), *outputs.cases["c0"].tensors().values()):
                tensor.data.verify()

    return timed


def compile_one_loop() -> Timed:
    """The least that a fused kernel adds to the start of a fresh CI job."""
    import numba
    import numpy as np

    @numba.njit(nogil=True, fastmath=True)
    def squared_error(expected: Any, actual: Any) -> Any:
        total = np.float32(0)
        for at in range(expected.size):
            total += (actual[at] - expected[at]) ** 2
        return total

    return lambda: squared_error(np.ones(8, np.float32), np.ones(8, np.float32))


def store_without_computing() -> Timed:
    """What the one writer of `gen` must do: read the suite, and store each case. All get the first one's golden."""
    import gc
    from pathlib import Path

    from msgspec.structs import replace

    from pipeline.api.gen import load_cases
    from pipeline.core.provenance import provenance
    from pipeline.stages.generate.golden import compute
    from pipeline.store import GOLDEN, Writer
    from pipeline.store.cases import copy

    def timed() -> None:
        gc.disable()
        cases = load_cases((Path("suite.yaml"),), (), None, stress=False)
        record = compute(cases[0])
        with Writer("floor.h5", GOLDEN) as writer:
            copy(writer, provenance(), [replace(record, id=case.id) for case in cases])
            writer.commit()

    return timed


def own_golden(op: str, params: dict[str, int]) -> Timed:
    """What a user would write for an operator of own_operators.py: float16 inputs and a float64 formula, in torch."""
    import h5py
    import torch

    def normal(*shape: int) -> Any:
        return torch.randn(shape, dtype=torch.float16)

    def rms_norm(rows: int, hidden: int) -> dict[str, Any]:
        x, gamma = normal(rows, hidden), normal(hidden)
        wide = x.double()
        out = wide * torch.rsqrt((wide * wide).mean(-1, keepdim=True) + 1e-6) * gamma.double()
        return {"x": x, "gamma": gamma, "out": out.float()}

    def attention(heads: int, tokens: int, depth: int) -> dict[str, Any]:
        q, k, v = (normal(heads, tokens, depth) for _ in range(3))
        out = torch.softmax(q.double() @ k.double().mT / depth**0.5, -1) @ v.double()
        return {"q": q, "k": k, "v": v, "out": out.float()}

    def add(rows: int, columns: int) -> dict[str, Any]:
        x, y = normal(rows, columns), normal(rows, columns)
        return {"x": x, "y": y, "out": (x.double() + y.double()).float()}

    def gather(rows: int, hidden: int) -> dict[str, Any]:
        table, indices = normal(rows, hidden), torch.randint(rows, (rows,))
        return {"table": table, "indices": indices, "out": table[indices]}

    def timed() -> None:
        formula = {"own_rms_norm": rms_norm, "own_attention": attention, "add": add, "own_gather": gather}[op]
        with h5py.File("baseline.h5", "w") as file:
            for name, tensor in formula(**params).items():
                file[name] = tensor.numpy()

    return timed


def _rms_norm(x: Any, gamma: Any) -> Any:
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * gamma).to(x.dtype)


def own_exec() -> Timed:
    """Like `exec`, it launches twice: a warm-up, and one to time."""
    import h5py
    import torch

    def timed() -> None:
        with h5py.File("golden.h5") as golden, h5py.File("baseline.h5", "w") as file:
            inputs = {name: torch.from_numpy(stored[()]) for name, stored in golden["cases/c0/inputs"].items()}
            _rms_norm(**inputs)
            file["out"] = _rms_norm(**inputs).numpy()

    return timed


def one_call(name: str, rows: int, hidden: int) -> Timed:
    """`assert_matches`, or `check` with every kind of stress that is not opt-in; warm."""
    import torch

    from pipeline.core.stress import USUAL
    from pipeline.testing import assert_matches, check

    def reference(x: Any, gamma: Any) -> Any:
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * gamma

    inputs = [torch.randn(rows, hidden).half(), torch.rand(hidden).half()]
    actual = _rms_norm(*inputs)

    def timed() -> None:
        if name == "check":
            check(_rms_norm, reference, inputs, stress=USUAL)
        else:
            assert_matches(actual, reference, inputs)

    timed()
    timed()
    return timed


def vendor_topk(path: str, rows: int, keys: int, heads: int, k: int) -> Timed:
    """The vendor's comparison, on tensors that are already in memory, with the full score matrix that it needs."""
    from importlib.machinery import SourceFileLoader
    from types import ModuleType

    import h5py
    import torch

    SourceFileLoader("vendor", path).exec_module(vendor := ModuleType("vendor"))
    with h5py.File("golden.h5") as golden, h5py.File("outputs.h5") as outputs:
        query, key, weights = (
            torch.from_numpy(golden[f"cases/c0/inputs/{name}"][()]).float() for name in ("query", "key", "weights")
        )
        expected = torch.from_numpy(golden["cases/c0/expected/indices"][()])
        indices, values = (torch.from_numpy(outputs[f"cases/c0/actual/{name}"][()]) for name in ("indices", "values"))
    scores = _scores(query[0], key[0, :, 0], weights[0])[None, None]
    case = (1, rows, keys, rows, keys, heads, 1, 128, 128, 0, torch.float16, torch.float16, torch.int32)
    case += ([rows], [keys], "BSND", "BSND", k, 0, None, None, None, True)

    def timed() -> None:
        assert vendor.check_result(expected, indices, scores, values, case)[0] == "Pass"

    return timed


def _scores(query: Any, key: Any, weights: Any) -> Any:
    import torch

    pieces = zip(query.split(16), weights.split(16), strict=True)
    return torch.cat([(w[:, None] @ (q @ key.T).relu_())[:, 0] for q, w in pieces])


def torch_random(distribution: str, dtype: str, size: int) -> Timed:
    import torch

    return lambda: (torch.randn if distribution == "normal" else torch.rand)(size, dtype=getattr(torch, dtype))


def our_random(distribution: str, dtype: str, size: int) -> Timed:
    from pipeline.ops.inputs import Input, Normal, Uniform
    from pipeline.stages.generate.inputs import draw

    return lambda: draw(0, "c0", "x", Input((size,), dtype, Normal() if distribution == "normal" else Uniform(0, 1)))


def torch_golden(op: str, params: dict[str, Any]) -> Timed:
    """The way of the vendor's scripts: torch's random numbers and a float32 reference, saved with h5py."""
    import h5py
    import torch

    def gemv(batch: int, m: int, n: int) -> dict[str, Any]:
        a, x, y = (torch.randn(batch, *shape, dtype=torch.complex64) for shape in ((m, n), (n, 1), (m, 1)))
        return {"a": a, "x": x, "y": y, "expected": torch.baddbmm(y, a, x, beta=0)}

    def fft(shape: list[int]) -> dict[str, Any]:
        x = torch.randn(shape, dtype=torch.complex64)
        return {"x": x, "expected": torch.fft.fftn(x, dim=list(range(1, len(shape))))}

    def indexer(q_lens: list[int], k_lens: list[int], heads: int, **_: Any) -> dict[str, Any]:
        [rows], [keys] = q_lens, k_lens
        shapes = (rows, heads, 128), (keys, 128), (rows, heads)
        query, key, weights = (torch.randn(shape, dtype=torch.float16) for shape in shapes)
        scores = _scores(query.float(), key.float(), weights.float())
        scores.masked_fill_(torch.arange(keys) > torch.arange(rows)[:, None] + keys - rows, -torch.inf)
        values, indices = (part[:, :2048] for part in scores.sort(descending=True, stable=True))
        return {"query": query, "key": key, "weights": weights, "indices": indices.int(), "values": values}

    def timed() -> None:
        with h5py.File("baseline.h5", "w") as file:
            for name, tensor in {"cgemv_batched": gemv, "fft_c2c": fft, "lightning_indexer": indexer}[op](
                **params
            ).items():
                file[name] = tensor.numpy()

    return timed


def blas(m: int, k: int, n: int) -> Timed:
    import numpy as np

    a, b = np.random.default_rng(0).random((m, k)), np.random.default_rng(1).random((k, n))
    return lambda: a @ b


def bare_h5py(stage: str, cases: int, shape: list[int]) -> Timed:
    """Only the reading and writing of a stage, for cases with one complex input and one output."""
    import h5py
    import numpy as np

    if stage == "exec":
        import torch  # noqa: F401
    tensor = np.ones(shape, np.complex64)

    def write(path: str, *names: str, source: Any = None) -> None:
        with h5py.File(path, "w") as file:
            for case in range(cases):
                for name in names:
                    file[f"cases/c{case}/{name}"] = source[f"cases/c{case}/inputs/x"][()] if source else tensor

    def timed() -> None:
        if stage == "gen":
            write("bare-golden.h5", "inputs/x", "expected/y")
        elif stage == "exec":
            write("bare-outputs.h5", "actual/y", source=h5py.File("bare-golden.h5"))
        else:
            golden, outputs = h5py.File("bare-golden.h5"), h5py.File("bare-outputs.h5")
            for case in range(cases):
                golden[f"cases/c{case}/expected/y"][()], outputs[f"cases/c{case}/actual/y"][()]

    return timed


if __name__ == "__main__":
    prepared = globals()[sys.argv[2]](*json.loads(sys.argv[3]))
    started = time.perf_counter()
    prepared()
    print(time.perf_counter() - started)
