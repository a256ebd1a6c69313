"""A kernel row as an operator: its plugin computes with NumPy arrays."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import chain, repeat
from pkgutil import resolve_name
from typing import Any

import numpy as np
from msgspec import structs

from pipeline.core.dtypes import Array, DType, get_dtype
from pipeline.core.errors import GoldenError
from pipeline.core.judges import Output
from pipeline.core.nesting import deep_flat, flat, flat_names, nest
from pipeline.core.params import Params
from pipeline.core.tensors import Slot, Tensor
from pipeline.core.tolerance import THREE_WAY, Tolerance
from pipeline.sources.ttk.built_in import built_in
from pipeline.sources.ttk.expected import Place, Returned, as_array, as_numbers
from pipeline.sources.ttk.numpy_data import PROMOTED, for_plugin, to_numpy
from pipeline.sources.ttk.operator import RowOperator, Tensors
from pipeline.sources.ttk.plugins import Plugin
from pipeline.sources.ttk.row import Declared, Row, Shape
from pipeline.sources.ttk.running import accepted, call_class, library_of, running
from pipeline.store.raw.mapping import map_input


def kernel_operator(row: Row, plugin: Plugin) -> "KernelRow":
    leading = [each.name for each in plugin.parameters if not each.keyword_only][: len(row.inputs)]
    names = (*leading, *(f"input{i}" for i in range(len(leading), len(row.inputs))))
    operator = KernelRow(row=row, plugin=plugin, names=names)
    if not plugin.golden and not operator.has_golden_files():
        built_in(row)
    return operator


@dataclass(frozen=True, kw_only=True)
class KernelRow(RowOperator):
    no_stress = ("layout",)  # a kernel is given plain memory

    def call(self) -> Params:
        return Params({key: each for key, each in self.row.context.items() if key.endswith(("formats", "ori_shapes"))})

    def may_change(self) -> tuple[str, ...]:
        """A row may name more overwritten inputs than it has outputs, as for an optimizer's state."""
        inputs, kept = flat_names(self.names, self.row.inputs), [overwrites for _, overwrites in self._outputs()]
        return tuple(inputs[i] for i in self.row.written if i is not None and inputs[i] not in kept)

    def warnings(self) -> tuple[str, ...]:
        if self.plugin.golden or self.has_golden_files():
            return ()
        function = built_in(self.row)
        read = {} if isinstance(function, np.ufunc) else accepted(function, self.params())
        return tuple(
            f"numpy.{function.__name__} ignores the attribute {key}" for key in self.params() if key not in read
        )

    def golden_bytes(self) -> int:
        return sum(each.size * max(each.dtype.itemsize, 4) for each in flat(self.row.outputs) if each)

    def has_golden_files(self) -> bool:
        return any(each and each.file for each in flat(self.row.outputs))

    def customize(self, hook: Callable[..., Any], tensors: Tensors) -> Tensors:
        names = deep_flat(self.row.context["input_dtypes"])
        copies = [each and np.atleast_1d(to_numpy(each, name)) for each, name in zip(tensors, names, strict=True)]
        arrays = nest(copies, self.row.inputs)
        result = hook(*arrays, **deepcopy(accepted(hook, self.keywords(), arrays)))
        returned = deep_flat(result)
        # Hooks return a place for every optional input, whether or not the row lists it.
        while len(returned) > len(tensors) and returned[-1] is None:
            returned.pop()
        if result is None or len(returned) != len(tensors):
            count = 0 if result is None else len(returned)
            raise GoldenError(f"the input hook must return all {len(tensors)} inputs, but returned {count}")
        return [_customized(array, tensor) for array, tensor in zip(returned, tensors, strict=True)]

    def golden(self, inputs: dict[str, Slot], accumulator: str) -> dict[str, Output]:
        if not self.has_golden_files():
            return super().golden(inputs, accumulator)
        results = list(map(_read, flat(self.row.outputs)))
        places = self._with_tolerances(self.places(results), len(results))
        return {
            place.name: place.unjudged() if results[i] is None else _without_auto(place).stated(results[i], None)
            for i, place in places.items()
        }

    def compute(self, slots: list[Any], seed: int, *, promoted: bool) -> list[Any]:
        members = zip(flat(slots), deep_flat(self.row.context["input_dtypes"]), strict=True)
        arrays = [None if array is None else for_plugin(array, name, promoted=promoted) for array, name in members]
        keywords = deepcopy(self.keywords()) | {"golden_mode": "Promote" if promoted else "Enable"}
        del keywords["input_ranges"]
        if promoted:
            keywords |= {key: _promoted(keywords[key]) for key in ("input_dtypes", "output_dtypes")}
        reference = self.plugin.golden
        with running(reference, seed) if reference else nullcontext(built_in(self.row)) as golden:
            return deep_flat(self._invoke(golden, nest(arrays, slots), keywords))

    def places(self, results: Sequence[Any]) -> list[Place | None]:
        inputs = dict(zip(flat_names(self.names, self.row.inputs), flat(self.row.inputs), strict=True))
        return [
            declared and self._place(name, declared, result, overwrites, inputs.get(overwrites or ""))
            for (name, overwrites), declared, result in zip(
                self._outputs(), flat(self.row.outputs), chain(results, repeat(None)), strict=False
            )
        ]

    def promotions(self, place: Place | None) -> tuple[bool, ...]:
        """As in TTK. The numbers of other standards were chosen against a golden that rounds as the kernel does."""
        promotes = place and place.dtype.name in PROMOTED and place.tolerance.standard in ("mixed-a", *THREE_WAY)
        return (True, False) if promotes else (False, True)

    def _place(self, name: str, declared: Declared, result: Any, overwrites: str | None, old: Declared | None) -> Place:
        """The golden's shape wins over the row's, unless it only merges or adds axes, which TTK would not notice."""
        dtype, shape = _stored(declared)
        given = shape if result is None else tuple(as_numbers(as_array(result), dtype).shape)
        if self.row.inferred or math.prod(given) != math.prod(shape) or len(given) == len(shape):
            shape = given if given or self.row.inferred else (1,) * len(shape[:1])
        if old is None:
            return Place(name, dtype, shape)
        room, lengths = _stored(old)
        if (room, math.prod(lengths)) != (dtype, math.prod(shape)):
            raise GoldenError(
                f"output_inplace_indexes: {name} is {dtype}{list(shape)}, "
                f"but overwrites an input of {room}{list(lengths)}"
            )
        return Place(name, dtype, lengths, overwrites)

    def _outputs(self) -> list[tuple[str, str | None]]:
        """Each flat output's name, and the input that it overwrites. An argument written in place keeps its name."""
        inputs, declared = flat_names(self.names, self.row.inputs), flat(self.row.inputs)
        written = [
            inputs[i] if i is not None and not _only_lends_room(declared[i], output) else None
            for output, i in zip(flat(self.row.outputs), chain(self.row.written, repeat(None)), strict=False)
        ]
        members = nest(inputs, self.row.inputs)
        names: list[str] = []
        for i, slot in enumerate(nest(written, self.row.outputs)):
            kept = self.names[members.index(slot)] if slot and slot in members else None
            names.append(kept if kept and kept not in names else f"output{i}")
        return list(zip(flat_names(names, self.row.outputs), written, strict=True))

    def _invoke(self, golden: Any, arrays: list[Any], keywords: dict[str, Any]) -> Any:
        golden = resolve_name(golden) if isinstance(golden, str) else golden
        if inspect.isclass(golden):
            return call_class(golden, dict(zip(self.names, arrays, strict=True)) | keywords)
        library = library_of(golden)
        attributes = {key: value for key, value in keywords.items() if key in self.row.attributes}
        if library == "torch":
            return _call_torch(golden, arrays, attributes)
        if isinstance(golden, np.ufunc):
            return golden(*arrays)
        if library == "numpy":
            return golden(*arrays, **(attributes if self.plugin.golden else accepted(golden, attributes, arrays)))
        return golden(*arrays, **accepted(golden, keywords, arrays))


