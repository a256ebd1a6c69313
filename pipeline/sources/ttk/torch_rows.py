"""What e2e rows and aclnn rows share: their tensors include the outputs, and their goldens compute with torch."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from pipeline.core.boxes import row_major
from pipeline.core.errors import GoldenError
from pipeline.core.nesting import deep_flat, flat, nest
from pipeline.core.tensors import Tensor, View
from pipeline.core.torch_tensors import TORCH_TYPES, to_torch
from pipeline.ops.apis.signature import Given
from pipeline.ops.inputs import Constant, Input
from pipeline.sources.ttk.expected import Place
from pipeline.sources.ttk.numpy_data import spelt, writable
from pipeline.sources.ttk.operator import RowOperator, Tensors
from pipeline.sources.ttk.row import Declared, DeclaredSlot, Row


@dataclass(frozen=True, kw_only=True)
class TorchRow(RowOperator):
    out: tuple[int, ...]  # the tensors that are only written

    @abstractmethod
    def call_plugin(self, function: Any, slots: list[Any], context: Mapping[str, Any]) -> Any: ...

    @property
    def by_plugin(self) -> bool:
        return bool(self.plugin.golden) and not self.row.golden_api

    @property
    def uses_torch(self) -> bool:
        """A plugin gets NumPy arrays if torch lacks a dtype of the row."""
        return all(each.dtype in TORCH_TYPES for each in flat(self.row.inputs) if each)

    def wanted(self, index: int, tensor: Declared) -> Input:
        wanted = super().wanted(index, tensor)
        slots = flat([[i] * len(slot) if isinstance(slot, list) else i for i, slot in enumerate(self.row.inputs)])
        return replace(wanted, fill=Constant(1)) if slots[index] in self.out and not tensor.file else wanted

    def customize(self, hook: Callable[..., Any], tensors: Tensors) -> Tensors:
        """The hook writes into its arguments."""
        copies = [tensor and writable(tensor) for tensor in tensors]
        hand = partial(to_torch, share=True) if self.uses_torch else Tensor.typed
        self.call_plugin(hook, nest([each and hand(each) for each in copies], self.row.inputs), self.keywords())
        return copies

    def handed(self, tensors: Tensors) -> tuple[Tensors, bool]:
        if self.by_plugin:
            return tensors, self.uses_torch
        return [
            each and (each if each.dtype in TORCH_TYPES else Tensor.from_array(each.values())) for each in tensors
        ], True

    def promotions(self, place: Place | None) -> tuple[bool, ...]:
        """TTK never promotes for such a plugin, and some take a wider type for an integer one.

        In float64 a result can land on the other side of a step, so exact outputs keep the API's own precision.
        """
        if self.by_plugin:
            return (False,)
        wide = place and place.dtype.inexact and place.dtype.bits >= 16 and place.tolerance.standard != "bitwise"
        return (True, False) if wide else (False, True)

    def spelt(self, slots: list[Any]) -> list[Any]:
        members = zip(flat(slots), deep_flat(self.row.context["tensor_dtypes"]), strict=True)
        return slots if self.uses_torch else nest([None if a is None else spelt(a, name) for a, name in members], slots)

    def arguments_among(self, slots: Sequence[Any]) -> list[Any]:
        return [slot for i, slot in enumerate(slots) if i not in self.out]

    @staticmethod
    def widened(slots: list[Any]) -> list[Any]:
        """Floats all become float64, since torch refuses to mix them."""

        def widen(tensor: Any) -> Any:
            if tensor is None or not (tensor.is_floating_point() or tensor.is_complex()):
                return tensor
            return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)

        return nest(list(map(widen, flat(slots))), slots)


def with_logical_inputs(row: Row, outputs: Sequence[int | None]) -> Row:
    """For a golden that knows nothing of blocked layouts. `exec` can lay an input out as FRACTAL_NZ, and no other."""

    def logical(tensor: Declared, *, is_output: bool) -> Declared:
        layout, shape = tensor.layout, tensor.seen_shape
        if "FRACTAL" not in layout and "C0" not in layout:
            return tensor
        if layout != "FRACTAL_NZ" or is_output or tensor.view not in (None, View(shape, row_major(shape))):
            raise GoldenError(f"tensor_formats: {layout} is not supported; only a dense input may be FRACTAL_NZ")
        return replace(tensor, shape=shape, view=None, format="FRACTAL_NZ")

    slots = (
        nest([each and logical(each, is_output=i in outputs) for each in flat([slot])], [slot])[0]
        for i, slot in enumerate(row.inputs)
    )
    return replace(row, inputs=tuple(slots))


def size_of(slot: DeclaredSlot) -> Given:
    return slot.size if isinstance(slot, Declared) else slot
