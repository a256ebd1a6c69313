"""An OpInfo sample as an operator: the entry's function is the kernel, and it or its NumPy twin the reference."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import OpInfo, SampleInput
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from pipeline.core.dtypes import Array
from pipeline.core.torch_tensors import DTYPE_OF, from_torch
from pipeline.ops import Operator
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


class Sample:
    def __init__(self, entry: OpInfo, number: int, sample: SampleInput) -> None:
        self._functions = {"torch": entry, "numpy": entry.ref}
        self._leaves, self._structure = tree_flatten(((sample.input, *sample.args), sample.kwargs))
        self._tensors = [leaf.detach().contiguous() for leaf in self._leaves if torch.is_tensor(leaf)]
        args, kwargs = self._arguments(f"T{list(tensor.shape)}" for tensor in self._tensors)
        self.summary = f"#{number} {args} {kwargs or ''}".replace("'", "").strip()

    def results(self) -> list[torch.Tensor]:
        return self._call("torch", [tensor.clone() for tensor in self._tensors])

    def exact(self, library: str) -> list[Array]:
        """In float64, without the tracer."""
        wide = [values_of(tensor) for tensor in self._tensors]
        if library == "numpy":
            return [np.asarray(result) for result in self._call(library, wide)]
        return [values_of(result) for result in self._call(library, map(torch.from_numpy, wide))]

    def operator(self, reference_library: str, results: list[torch.Tensor]) -> Operator:
        inputs = {f"x{i}": from_torch(tensor) for i, tensor in enumerate(self._tensors)}
        outputs = {f"y{i}": DTYPE_OF[result.dtype] for i, result in enumerate(results)}
        call = partial(self._call, reference_library)

        class Entry(Operator):
            name = "opinfo"
            library = reference_library

            def inputs(self):
                return inputs

            def output_dtypes(self):
                return outputs

            def reference(self, **tensors):
                return tuple(call(tensors.values()))

        return Entry()

    def _call(self, library: str, tensors: Iterable[Any]) -> list[Any]:
        args, kwargs = self._arguments(tensors)
        results = tree_leaves(self._functions[library](*args, **kwargs))
        return [result for result in results if library == "numpy" or torch.is_tensor(result)]

    def _arguments(self, tensors: Iterable[Any]) -> Any:
        given = iter(tensors)
        return tree_unflatten(
            [next(given) if torch.is_tensor(leaf) else leaf for leaf in self._leaves], self._structure
        )


def samples(entry: OpInfo, dtype: torch.dtype, seed: int, most: int) -> Iterator[Sample]:
    """Up to `most`, chosen at random from the entry's first hundred that have dense data and no dropout."""
    torch.manual_seed(seed)
    offered = enumerate(islice(entry.sample_inputs("cpu", dtype, set_seed=False), 100))
    usable = [(number, sample) for number, sample in offered if _is_usable(sample)]
    for place in sorted(np.random.default_rng([seed, *str(dtype).encode()]).permutation(len(usable))[:most]):
        yield Sample(entry, *usable[place])


def _is_usable(sample: SampleInput) -> bool:
    tensors = [leaf for leaf in tree_leaves((sample.input, sample.args, sample.kwargs)) if torch.is_tensor(leaf)]
    dense = all(tensor.layout is torch.strided for tensor in tensors)
    return dense and any(tensor.numel() for tensor in tensors) and not sample.kwargs.get("dropout_p")
