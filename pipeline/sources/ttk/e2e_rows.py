"""An e2e row as an operator: its golden is `golden_api`, a plugin, or the API itself on the CPU."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch

from pipeline.core.dtypes import FLOAT64, DType, get_dtype
from pipeline.core.errors import GoldenError, unknown
from pipeline.core.judges import Output
from pipeline.core.nesting import deep_flat, flat, nest, present_names
from pipeline.core.params import Params
from pipeline.core.tensors import Slot, Tensor
from pipeline.core.torch_tensors import TORCH_TYPES, to_torch
from pipeline.ops.apis.invocation import Invocation, convert, output_names, results_of
from pipeline.ops.apis.names import Api, resolve
from pipeline.ops.apis.signature import Binding, Given, Parameter
from pipeline.ops.inputs import Constant, Fill
from pipeline.sources.ttk.expected import Returned, make_expected
from pipeline.sources.ttk.numpy_data import to_numpy, writable
from pipeline.sources.ttk.operator import RowOperator, Tensors, both_ways, float_values, seed_of, when_nudged
from pipeline.sources.ttk.plugins import Plugin
from pipeline.sources.ttk.row import Declared, Row
from pipeline.sources.ttk.running import accepted, call_class, library_of, running, seed_globals
from pipeline.sources.ttk.standards import tolerance_for


def e2e_operator(row: Row, plugin: Plugin) -> "E2eRow":
    api = resolve(row.op)
    if row.golden_api.lower() == "disable":
        raise GoldenError("golden_api is `disable`, so there is nothing to judge the outputs by")
    for tensor in filter(None, flat(row.inputs)):
        if "FRACTAL" in tensor.layout or "C0" in tensor.layout:
            raise GoldenError(f"tensor_formats: {tensor.layout} is not supported in e2e rows")
    golden_api = resolve(row.golden_api) if row.golden_api else None
    if (golden_api or not plugin.golden) and not _runs_on_cpu(row.golden_api or row.op):
        raise GoldenError(f"{row.golden_api or row.op} has no CPU version: give a golden_api, or a plugin to --plugin")
    # Without the library, the golden's parameters are the nearest thing to the API's.
    stand_in = (golden_api.overloads if golden_api else ()) or ((plugin.parameters,) if plugin.parameters else ())
    written = tuple(i for i in row.written if i is not None)
    in_place = row.op.endswith("_") or row.op.endswith("_.default") or bool(row.attributes.get("inplace"))
    takes_out = any(
        each.kind == "out" or each.name == "out" for overload in api.overloads or stand_in for each in overload
    )
    takes_out |= not api.overloads and "torch_sip." not in row.op  # torch_sip writes into its arguments instead
    out = written if takes_out and not in_place else ()

    sizes = [_given(slot) for i, slot in enumerate(row.inputs) if i not in out]
    binding = Invocation.plan(row.op, replace(api, overloads=api.overloads or stand_in), sizes, row.attributes).binding
    takers = iter(binding.tensors)
    names = [f"out{out.index(i)}" if i in out else next(takers).name for i in range(len(row.inputs))]
    names = [name if names.count(name) == 1 else f"{name}{i}" for i, name in enumerate(names)]
    changed = [names.index(each.name) for each in binding.tensors if each.written and each.name in names]
    written = written or ((0,) if in_place else ())
    operator = E2eRow(
        row=row,
        plugin=plugin,
        names=tuple(names),
        binding=binding,
        out=out,
        written=written,
        changed=tuple(i for i in changed if i not in written),
    )
    if not plugin.golden and not plugin.customize_inputs:
        known = [each.name for overload in (*api.overloads, *stand_in) for each in overload]
        for key in operator.params():
            if key not in known and api.overloads:
                raise GoldenError(unknown(f"attribute of {row.op}", key, known))
    return operator


@dataclass(frozen=True, kw_only=True)
class E2eRow(RowOperator):
    binding: Binding
    out: tuple[int, ...]  # the inputs that are passed as `out=`
    written: tuple[int, ...]  # those, or the arguments that hold the outputs afterwards
    changed: tuple[int, ...]  # further arguments that the API writes to

    def call(self) -> Params:
        out, written = ([self.names[i] for i in indexes] for indexes in (self.out, self.written))
        formats = self.row.context["tensor_formats"]
        return Params({"api": self.row.op, "out": out, "written": written, "tensor_formats": formats})

    def may_change(self) -> tuple[str, ...]:
        return tuple(self._flat_names(self.changed))

    def fill(self, index: int, tensor: Declared) -> Fill:
        slots = flat([[i] * len(slot) if isinstance(slot, list) else i for i, slot in enumerate(self.row.inputs)])
        return Constant(1) if slots[index] in self.out and not tensor.file else super().fill(index, tensor)

    def customize(self, hook: Callable[..., Any], tensors: Tensors) -> Tensors:
        """The hook writes into its arguments."""
        copies = [tensor and writable(tensor) for tensor in tensors]
        hand = Tensor.typed if self._lacks_dtype() else partial(to_torch, share=True)
        self._call_plugin(hook, [each and hand(each) for each in copies], self.keywords())
        return copies

    def golden(self, inputs: dict[str, Slot], accumulator: str) -> dict[str, Output]:
        by_plugin = self.plugin.golden and not self.row.golden_api
        # TTK never promotes for an e2e plugin, and some of them take a wider type for an integer one.
        plain, promoted = (
            (self._run_plugin(inputs), ())
            if by_plugin
            else both_ways(lambda promote: self._run_api(inputs, promote), promote=True)
        )
        nudged = when_nudged(
            self._run_plugin if by_plugin else lambda moved: self._run_api(moved, bool(promoted)), inputs
        )

        written = dict(zip(self._flat_names(self.written), self._members(inputs, self.written), strict=True))
        if len(plain or promoted) < len(written):
            raise GoldenError(
                f"the golden returned {len(plain or promoted)} output(s), but the row lists {len(written)}"
            )
        stated, values, outputs = self.declared_tolerances(), float_values(inputs), {}
        for i, name in enumerate(output_names(len(plain or promoted), list(written))):
            if (plain or promoted)[i] is None:
                continue
            old = written.get(name)
            narrow, wide = (_shaped(results[i], old) if results else None for results in (plain, promoted))
            dtype = old.dtype if old else self._dtype(i, narrow or wide, inputs, trusted=bool(narrow and not by_plugin))
            tolerance = tolerance_for(self.row, i, dtype, stated)
            # In float64 a result can land on the other side of a step, so exact outputs keep the API's own precision.
            exact = not dtype.inexact or dtype.bits < 16 or tolerance.standard == "bitwise"
            moved = None if nudged.get(i) is None else _shaped(nudged[i], old)
            outputs[name] = make_expected(
                narrow, None if narrow and exact else wide, moved, dtype, tolerance, values, name if old else None
            )
        return outputs

    def _run_api(self, inputs: dict[str, Slot], promote: bool) -> list[Any]:
        name = self.row.golden_api or self.row.op
        if self._lacks_dtype() and not promote:
            raise GoldenError(f"torch lacks a dtype of this row, so {name} cannot be its golden")
        tensors = nest([each and _on_cpu(each, promote) for each in flat(list(inputs.values()))], self.row.inputs)
        sizes = [_given(slot) for slot in self._arguments(self.row.inputs)]
        seed_globals(seed_of(inputs))
        returned = Invocation.plan(name, resolve(name), sizes, self.params()).run(self._arguments(tensors))
        in_place = name == self.row.op and not self.out
        return results_of(returned, [tensors[i] for i in self.written] if in_place or returned is None else [])

    def _run_plugin(self, inputs: dict[str, Slot]) -> list[Any]:
        assert self.plugin.golden
        hand = to_numpy if self._lacks_dtype() else lambda tensor: _on_cpu(tensor, promote=False)
        members = [each and hand(each) for each in flat(list(inputs.values()))]
        keywords = {key: value for key, value in self.keywords().items() if key != "input_ranges"}
        with running(self.plugin.golden, seed_of(inputs)) as golden:
            returned = self._call_plugin(golden, members, keywords)
        tensors = nest(members, self.row.inputs)
        # None is "no golden", unless the API too works in place.
        return results_of(returned, [tensors[i] for i in self.written] if returned is None and not self.out else [])

    def _call_plugin(self, function: Any, members: list[Any], context: Mapping[str, Any]) -> Any:
        """Like the API: by position, with its defaults, and then the keywords that the function asks for."""
        tensors, attributes = nest(members, self.row.inputs), deepcopy(dict(self.params()))
        function = resolve_name(function) if isinstance(function, str) else function
        args, keywords = self.binding.arguments(self._arguments(tensors), attributes, convert)
        if library_of(function) == "torch":
            return function(*args, **keywords)
        use_numpy = self._lacks_dtype()
        extra = deepcopy(dict(context)) | {"backend": "npu", "use_numpy": use_numpy, "use_torch": not use_numpy}
        passed = attributes.keys() & _names(self.binding.parameters)
        extra = {key: value for key, value in extra.items() if key not in passed}
        defaults = {
            each.name: each.default
            for each in self.binding.parameters
            if each.keyword_only and each.default is not None
        }
        out = (
            {"out": tensors[self.out[0]] if len(self.out) == 1 else [tensors[i] for i in self.out]} if self.out else {}
        )
        keywords = extra | defaults | out | keywords
        if inspect.isclass(function):
            return call_class(function, dict(zip(_names(self.binding.parameters), args, strict=False)) | keywords)
        args += _further_defaults(function, self.binding.parameters, len(args))
        return function(*args, **accepted(function, keywords, args))

    def _dtype(self, index: int, result: Returned | None, inputs: dict[str, Slot], *, trusted: bool) -> DType:
        """A plugin may return a wider type than the API does."""
        assert result
        if stated := self.row.output_dtypes:
            if len(stated) > 1 and index >= len(stated):
                raise GoldenError(f"output_dtypes has no entry for output {index}")
            return stated[index % len(stated)]
        if trusted or not result.dtype.inexact:
            return result.dtype
        if (found := self._api_dtypes()) and index < len(found) and found[index]:
            return get_dtype(found[index])
        floats = [each.dtype for each in flat(self.row.inputs) if each and each.dtype.kind == result.dtype.kind]
        widest = max(floats, key=lambda dtype: dtype.bits, default=result.dtype)
        return widest if result.dtype.real is FLOAT64 else result.dtype

    def _api_dtypes(self) -> list[str]:
        """What the API returns for tensors without data; nothing if it cannot be asked."""
        api: Api = resolve(self.row.op)
        try:
            blank = [
                each and torch.empty(each.seen_shape, dtype=TORCH_TYPES.get(each.dtype), device="meta")
                for each in flat(self.row.inputs)
            ]
            results = Invocation(api, self.binding, self.params()).run(self._arguments(nest(blank, self.row.inputs)))
        except Exception:
            return []
        return [str(getattr(each, "dtype", "")) for each in deep_flat(results)]

    def _arguments(self, slots: Sequence[Any]) -> list[Any]:
        return [slot for i, slot in enumerate(slots) if i not in self.out]

    def _flat_names(self, indexes: Sequence[int]) -> list[str]:
        return present_names([self.names[i] for i in indexes], [self.row.inputs[i] for i in indexes])

    def _members(self, inputs: dict[str, Slot], indexes: Sequence[int]) -> list[Tensor]:
        return [each for each in flat([inputs[self.names[i]] for i in indexes]) if each]

    def _lacks_dtype(self) -> bool:
        return any(each and TORCH_TYPES.get(each.dtype) is None for each in flat(self.row.inputs))


def _runs_on_cpu(name: str) -> bool:
    return name.startswith("torch.") and (not name.startswith("torch.ops.") or name.startswith("torch.ops.aten."))


def _given(slot: Declared | list[Declared | None] | None) -> Given:
    return slot.size if isinstance(slot, Declared) else slot


def _names(parameters: Sequence[Parameter]) -> list[str]:
    return [each.name for each in parameters]


def _further_defaults(function: Callable[..., Any], parameters: Sequence[Parameter], given: int) -> list[Any]:
    """The API's defaults for its remaining positional parameters, as far as the plugin has room for them."""
    room = [each for each in inspect.signature(function).parameters.values() if each.kind < each.VAR_POSITIONAL]
    known = [each for each in parameters if not each.keyword_only and each.kind in ("tensor", "list", "value")]
    return (
        [each.default for each in known[given : len(room)]]
        if len(known) == sum(not each.keyword_only for each in parameters)
        else []
    )


def _on_cpu(tensor: Tensor, promote: bool) -> torch.Tensor:
    """Promoted floats all become float64, since torch refuses to mix them."""
    if promote and tensor.dtype.inexact:
        return torch.from_numpy(tensor.values().astype(np.complex128 if tensor.dtype.part else np.float64))
    if promote and TORCH_TYPES.get(tensor.dtype) is None:
        return torch.from_numpy(tensor.values().copy())
    return to_torch(tensor)


def _shaped(result: Any, old: Tensor | None) -> Returned:
    returned = Returned.of(result, old.dtype if old else None)
    if old is None:
        return returned
    shape = old.view.shape if old.view else old.shape
    if returned.values.size != np.prod(shape):
        raise GoldenError(f"the golden has the shape {list(returned.values.shape)}, but its tensor has {list(shape)}")
    return Returned(returned.values.reshape(shape), returned.dtype)
