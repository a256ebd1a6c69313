"""What kernel rows and e2e rows share, as operators."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from pipeline.core.dtypes import Array, DType, get_dtype
from pipeline.core.errors import GoldenError
from pipeline.core.judges import Output
from pipeline.core.nesting import flat, flat_names, nest
from pipeline.core.params import Params
from pipeline.core.tensors import Slot, Tensor, flatten
from pipeline.numerics.calibration import nudge
from pipeline.ops.inputs import Constant, Fill, FromFile, Input, InputSlot, Uniform
from pipeline.ops.operator import Draw, Operator
from pipeline.sources.ttk.layouts import padding
from pipeline.sources.ttk.numpy_data import writable
from pipeline.sources.ttk.plugins import COMPARE_HOOKS, Plugin
from pipeline.sources.ttk.products import FULL_NAMES, SHORT_NAMES, golden_chip
from pipeline.sources.ttk.row import Declared, Row
from pipeline.sources.ttk.running import running

Tensors = list[Tensor | None]  # flat, with absent ones in their places

_SYNONYMS = {"axis": "axes", "axes": "axis"}


@dataclass(frozen=True, kw_only=True)
class Unusable(Operator):
    """Stands in for a row whose case is an `error`."""

    attributes: dict[str, Any]

    def inputs(self) -> Mapping[str, InputSlot]:
        return {}

    def golden(self, inputs: dict[str, Slot], accumulator: str) -> dict[str, Output]:
        return {}

    def params(self) -> Params:
        return Params(self.attributes)


@dataclass(frozen=True, kw_only=True)
class RowOperator(Operator):
    row: Row
    plugin: Plugin
    names: tuple[str, ...]  # of the row's inputs

    @abstractmethod
    def call(self) -> Params:
        """What decides the kernel's call, beyond the attributes."""

    @abstractmethod
    def customize(self, hook: Callable[..., Any], tensors: Tensors) -> Tensors:
        """Run the plugin's input hook."""

    def warnings(self) -> tuple[str, ...]:
        return ()

    def params(self) -> Params:
        taken = self._value_keys().values()
        return Params({key: value for key, value in self.row.attributes.items() if key not in taken})

    def inputs(self) -> Mapping[str, InputSlot]:
        wanted = [
            each and Input(each.shape, _drawn_as(each), self.fill(i, each), each.view)
            for i, each in enumerate(flat(self.row.inputs))
        ]
        return dict(zip(self.names, nest(wanted, self.row.inputs), strict=True))

    def fill(self, index: int, tensor: Declared) -> Fill:
        low, high = tensor.values[:2]
        if tensor.file:
            return FromFile(tensor.file)
        if tensor.dtype.min > 0:  # a scale, which has no sign and no zero
            low = low if 0 < low < math.inf else 2.0**-3
            return Uniform(low, high if low <= high < math.inf else 2.0**7)
        if len(tensor.values) == 2 and str(float(low)) == str(float(high)):  # as text: nan is nan, and -0 is not 0
            return Constant(low)
        return Uniform(low, high, tensor.values)

    def arrange(self, inputs: dict[str, Slot], draw: Draw) -> dict[str, Slot]:
        """TTK's order: random data, values from attributes, the input hook. Data from files stays as it is."""
        declared, tensors = flat(self.row.inputs), flat(list(inputs.values()))
        labels = flat_names(self.names, self.row.inputs)
        tensors = [
            tensor and _prepared(tensor, each, values, label, self.row.attributes.get("groups", 1))
            for tensor, each, values, label in zip(tensors, declared, self._values(), labels, strict=True)
        ]
        if self.plugin.customize_inputs and not any(each and each.file for each in declared):
            seed = int(draw("plugin seed", Input((), "uint32", Uniform(0, 2**32 - 1))).values())
            with running(self.plugin.customize_inputs, seed) as hook:
                tensors = self.customize(hook, tensors)
        return dict(zip(self.names, nest(tensors, self.row.inputs), strict=True))

    def keywords(self) -> dict[str, Any]:
        """What any plugin function may ask for. Attributes that start with `!`, `#` or `@` are for the compiler."""
        chip = golden_chip(self.row.products)
        attributes = {key: value for key, value in self.params().items() if not key.startswith(("!", "#", "@"))}
        chips = {"short_soc_version": SHORT_NAMES[chip], "full_soc_version": FULL_NAMES[chip]}
        return attributes | self.row.context | chips | {"testcase_name": self.row.name}

    def declared_tolerances(self) -> Mapping[str, Any] | None:
        if self.plugin.spec is None:
            return None
        with running(self.plugin.spec) as spec:
            if not self.plugin.compares and any(getattr(spec, hook, None) for hook in COMPARE_HOOKS):
                raise GoldenError(f"write the compare hooks of {self.plugin.spec.name} in the body of the class")
            return getattr(spec, "tolerance", None)

    def _value_keys(self) -> dict[str, str]:
        """By input, the attribute that holds its values."""
        spellings = ((name, key) for name in self.names for key in (_SYNONYMS.get(name), f"{name}_in__", name))
        return {name: key for name, key in spellings if key in self.row.attributes and key is not None}

    def _values(self) -> list[Any]:
        keys, values = self._value_keys(), []
        for name, slot in zip(self.names, self.row.inputs, strict=True):
            stated = self.row.attributes[keys[name]] if name in keys else None
            members = list(stated) if isinstance(slot, list) and isinstance(stated, list | tuple) else [stated]
            if len(members) not in (1, count := len(flat([slot]))):
                raise GoldenError(f"attribute {name} has {len(members)} entries for a list of {count} tensors")
            values += members * count if len(members) == 1 else members
        return values


