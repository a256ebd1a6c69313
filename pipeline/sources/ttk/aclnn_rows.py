"""An aclnn row as an operator: its golden is `golden_api`, a plugin, or the torch function of the API's name."""

import inspect
import random
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from pipeline.core.errors import GoldenError
from pipeline.core.judges import Output
from pipeline.core.nesting import deep_flat, flat, flat_names, nest
from pipeline.core.params import Params
from pipeline.core.tensors import Slot, Tensor
from pipeline.core.torch_tensors import TORCH_TYPES, to_torch
from pipeline.ops.apis.invocation import Invocation
from pipeline.ops.apis.names import resolve
from pipeline.ops.inputs import InputSlot
from pipeline.ops.operator import Draw
from pipeline.sources.ttk.aclnn_signature import Argument, arguments_of, outputs_of
from pipeline.sources.ttk.expected import Place
from pipeline.sources.ttk.plugins import Plugin
from pipeline.sources.ttk.row import Declared, DeclaredSlot, Row
from pipeline.sources.ttk.running import accepted, call_class, library_of, running
from pipeline.sources.ttk.torch_rows import TorchRow, size_of, with_logical_inputs

_FOR_THE_DEVICE = ("cube_math_type", "impl_mode")  # attributes that change no formula
_TORCH_NAMES = {"batch_mat_mul": "bmm", "one": "ones_like", "zero": "zeros_like", "keep_dim": "keepdim"}


def aclnn_operator(row: Row, plugin: Plugin, seed: int) -> "AclnnRow":
    arguments = arguments_of(row, plugin)
    names = tuple(each.name for each in arguments if each.kind == "tensor")
    outputs, in_place = outputs_of(row, names)
    if row.golden_api or not plugin.golden:  # as in TTK, a plugin gets the very memory that the kernel gets
        row = with_logical_inputs(row, outputs)
    scalars = zip((each.name for each in arguments if each.kind == "scalar"), row.scalars, strict=True)
    drawn = {name: _drawn(scalar, f"{seed}:{row.name}:{name}") for name, scalar in scalars if scalar}
    operator = AclnnRow(
        row=replace(row, attributes=drawn | row.attributes),
        plugin=plugin,
        names=names,
        arguments=arguments,
        outputs=outputs,
        out=tuple(i for i in outputs if i not in in_place),
    )
    if not operator.by_plugin:
        operator.torch_function()
    return operator


