"""An OpInfo sample as an operator: the entry's function is both the reference and the kernel."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import OpInfo, SampleInput
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from pipeline.core.dtypes import get_dtype
from pipeline.ops import Operator, Tensor
from scripts.tolerance_study.judging import values_of

# Entries whose float64 result says nothing about the result in another dtype, whatever the tolerance.
LEFT_OUT = {
    "uninitialised": "empty* new_empty* resize_ resize_as_",
    "random": (
        "rand* bernoulli cauchy exponential geometric log_normal multinomial normal* uniform *dropout* "
        "nn.functional.rrelu nn.functional.fractional_max_pool* *_lowrank nn.functional.multi_head_attention_forward"
    ),
    "for GPUs only": "jiterator*",
    "defined by the dtype's bits": "nextafter hash_tensor",
}


def entries() -> dict[str, OpInfo]:
    patterns = " ".join(LEFT_OUT.values()).split()
    return {entry.full_name: entry for entry in op_db if not any(fnmatch(entry.full_name, p) for p in patterns)}


@dataclass(frozen=True)
class Sample:
    number: int  # in the entry's own order
    call: Callable[..., list[torch.Tensor]]  # takes tensors like `tensors`
    tensors: list[torch.Tensor]
    summary: str

    def results(self, *, wide: bool = False) -> list[torch.Tensor]:
        return self.call(*(_widened(tensor) if wide else tensor.clone() for tensor in self.tensors))

    def operator(self, results: list[torch.Tensor]) -> Operator:
        inputs = {f"x{i}": Tensor.from_values(values_of(x), str(x.dtype)) for i, x in enumerate(self.tensors)}
        outputs = {f"y{i}": get_dtype(str(y.dtype)) for i, y in enumerate(results)}
        call = self.call

        class Entry(Operator):
            name = "opinfo"
            library = "torch"

            def inputs(self):
                return inputs

            def output_dtypes(self):
                return outputs

            def reference(self, **tensors):
                return tuple(call(*tensors.values()))

        return Entry()


def samples(entry: OpInfo, dtype: torch.dtype, seed: int, most: int) -> Iterator[Sample]:
    """Up to `most`, chosen at random from the entry's first hundred that have dense data and no dropout."""
    torch.manual_seed(seed)
    offered = enumerate(islice(entry.sample_inputs("cpu", dtype, set_seed=False), 100))
    usable = [(number, sample) for number, sample in offered if _is_usable(sample)]
    for place in sorted(np.random.default_rng([seed, *str(dtype).encode()]).permutation(len(usable))[:most]):
        yield _bound(entry, *usable[place])


def _is_usable(sample: SampleInput) -> bool:
    tensors = [leaf for leaf in tree_leaves((sample.input, sample.args, sample.kwargs)) if torch.is_tensor(leaf)]
    dense = all(tensor.layout is torch.strided for tensor in tensors)
    return dense and any(tensor.numel() for tensor in tensors) and not sample.kwargs.get("dropout_p")


def _bound(entry: OpInfo, number: int, sample: SampleInput) -> Sample:
    leaves, structure = tree_flatten(((sample.input, *sample.args), sample.kwargs))

    def call(*tensors: Any) -> list[torch.Tensor]:
        given = iter(tensors)
        args, kwargs = tree_unflatten([next(given) if torch.is_tensor(leaf) else leaf for leaf in leaves], structure)
        return [result for result in tree_leaves(entry(*args, **kwargs)) if torch.is_tensor(result)]

    tensors = [leaf.detach().clone(memory_format=torch.contiguous_format) for leaf in leaves if torch.is_tensor(leaf)]
    shown = tree_unflatten([f"T{list(leaf.shape)}" if torch.is_tensor(leaf) else leaf for leaf in leaves], structure)
    return Sample(number, call, tensors, f"{shown[0]} {shown[1] or ''}".replace("'", "").strip())


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    wide = torch.complex128 if tensor.is_complex() else torch.float64 if tensor.is_floating_point() else tensor.dtype
    return tensor.to(wide, copy=True)
