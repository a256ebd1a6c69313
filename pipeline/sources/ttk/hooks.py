"""Run a TestSpec's `pre_compare` and `compare` for `golden compare`."""

import inspect
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import MappingProxyType, SimpleNamespace
from typing import Any

import numpy as np
from msgspec import structs

from pipeline.core.dtypes import Array, DType, cast, rounded
from pipeline.core.errors import GoldenError
from pipeline.core.hooks import CompareHook, Hooked, HookError
from pipeline.core.judges import Bound, Elementwise, Output
from pipeline.core.nesting import deep_flat, flat, nest
from pipeline.core.records import GoldenCase
from pipeline.core.tensors import Tensor, load_slot
from pipeline.numerics.outputs import make_bound, make_output
from pipeline.runtime.workers import Worker, WorkerFailure
from pipeline.sources.ttk.expected import Returned
from pipeline.sources.ttk.numpy_data import to_numpy
from pipeline.sources.ttk.plugins import Plugins, Reference
from pipeline.sources.ttk.running import running


@contextmanager
def compare_hook(plugins: Sequence[Path], timeout: float = 600) -> Iterator[CompareHook]:
    spec_of, busy = cache(Plugins(plugins).comparing), threading.Lock()

    def hook(case: GoldenCase, actual: dict[str, Tensor]) -> Hooked:
        judged = _in_memory(case)
        loaded = judged, {name: actual[name].load() for name in judged.outputs}
        try:
            with busy:
                remade, changed, verdicts = worker.call(_run_hooks, spec_of(case.op), *loaded, timeout=timeout)
        except GoldenError as error:
            raise HookError(str(error)) from None
        except WorkerFailure as error:
            raise HookError(f"the plugin's compare hook failed: {error}") from None
        if remade:  # the other right answers are known by position, and elements may have moved
            case = structs.replace(case, outputs=case.outputs | judged.outputs | remade)
        return Hooked(case=case, actual=actual | changed, verdicts=verdicts)

    with Worker() as worker:
        yield hook


def _in_memory(case: GoldenCase) -> GoldenCase:
    """With only the outputs that have a golden."""

    def loaded(output: Output) -> Output:
        judge = output.judge
        if isinstance(judge, Elementwise):
            factors = tuple(factor.load() for factor in judge.bound.factors)
            judge = structs.replace(judge, bound=structs.replace(judge.bound, factors=factors))
        return structs.replace(output, judge=judge, expected=output.expected and output.expected.load(), answers=None)

    inputs = {name: load_slot(slot) for name, slot in case.inputs.items()}
    outputs = {name: loaded(output) for name, output in case.outputs.items() if output.expected}
    return structs.replace(case, inputs=inputs, earlier_inputs={}, outputs=outputs)


def _run_hooks(
    reference: Reference, case: GoldenCase, actual: dict[str, Tensor]
) -> tuple[dict[str, Output], dict[str, Tensor], dict[str, tuple[bool, str]]]:
    """The outputs that `pre_compare` changed, the kernel's as it left them, and the verdicts of `compare`."""
    changes: dict[str, Output] = {}
    names, layout = list(case.outputs), _nesting(case.outputs) * 2
    arrays = nest([*(to_numpy(actual[name]) for name in names), *map(_golden, case.outputs.values())], layout)
    with running(reference) as spec:
        if pre_compare := getattr(spec, "pre_compare", None):
            changed = pre_compare(*arrays)
            if changed is not None and (
                not isinstance(changed, list | tuple) or len(deep_flat(changed)) != 2 * len(names)
            ):
                raise GoldenError(f"pre_compare must return None, or {len(names)} output(s) and as many goldens")
            arrays = arrays if changed is None else nest(deep_flat(changed), layout)
            pairs = zip(names, flat(arrays)[: len(names)], flat(arrays)[len(names) :], strict=True)
            remade = {name: _remade(case.outputs[name], ours, theirs) for name, ours, theirs in pairs}
            changes = {name: output for name, (output, _) in remade.items() if output is not case.outputs[name]}
            actual = {name: tensor for name, (_, tensor) in remade.items()}
        verdicts = {}
        if compare := getattr(spec, "compare", None):
            wants_context = "compare_context" in inspect.signature(compare).parameters
            verdicts = _verdicts(
                names, compare(*arrays, **({"compare_context": _context(case)} if wants_context else {}))
            )
    return changes, actual, verdicts


