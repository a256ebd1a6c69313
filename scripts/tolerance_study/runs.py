"""The right and the wrong outputs for a case."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pipeline.core.dtypes import Array
from pipeline.core.records import GoldenCase
from pipeline.core.tensors import Tensor
from scripts.tolerance_study import kernels
from scripts.tolerance_study.arithmetic import float16_tiles, legal_dots, sequential, written

Outputs = dict[str, Tensor]

_KERNELS = {
    "cgemv_batched": kernels.gemv,
    "fft_c2c": kernels.fft,
    "cast_matmul": kernels.matmul,
    "grouped_matmul_add": kernels.grouped,
    "lightning_indexer": kernels.indexer,
}


@dataclass(frozen=True)
class Fault:
    name: str
    kinds: str = ""  # the diagnoses that describe it, if any do
    ops: tuple[str, ...] = tuple(_KERNELS)
    spoil: Callable[[Array, Array, Generator], object] | None = None  # changes a result, given what the buffer held
    counted: bool = True  # the others are too easy to catch, and are planted only to test the diagnosis


def _lose_tail(result: Array, before: Array, rng: Generator) -> None:
    tail = result.shape[-1] // 16 * 16 or result.shape[-1]
    result[..., tail:] = before[..., tail:]


def _one_wrong(result: Array, before: Array, rng: Generator) -> None:
    sizes = np.where(np.isfinite(result), np.abs(result), 0)
    # Not one that is zero but for rounding, as most bins of a constant signal are.
    result.flat[rng.choice(np.flatnonzero(sizes >= 1e-6 * sizes.max()))] *= 1.02


def _one_nan(result: Array, before: Array, rng: Generator) -> None:
    result.flat[rng.integers(result.size)] = np.nan


def _transpose(result: Array, before: Array, rng: Generator) -> None:
    result[...] = result.swapaxes(-1, -2).reshape(result.shape).copy()


def _shift(result: Array, before: Array, rng: Generator) -> None:
    result[...] = np.roll(result, 1, axis=-1)


_COMPLEX, _MATMULS, _INDEXER = (
    ("cgemv_batched", "fft_c2c"),
    ("cast_matmul", "grouped_matmul_add"),
    ("lightning_indexer",),
)
FAULTS = (
    Fault("lost tail of the output", "region", _COMPLEX + _MATMULS, _lose_tail),
    Fault("lost tail of the sum"),
    Fault("lost K tile"),
    Fault("one element 2% off", "region", spoil=_one_wrong),
    Fault("1% scale", "scaled", spoil=lambda result, before, rng: np.multiply(result, 1.01, out=result)),
    Fault("float16 accumulation", "precision"),
    Fault("skipped cast", "precision", ("cast_matmul",)),
    Fault("wrong rounding mode, cast", "precision", ("cast_matmul",)),
    Fault("wrong rounding mode, output", "precision"),
    Fault("missing conjugate", ops=("cgemv_batched",)),
    Fault("wrong FFT direction", "reversed", ("fft_c2c",)),
    Fault("overwritten accumulator", "overwritten", ("cgemv_batched", "grouped_matmul_add")),
    Fault("group boundary off by one", "one_term region", ("grouped_matmul_add",)),
    Fault("mask off by one, more", "topk", _INDEXER),
    Fault("mask off by one, fewer", "topk", _INDEXER),
    Fault("missing ReLU", "topk", _INDEXER),
    Fault("ignored block table", "topk", _INDEXER),
    Fault("repeated index", "topk", _INDEXER),
    Fault("dirty padding", "topk", _INDEXER),
    Fault("conjugated", "conjugated", _COMPLEX, lambda result, before, rng: np.conj(result, out=result), False),
    Fault("transposed", "transposed", _MATMULS, _transpose, False),
    Fault("shifted", "shifted", _COMPLEX + _MATMULS, _shift, False),
    Fault("one NaN", "nonfinite", (*_COMPLEX, "grouped_matmul_add"), _one_nan, False),
)
# The transform of a constant is zero but for its first bin, in both directions.
_NO_EFFECT_ON_A_CONSTANT = ("wrong FFT direction", "lost tail of the output")


def legal_runs(case: GoldenCase, device: str) -> Iterator[tuple[str, Outputs]]:
    """Every other kernel rounds ties away from zero; of top-k kernels, those give ties to the last key."""
    kernel = _KERNELS[case.op]
    for turn, (name, dot) in enumerate(legal_dots(case.accumulator, device).items()):
        options = {"ties": "last"} if turn % 2 and case.op == "lightning_indexer" else {}
        yield name, _written(case, kernel(case, dot, "", **options), "away" if turn % 2 else "even")
    if case.op == "grouped_matmul_add":
        yield "sequential from y", _written(case, kernels.grouped(case, sequential, "", from_y=True))
    if case.op == "fft_c2c":
        yield f"library FFT on {device}", _written(case, kernels.library_fft(case, device))
        yield "radix-2", _written(case, kernels.fft(case, sequential, "", radix=2))
        yield "DFT by matrix", _written(case, kernels.fft(case, np.matmul, "", radix=1024))
        if case.inputs["x"].size <= 4096:
            yield "DFT by matrix, sequential", _written(case, kernels.fft(case, sequential, "", radix=1024))


def faulty_runs(case: GoldenCase, rng: Generator) -> Iterator[tuple[Fault, Outputs]]:
    """Each fault is planted in the BLAS kernel. Many will not change this case's output."""
    for fault in FAULTS:
        narrow = fault.name == "float16 accumulation"
        if case.op not in fault.ops or (narrow and case.accumulator == "float16"):
            continue
        if case.op == "fft_c2c" and fault.name in _NO_EFFECT_ON_A_CONSTANT and _is_constant(case.inputs["x"]):
            continue
        results = _KERNELS[case.op](case, float16_tiles if narrow else np.matmul, fault.name)
        name, output = list(case.outputs.items())[-1]
        if fault.spoil and name != "indices" and np.isfinite(results[name]).any():
            before = case.inputs[output.overwrites].values() if output.overwrites else np.zeros(output.shape)
            results[name] = results[name].copy()
            fault.spoil(results[name], before, rng)
        yield fault, _written(case, results, "zero" if fault.name == "wrong rounding mode, output" else "even")


def _is_constant(tensor: Tensor) -> bool:
    return np.unique(tensor.values()).size == 1


def _written(case: GoldenCase, results: kernels.Results, mode: str = "even") -> Outputs:
    return {name: written(results[name], output.dtype, mode) for name, output in case.outputs.items()}
