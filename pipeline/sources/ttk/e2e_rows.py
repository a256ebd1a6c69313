"""An e2e row as an operator: its golden is `golden_api`, a plugin, or the API itself on the CPU."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

import torch

from pipeline.core.dtypes import FLOAT32, FLOAT64, DType, get_dtype
from pipeline.core.errors import GoldenError, unknown
from pipeline.core.nesting import deep_flat, flat, nest, present_names
from pipeline.core.params import Params
from pipeline.core.torch_tensors import TORCH_TYPES
from pipeline.ops.apis.invocation import Invocation, convert, output_names, results_of
from pipeline.ops.apis.names import Api, resolve
from pipeline.ops.apis.signature import Binding, Parameter
from pipeline.sources.ttk.expected import Place, Returned
from pipeline.sources.ttk.plugins import Plugin
from pipeline.sources.ttk.row import Row
from pipeline.sources.ttk.running import accepted, call_class, library_of, running
from pipeline.sources.ttk.torch_rows import TorchRow, size_of, with_logical_inputs


def e2e_operator(row: Row, plugin: Plugin) -> "E2eRow":
    api = resolve(row.op)
    row = with_logical_inputs(row, row.written)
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

    sizes = [size_of(slot) for i, slot in enumerate(row.inputs) if i not in out]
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
class E2eRow(TorchRow):
    binding: Binding
    written: tuple[int, ...]  # `out`, or the arguments that hold the outputs afterwards
    changed: tuple[int, ...]  # further arguments that the API writes to

    def call(self) -> Params:
        out, written = ([self.names[i] for i in indexes] for indexes in (self.out, self.written))
        formats = self.row.context["tensor_formats"]
        return Params({"api": self.row.op, "out": out, "written": written, "tensor_formats": formats})

    def may_change(self) -> tuple[str, ...]:
        return tuple(self._flat_names(self.changed))

    def compute(self, slots: list[Any], seed: int, *, promoted: bool) -> list[Any]:
        if self.by_plugin:
            assert self.plugin.golden
            keywords = {key: value for key, value in self.keywords().items() if key != "input_ranges"}
            with running(self.plugin.golden, seed) as golden:
                returned = self.call_plugin(golden, slots, keywords)
            in_place = returned is None and not self.out  # else None is "no golden"
        else:
            name, slots = self.row.golden_api or self.row.op, self.widened(slots) if promoted else slots
            sizes = list(map(size_of, self.arguments_among(self.row.inputs)))
            returned = Invocation.plan(name, resolve(name), sizes, self.params()).run(self.arguments_among(slots))
            in_place = returned is None or (name == self.row.op and not self.out)
        results = results_of(returned, [slots[i] for i in self.written] if in_place else [])
        return results or [None] * max(len(self._flat_names(self.written)), 1)

    def places(self, results: Sequence[Any]) -> list[Place | None]:
        declared = filter(None, flat([self.row.inputs[i] for i in self.written]))
        written = dict(zip(self._flat_names(self.written), declared, strict=True))

        def place(index: int, name: str, result: Any) -> Place | None:
            if old := written.get(name):
                return Place(name, old.dtype, old.seen_shape, name)
            if result is None:  # the API itself gives nothing there, but a plugin only has no golden
                return Place(name, self._dtype(index, FLOAT32), ()) if self.by_plugin else None
            returned = Returned.of(result)
            return Place(name, self._dtype(index, returned.dtype), returned.values.shape)

        names = output_names(max(len(results), len(written)), list(written))
        return [place(i, name, results[i] if i < len(results) else None) for i, name in enumerate(names)]

    def call_plugin(self, function: Any, slots: list[Any], context: Mapping[str, Any]) -> Any:
        """Like the API: by position, with its defaults, and then the keywords that the function asks for."""
        tensors, attributes = self.spelt(slots), deepcopy(dict(self.params()))
        function = resolve_name(function) if isinstance(function, str) else function
        args, keywords = self.binding.arguments(self.arguments_among(tensors), attributes, convert)
        if library_of(function) == "torch":
            return function(*args, **keywords)
        use_numpy = not self.uses_torch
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

    def _dtype(self, index: int, returned: DType) -> DType:
        """A plugin may return a wider type than the API does, and so does a call with promoted inputs."""
        if stated := self.row.output_dtypes:
            if len(stated) > 1 and index >= len(stated):
                raise GoldenError(f"output_dtypes has no entry for output {index}")
            return stated[index % len(stated)]
        if not returned.inexact:
            return returned
        if (
            (self.by_plugin or returned.real is FLOAT64)
            and (found := self._api_dtypes())
            and index < len(found)
            and found[index]
        ):
            return get_dtype(found[index])
        floats = [each.dtype for each in flat(self.row.inputs) if each and each.dtype.kind == returned.kind]
        widest = max(floats, key=lambda dtype: dtype.bits, default=returned)
        return widest if returned.real is FLOAT64 else returned

    def _api_dtypes(self) -> list[str]:
        """What the API returns for tensors without data; nothing if it cannot be asked."""
        api: Api = resolve(self.row.op)
        try:
            blank = [
                each and torch.empty(each.seen_shape, dtype=TORCH_TYPES.get(each.dtype), device="meta")
                for each in flat(self.row.inputs)
            ]
            results = Invocation(api, self.binding, self.params()).run(
                self.arguments_among(nest(blank, self.row.inputs))
            )
        except Exception:
            return []
        return [str(getattr(each, "dtype", "")) for each in deep_flat(results)]

    def _flat_names(self, indexes: Sequence[int]) -> list[str]:
        return present_names([self.names[i] for i in indexes], [self.row.inputs[i] for i in indexes])


def _runs_on_cpu(name: str) -> bool:
    return name.startswith("torch.") and (not name.startswith("torch.ops.") or name.startswith("torch.ops.aten."))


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