def _nesting(outputs: Mapping[str, Output]) -> list[Any]:
    groups: dict[str, list[str]] = {}
    for name in outputs:
        groups.setdefault(name.partition("/")[0], []).append(name)
    return [name if members == [name] else members for name, members in groups.items()]


def _golden(output: Output) -> Array:
    """In the output's dtype where that loses nothing, since hooks compare bits; else as wide as it is stored."""
    assert output.expected
    values = output.expected.values()
    fits = np.array_equal(rounded(values, output.dtype), values, equal_nan=output.dtype.inexact)
    if output.dtype.paired and not fits:
        return np.stack([values.real, values.imag], axis=-1)
    return to_numpy(Tensor.from_values(values, output.dtype) if fits else output.expected)


def _remade(output: Output, actual: Any, golden: Any) -> tuple[Output, Tensor]:
    """The output as `pre_compare` left it, which may be sorted, cut or of another type."""
    assert output.expected
    ours, theirs = Returned.of(actual, output.dtype), Returned.of(golden, output.dtype)
    dtype = output.dtype if _holds(output.dtype, ours, theirs) else ours.dtype
    tensor = Tensor.from_bits(cast(ours.values, dtype), dtype)
    if dtype is output.dtype and np.array_equal(theirs.values, output.expected.values(), equal_nan=dtype.inexact):
        return output, tensor
    # Elements may have moved, so each gets the loosest of their bounds.
    bound = output.judge.bound if isinstance(output.judge, Elementwise) else Bound()
    largest = [np.full((1,) * theirs.values.ndim, factor.values().max(initial=0)) for factor in bound.factors]
    bound = make_bound(*largest, relative=bound.relative)
    return make_output(theirs.values, dtype, bound, tolerance=output.tolerance), tensor


def _holds(dtype: DType, actual: Returned, golden: Returned) -> bool:
    if actual.dtype.kind != dtype.kind and not dtype.paired:
        return False
    sides = (actual,) if dtype.inexact else (actual, golden)
    return all(np.array_equal(rounded(side.values, dtype), side.values, equal_nan=dtype.inexact) for side in sides)


def _context(case: GoldenCase) -> SimpleNamespace:
    slots = list(case.inputs.values())
    return SimpleNamespace(
        api_name=case.op,
        testcase_name=case.cells.get("testcase_name", case.id),
        input_tensors=tuple(nest([tensor and _input(tensor, e2e="api" in case.call) for tensor in flat(slots)], slots)),
        input_scalars=(),
        attributes=MappingProxyType(dict(case.params)),
        csv_fields=MappingProxyType(case.cells),
    )


def _input(tensor: Tensor, *, e2e: bool) -> Any:
    if e2e:
        from pipeline.core.torch_tensors import TORCH_TYPES, to_torch

        if TORCH_TYPES.get(tensor.dtype):
            return to_torch(tensor)
    return to_numpy(tensor)


def _verdicts(names: list[str], result: Any) -> dict[str, tuple[bool, str]]:
    """One verdict each, or else all of them together for every output."""
    items = deep_flat(result)
    if not items or not all(isinstance(item, dict) and "pass" in item and "precision" in item for item in items):
        raise GoldenError("compare must return a dict with `pass` and `precision`, or a list of them")
    verdicts = []
    for item in items:
        if isinstance(item["pass"], str):  # "FAIL" and "False" are true
            raise GoldenError(f"`pass` must be True or False, not {item['pass']!r}")
        why = item.get("error_info") or f"the plugin's compare hook rejects it (precision {item['precision']})"
        verdicts.append((bool(item["pass"]), str(why)))
    if len(verdicts) != len(names):
        reasons = [why for passed, why in verdicts if not passed]
        verdicts = [(not reasons, "; ".join(reasons))] * len(names)
    return dict(zip(names, verdicts, strict=True))