@dataclass(frozen=True, kw_only=True)
class AclnnRow(TorchRow):
    arguments: tuple[Argument, ...]
    outputs: tuple[int, ...]  # `out`, and the tensors that are written in place

    @property
    def uses_torch(self) -> bool:
        """Plugins that know float8_e8m0 by that name date from when TTK took it for a type that torch lacks."""
        return super().uses_torch and "float8_e8m0" not in deep_flat(self.row.context["tensor_dtypes"])

    def call(self) -> Params:
        tensors = [None if slot is None else name for name, slot in zip(self.names, self.row.inputs, strict=True)]
        scalars = list(zip(self._scalars(), self.row.context["scalar_dtypes"], strict=True))
        formats = self.row.context["tensor_formats"]
        return Params(_lists({"api": self.row.op, "tensors": tensors, "scalars": scalars, "tensor_formats": formats}))

    def accumulator(self) -> str:
        """A `cubeMathType` of 1, 2 or 3 lets the API round float32 operands to 10 bits of mantissa."""
        narrows = any(_snake(key) == "cube_math_type" and value in (1, 2, 3) for key, value in self.params().items())
        return "hf32" if narrows else "float32"

    def inputs(self) -> Mapping[str, InputSlot]:
        return {name: slot for name, slot in super().inputs().items() if name not in self._buffers()}

    def arrange(self, inputs: dict[str, Slot], draw: Draw) -> dict[str, Slot]:
        arranged = super().arrange(self.with_buffers(inputs), draw)
        return {name: arranged[name] for name in inputs}

    def golden(self, inputs: dict[str, Slot], accumulator: str) -> dict[str, Output]:
        return super().golden(self.with_buffers(inputs), accumulator)

    def golden_bytes(self) -> int:
        return sum(2 * each.size * max(each.dtype.itemsize, 4) for each in self._declared_outputs() if each)

    def compute(self, slots: list[Any], seed: int, *, promoted: bool) -> list[Any]:
        if not self.by_plugin:
            return deep_flat(
                self.torch_function().run(self.arguments_among(self.widened(slots) if promoted else slots))
            )
        assert self.plugin.golden
        keywords = {key: value for key, value in self.keywords().items() if key != "input_ranges"}
        with running(self.plugin.golden, seed) as golden:
            return deep_flat(self.call_plugin(golden, slots, keywords))

    def places(self, results: Sequence[Any]) -> list[Place | None]:
        names = flat_names([self.names[i] for i in self.outputs], [self.row.inputs[i] for i in self.outputs])
        buffers = self._buffers()
        return [
            Place(name, each.dtype, each.seen_shape, None if name.partition("/")[0] in buffers else name)
            if each
            else None
            for name, each in zip(names, self._declared_outputs(), strict=True)
        ]

    def call_plugin(self, function: Any, slots: list[Any], context: Mapping[str, Any]) -> Any:
        """As the header has them, outputs included. Scalars come as tensors of no axes."""
        function = resolve_name(function) if isinstance(function, str) else function
        if library_of(function) == "torch":
            return function(*self.arguments_among(slots), **self._torch_attributes())
        slots = self.spelt(slots)
        values = deepcopy(dict(self.params())) | dict(zip(self.names, slots, strict=True))
        for name, scalar in zip(self._scalars(), self.row.scalars, strict=True):
            values[name] = scalar and self._scalar(values[name], scalar)
        named = {each.name: values.get(each.name, each.default) for each in self.arguments}
        keywords = {key: deepcopy(value) for key, value in context.items() if key not in named}
        keywords["use_torch"] = self.uses_torch
        if inspect.isclass(function):
            return call_class(function, named | keywords)
        if not (self.plugin.header or self.plugin.parameters):  # only the tensors' order is known
            return function(*slots, **accepted(function, keywords | named, slots))
        args = list(named.values())
        return function(*args[: _room(function, args)], **accepted(function, keywords, args))

    def torch_function(self) -> Invocation:
        """`golden_api`, or as in TTK the function that the API is named after: `aclnnInplaceAdds` is `torch.add`."""
        sizes, attributes = list(map(size_of, self.arguments_among(self.row.inputs))), self._torch_attributes()
        if name := self.row.golden_api:
            return Invocation.plan(name, resolve(name), sizes, attributes)
        whole = _snake(self.row.op.removeprefix("aclnn").removeprefix("Inplace"))
        for stem in (whole, re.sub(r"(_v\d|_scalar|_tensor|_dim|_all|_correction|s)+$", "", whole)):
            for name in (_TORCH_NAMES.get(stem, stem), stem.replace("_", "")):
                for module in ("torch", "torch.ops.aten", "torch.nn.functional"):
                    with suppress(GoldenError):
                        found = Invocation.plan(name, resolve(f"{module}.{name}"), sizes, attributes)
                        if attributes.keys() <= {each.name for each in found.binding.parameters}:
                            return found
        raise GoldenError(
            f"no plugin declares an aclnn golden for {self.row.op}, and torch has no such function with these "
            "attributes: pass the plugin's file or folder to --plugin, or give a golden_api"
        )

    def _torch_attributes(self) -> dict[str, Any]:
        """A `dtype` is one of CANN's numbers, and that of the output."""
        named = {_snake(key).replace("keep_dims", "keep_dim"): value for key, value in self.params().items()}
        if isinstance(named.get("dtype"), int) and (first := self._declared_outputs()[0]):
            named["dtype"] = first.dtype.name
        return {_TORCH_NAMES.get(key, key): value for key, value in named.items() if key not in _FOR_THE_DEVICE}

    def _scalar(self, value: Any, declared: Declared | list[Declared | None]) -> Any:
        if isinstance(declared, list):
            return [each and self._scalar(member, each) for member, each in zip(value, declared, strict=True)]
        tensor = Tensor.from_values(value, declared.dtype)
        return to_torch(tensor) if self.uses_torch and tensor.dtype in TORCH_TYPES else tensor.typed()

    def _scalars(self) -> list[str]:
        return [each.name for each in self.arguments if each.kind == "scalar"]

    def _declared_outputs(self) -> list[Declared | None]:
        return flat([self.row.inputs[i] for i in self.outputs])

    def _buffers(self) -> list[str]:
        """Outputs that `exec` makes room for. One that is a view is stored like an input, with its storage."""
        return [self.names[i] for i in self.out if not any(each and each.view for each in flat([self.row.inputs[i]]))]

    def with_buffers(self, inputs: dict[str, Slot]) -> dict[str, Slot]:
        """A plugin gets the outputs too, filled with ones."""

        def ones(slot: DeclaredSlot) -> Any:
            members = [each and Tensor.from_values(np.ones(each.shape, "u1"), each.dtype) for each in flat([slot])]
            return nest(members, [slot])[0]

        slots = zip(self.names, self.row.inputs, strict=True)
        return {name: inputs[name] if name in inputs else ones(slot) for name, slot in slots}


def _drawn(scalar: Declared | list[Declared | None], key: str) -> Any:
    """Python promises the same numbers from `random()` on every machine."""
    if isinstance(scalar, list):
        return [each and _drawn(each, f"{key}/{i}") for i, each in enumerate(scalar)]
    low, high = scalar.values[:2]
    value = low if low == high else low + (high - low + (not scalar.dtype.inexact)) * random.Random(key).random()
    value = np.clip(value, scalar.dtype.min, scalar.dtype.max) if low != high else value
    return Tensor.from_values(value if scalar.dtype.inexact else np.floor(value), scalar.dtype).values().item()


def _room(function: Callable[..., Any], args: Sequence[Any]) -> int:
    """An input hook may take fewer parameters than the golden."""
    kinds = [each.kind for each in inspect.signature(function).parameters.values()]
    many = inspect.Parameter.VAR_POSITIONAL
    return len(args) if many in kinds else sum(kind < many for kind in kinds)


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def _lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _lists(item) for key, item in value.items()}
    return list(map(_lists, value)) if isinstance(value, tuple | list) else value