def _call_torch(function: Callable[..., Any], arrays: list[Any], attributes: Mapping[str, Any]) -> Any:
    from pipeline.numerics.trace.tensors import tensor_of

    tensors = [None if array is None else tensor_of(array) for array in flat(arrays)]
    return function(*nest(tensors, arrays), **attributes)


def _without_auto(place: Place) -> Place:
    """A golden from a file has no formula to trace, so TTK's default standard judges it."""
    untraceable = place.dtype.inexact and place.tolerance.standard == "auto"
    return replace(place, tolerance=Tolerance("mixed-a")) if untraceable else place


def _promoted(names: Any) -> Any:
    return tuple(map(_promoted, names)) if isinstance(names, tuple) else PROMOTED.get(names, names)


def _stored(tensor: Declared) -> tuple[DType, Shape]:
    """Kernels and plugins pack uint1 into bytes."""
    if tensor.dtype.name == "uint1":
        return get_dtype("uint8"), (-(-tensor.size // 8),)
    return tensor.dtype, tensor.shape


def _read(output: Declared | None) -> Array | None:
    if output is None or output.file is None:
        return None
    return Tensor.from_bits(np.array(map_input(output.file, output.dtype, output.shape)), output.dtype).values()


def _only_lends_room(old: Declared | None, new: Declared | None) -> bool:
    """The output takes the input's memory, as another type."""
    return bool(old and new and old.dtype != new.dtype and old.size * old.dtype.bits == new.size * new.dtype.bits)


def _customized(array: Any, before: Tensor | None) -> Tensor | None:
    """In the row's dtype, since that is what the kernel is built for."""
    if array is None or before is None:
        return None if array is None else Tensor.from_array(array)
    tensor = Tensor.from_values(Returned.of(array, before.dtype).values, before.dtype)
    return structs.replace(tensor, shape=()) if before.shape == () and tensor.size == 1 else tensor
