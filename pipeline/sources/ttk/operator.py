"""What all kinds of row share, as operators."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xxhash
from msgspec import structs

from pipeline.core.dtypes import DType, get_dtype
from pipeline.core.errors import GoldenError
from pipeline.core.judges import Output
from pipeline.core.nesting import flat, flat_names, nest
from pipeline.core.params import Params
from pipeline.core.tensors import Slot, Tensor, flatten
from pipeline.ops.inputs import Constant, Fill, FromFile, Input, InputSlot, Uniform
from pipeline.ops.operator import Draw, Operator
from pipeline.sources.ttk.calls import Calls
from pipeline.sources.ttk.expected import Place
from pipeline.sources.ttk.layouts import padding
from pipeline.sources.ttk.numpy_data import writable
from pipeline.sources.ttk.plugins import COMPARE_HOOKS, Plugin
from pipeline.sources.ttk.products import FULL_NAMES, SHORT_NAMES, golden_chip
from pipeline.sources.ttk.row import Declared, Row
from pipeline.sources.ttk.running import running
from pipeline.sources.ttk.standards import tolerance_for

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

    @abstractmethod
    def compute(self, slots: list[Any], seed: int, *, promoted: bool) -> list[Any]:
        """The golden's flat results. `slots` hold arrays or torch tensors in the row's own dtypes."""

    @abstractmethod
    def places(self, results: Sequence[Any]) -> list[Place | None]:
        """Where each of them goes."""

    @abstractmethod
    def promotions(self, place: Place | None) -> tuple[bool, ...]:
        """Whether to promote for an output that has a stated standard, and then what to try if that raises."""

    def handed(self, tensors: Tensors) -> tuple[Tensors, bool]:
        """What the golden is given, and whether as torch tensors."""
        return tensors, False

    def accumulator(self) -> str:
        return "float32"

    def warnings(self) -> tuple[str, ...]:
        return ()

    def params(self) -> Params:
        taken = self._value_keys().values()
        return Params({key: value for key, value in self.row.attributes.items() if key not in taken})

    def inputs(self) -> Mapping[str, InputSlot]:
        wanted = [each and self.wanted(i, each) for i, each in enumerate(flat(self.row.inputs))]
        return dict(zip(self.names, nest(wanted, self.row.inputs), strict=True))

    def wanted(self, index: int, tensor: Declared) -> Input:
        return Input(tensor.shape, _drawn_as(tensor), _fill(tensor), tensor.view, format=tensor.format)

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

    def golden(self, inputs: dict[str, Slot], accumulator: str) -> dict[str, Output]:
        tensors, as_torch = self.handed(flat(list(inputs.values())))
        slots = dict(zip(inputs, nest(tensors, self.row.inputs), strict=True))
        calls = Calls(self.compute, slots, "torch" if as_torch else "numpy", _seed_of(inputs))
        promoted, results = calls.direct(self.promotions(None))
        places = self._with_tolerances(self.places(results), len(results))
        judged = {i: place for i, place in places.items() if results[i] is not None}
        traced = calls.traced(judged, accumulator, promoted=promoted) if judged else {}
        outputs = {}
        for i, place in places.items():
            if i not in judged:
                outputs[place.name] = place.unjudged()
            elif place.tolerance.standard == "auto":
                outputs[place.name] = structs.replace(traced[place.name], overwrites=place.overwrites)
            else:
                outputs[place.name] = place.stated(calls.direct(self.promotions(place))[1][i], traced[place.name])
        return outputs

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

    def _with_tolerances(self, places: Sequence[Place | None], results: int) -> dict[int, Place]:
        if any(places[results:]):
            raise GoldenError(
                f"the golden returned {results} output(s), but the row declares {len(places)}; "
                "to leave an output unjudged, return None for it or make its shape None"
            )
        stated = self.declared_tolerances()
        return {
            i: replace(place, tolerance=tolerance_for(self.row, i, place.dtype, stated))
            for i, place in enumerate(places)
            if place
        }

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


def _seed_of(inputs: Mapping[str, Slot]) -> int:
    """For a golden that draws random numbers: it follows the case's seed through the inputs."""
    return xxhash.xxh32_intdigest("".join(tensor.data.digest for tensor in flatten(inputs).values()).encode())


def _fill(tensor: Declared) -> Fill:
    low, high = tensor.values[:2]
    if tensor.file:
        return FromFile(tensor.file)
    if tensor.dtype.min > 0:  # a scale, which has no sign and no zero
        low = low if 0 < low < math.inf else 2.0**-3
        return Uniform(low, high if low <= high < math.inf else 2.0**7)
    if len(tensor.values) == 2 and str(float(low)) == str(float(high)):  # as text: nan is nan, and -0 is not 0
        return Constant(low)
    return Uniform(low, high, tensor.values)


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