def seed_of(inputs: Mapping[str, Slot]) -> int:
    """For a golden that draws random numbers: it follows the case's seed through the inputs."""
    return xxhash.xxh32_intdigest("".join(tensor.data.digest for tensor in flatten(inputs).values()).encode())


def float_values(inputs: Mapping[str, Slot]) -> list[Array]:
    return [tensor.values() for tensor in flatten(inputs).values() if tensor.dtype.inexact]


def both_ways(run: Callable[[bool], Sequence[Any]], *, promote: bool) -> tuple[Sequence[Any], Sequence[Any]]:
    """A golden's results from the inputs as they are, and promoted. Many can do only one: the other is then empty."""
    try:
        plain = run(False)
    except Exception as error:
        try:
            return (), run(True)
        except Exception:
            raise error from None
    with suppress(Exception):
        return plain, run(True) if promote else ()
    return plain, ()


def when_nudged(run: Callable[[dict[str, Slot]], Sequence[Any]], inputs: Mapping[str, Slot]) -> dict[int, Any]:
    """A golden's results by index, if `auto` needs to see how they follow constant inputs."""
    with suppress(Exception):  # it may insist on the very values, as of a mask
        return dict(enumerate(run(moved))) if (moved := nudge(inputs)) else {}
    return {}


def _drawn_as(tensor: Declared) -> DType:
    return get_dtype("bool") if tensor.dtype.name == "uint1" else tensor.dtype


def _prepared(tensor: Tensor, declared: Declared, values: Any, name: str, groups: int) -> Tensor:
    if values is not None and not declared.file and declared.size:
        tensor = writable(tensor)
        try:
            stated, target = Tensor.from_values(values, tensor.dtype).bits(), tensor.bits()
            target[...] = stated.reshape(target.shape) if stated.size == target.size else stated
        except (ValueError, TypeError, GoldenError):
            shape = list(declared.seen_shape)
            raise GoldenError(f"attribute {name} does not hold values for {declared.dtype}{shape}") from None
    if not declared.file and (mask := padding(declared, groups)) is not None:
        tensor = writable(tensor)
        tensor.storage()[np.broadcast_to(mask, tensor.shape)] = 0
    return Tensor.from_array(np.packbits(tensor.bits())) if declared.dtype.name == "uint1" else tensor
