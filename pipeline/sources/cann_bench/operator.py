"""One case of a task, as an operator."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import structs

from pipeline.core.errors import GoldenError
from pipeline.core.judges import Gather, Output, Scoring
from pipeline.core.nesting import flat, flat_names, nest
from pipeline.core.params import Params
from pipeline.core.tensors import Slot, Tensor
from pipeline.numerics.arithmetic import STATED
from pipeline.numerics.probing import VALUES_ONLY
from pipeline.numerics.reference import Reference, run_plain, run_reference
from pipeline.ops.inputs import Input, InputSlot, Uniform
from pipeline.ops.operator import Draw, Operator
from pipeline.runtime.user_code import load
from pipeline.sources.cann_bench.golden_file import GoldenFile
from pipeline.sources.cann_bench.inputs import RangedSlot
from pipeline.sources.cann_bench.proto import Declared, Proto


@dataclass(frozen=True, kw_only=True)
class TaskOperator(Operator):
    proto: Proto
    file: GoldenFile
    tensors: dict[str, RangedSlot]
    attrs: dict[str, Any]

    def params(self) -> Params:
        """A kernel is called with the golden's keywords and defaults."""
        values = self.file.defaults | self.attrs
        return Params({key: values[key] for key in self.file.parameters if key in values and key not in self.tensors})

    def inputs(self) -> Mapping[str, InputSlot]:
        return _mapped(self.tensors, lambda each: each.wanted())

    def arrange(self, inputs: dict[str, Slot], draw: Draw) -> dict[str, Slot]:
        names, like = list(inputs), list(inputs.values())
        members = zip(flat(list(self.tensors.values())), flat(like), flat_names(names, like), strict=True)
        planted = [ranged and ranged.planted(tensor, name, draw) for ranged, tensor, name in members]
        inputs = dict(zip(names, nest(planted, like), strict=True))
        if not self._function("get_input"):
            return inputs
        seed = int(draw("plugin seed", Input((), "uint32", Uniform(0, 2**32 - 1))).values())
        replaced = run_plain(Reference(self._replaced_inputs, "torch", widen=False, seed=seed), inputs)
        lists = {name: [each for key, each in replaced.items() if key.startswith(f"{name}/")] for name in names}
        return {name: replaced.get(name) or list(lists[name]) or None for name in names}

    def golden(self, inputs: dict[str, Slot], accumulator: str) -> dict[str, Output]:
        """`auto` has the traced golden. cann-bench has two runs of its own: in float64, and in the given dtypes."""
        name = self.proto.function
        outputs = run_reference(self._reference(name), inputs, replace(STATED.get(), accumulator=accumulator))
        if VALUES_ONLY.get():
            return outputs
        native = run_plain(self._reference(f"{name}_bench", name), inputs)
        wide = run_plain(self._reference(f"{name}_oracle", name), _mapped(inputs, _widened))
        declared = dict(zip(self.output_names(), self.proto.outputs, strict=True))
        return {
            name: structs.replace(
                output, scoring=self._scoring(declared[name.partition("/")[0]], output, wide[name], native[name])
            )
            for name, output in outputs.items()
        }

    def output_names(self) -> tuple[str, ...]:
        """An output with a parameter's name would be taken for that argument."""
        return tuple(each.name + "_out" * (each.name in self.file.parameters) for each in self.proto.outputs)

    def golden_bytes(self) -> int:
        """The expected values, their bound and cann-bench's run, if the outputs are about as large as the inputs."""
        return 4 * self.input_bytes()

    def _function(self, name: str) -> Callable[..., Any] | None:
        return getattr(load(self.file.path).module, name, None)

    def _reference(self, *names: str) -> Reference:
        """Of the first of these functions that golden.py has."""
        if self._function("get_output"):
            raise GoldenError("a golden.py with get_output is not supported")
        file, function = load(self.file.path), next(filter(None, map(self._function, names)))

        def reference(**tensors: Any) -> dict[str, Any]:
            with file.entered():
                returned = function(**tensors, **deepcopy(dict(self.params())))
            names = self.output_names()
            results = list(returned) if isinstance(returned, tuple | list) and len(names) > 1 else [returned]
            if len(results) > len(names):
                raise GoldenError(f"the golden returned {len(results)} outputs, but proto.yaml has {len(names)}")
            lists = (list(each) if isinstance(each, tuple) else each for each in results)
            return {name: each for name, each in zip(names, lists, strict=False) if each is not None}

        return Reference(reference, "torch", widen=False)

    def _replaced_inputs(self, **tensors: Any) -> dict[str, Any]:
        """`get_input` returns them in the order of the golden's parameters."""
        file = load(self.file.path)
        with file.entered():
            returned = file.module.get_input(**tensors, **deepcopy(self.attrs))
        order = [name for name in self.file.parameters if name in tensors]
        if not isinstance(returned, tuple | list) or len(returned) > len(order):
            raise GoldenError(f"get_input must return a list of the inputs {', '.join(order)}")
        return dict(zip(order, returned, strict=False))

    def _scoring(self, declared: Declared, output: Output, wide: Tensor, native: Tensor) -> Scoring:
        assert output.expected
        # torch rounds float64 to a narrower type by way of float32, which may end one step away.
        theirs = (
            wide.values().astype(np.float32)
            if output.dtype.kind == "float" and output.dtype.bits < 32
            else wide.values()
        )
        golden, ours = (Tensor.from_values(each, output.dtype) for each in (theirs, output.expected.values()))
        same = np.array_equal(golden.bits(), ours.bits())
        return Scoring(
            golden=None if same else golden,
            native=native if native.shape == golden.shape and output.dtype.inexact else None,
            threshold=self.proto.thresholds.get(output.dtype),
            compared=declared.compared,
            gather=self._gather(declared.index_gather) if declared.index_gather else None,
        )

    def _gather(self, stated: Mapping[str, str]) -> Gather:
        names = dict(zip((each.name for each in self.proto.outputs), self.output_names(), strict=True))
        source, axis = stated.get("input"), self.params().get(stated.get("dim_attr", "dim"))
        if source not in self.tensors or not isinstance(axis, int):
            raise GoldenError("index_gather must name an input, and in dim_attr an attribute of the case")
        return Gather(source=source, axis=axis, values=names.get(stated.get("value_output", "")))


def _widened(tensor: Tensor) -> Tensor:
    return Tensor.from_values(tensor.values(), "float64") if tensor.dtype.kind == "float" else tensor


def _mapped(slots: Mapping[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    like = list(slots.values())
    return dict(zip(slots, nest([each and convert(each) for each in flat(like)], like), strict=True))
