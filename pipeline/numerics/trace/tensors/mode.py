"""Take each operation that torch dispatches: as a view, a write, a formula of others, or by its rule."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode

from pipeline.numerics.trace.front import assign, overwritten
from pipeline.numerics.trace.memory import Lost
from pipeline.numerics.trace.rules import drawn
from pipeline.numerics.trace.tensors.formulas import FORMULAS
from pipeline.numerics.trace.tensors.memory import PATCHES, adopt, array_of, known
from pipeline.numerics.trace.tensors.operations import aten, call, made, primitive, read, without_rule
from pipeline.numerics.trace.tensors.special import SPECIAL
from pipeline.numerics.trace.tracer import ACTIVE, Tracer

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


@cache
def _is_composite(operation: Any) -> bool:
    return operation.namespace != "prim" and bool(
        torch._C._dispatch_has_kernel_for_dispatch_key(operation.name(), _COMPOSITE)
    )


@contextmanager
def following(tracer: Tracer) -> Iterator[None]:
    # Without their fused kernels, attention and recurrent layers run as their formulas, backward as well.
    before = torch._C._get_flash_sdp_enabled(), torch._C._get_mkldnn_enabled()
    _allow_fused(False, False)
    try:
        with PATCHES.applied(), _Mode(tracer):
            yield
    finally:
        _allow_fused(*before)


def _allow_fused(attention: bool, others: bool) -> None:
    torch._C._set_sdp_use_flash(attention)
    torch._C._set_mkldnn_enabled(others)


class _Mode(TorchDispatchMode):
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.tracer = tracer
        self.opened: set[Any] = set()  # torch's formula for an operation may end in that very operation

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes seconds

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        if name == "lift_fresh":
            return self._lifted(args[0])
        if _is_composite(operation):  # torch opens these itself, except in inference mode and inside a formula
            with self:
                return operation._op_dk(_COMPOSITE, *args, **kwargs)
        aliases = (operation.is_view and name not in ("_conj", "_neg_view")) or name in ("_unsafe_view", "unsafe_split")
        if aliases or torch.Tag.inplace_view in operation.tags:
            return operation(*args, **kwargs)
        token = ACTIVE.set(None)
        try:
            if token.old_value is self.tracer:
                self.tracer.begin()
            return self._dispatch(name, operation, args, kwargs)
        finally:
            ACTIVE.reset(token)

    def _lifted(self, tensor: torch.Tensor) -> torch.Tensor:
        """What `torch.tensor` made is a constant. What `torch.from_numpy` made is on memory that cannot grow."""
        with suppress(RuntimeError):
            tensor.untyped_storage().resize_(tensor.untyped_storage().nbytes())
            adopt(self.tracer, tensor)
            self.tracer.foreign.update(array_of(tensor).tobytes())
        return tensor

    def _dispatch(self, name: str, operation: Any, args: Any, kwargs: Any) -> Any:
        tracer = self.tracer
        if operation.namespace == "prims":
            with self:
                return operation.impl_aten(*args, **kwargs)
        if operation._schema.is_mutable:
            return self._written(name, operation, args, kwargs)
        if name in FORMULAS:
            with self:
                if (result := FORMULAS[name](*args, **kwargs)) is not NotImplemented:
                    return result
        if (
            name in SPECIAL
            and (result := SPECIAL[name](tracer, name, operation, *args, **kwargs)) is not NotImplemented
        ):
            return result
        if (result := primitive(tracer, name, operation, args, kwargs)) is not NotImplemented:
            return result
        has_tensors = any(
            isinstance(each, torch.Tensor) for arg in args for each in (arg if type(arg) is list else [arg])
        )
        if not has_tensors or name.endswith("_like") or name.startswith("new_") or name in ("linspace", "logspace"):
            return made(tracer, name, operation, args, kwargs)
        if torch.Tag.nondeterministic_seeded in operation.tags and "dropout" not in name:
            return call(tracer, drawn, name, operation, args, kwargs)
        if (result := self._opened(operation, args, kwargs)) is not NotImplemented:
            return result
        return without_rule(tracer, name, operation, args, kwargs)

    def _opened(self, operation: Any, args: Any, kwargs: Any) -> Any:
        """By torch's own formula for the operation."""
        if operation in self.opened or operation not in decomposition_table:
            return NotImplemented
        self.opened.add(operation)
        try:
            with self, suppress(Exception):  # many take fewer cases than the operation does
                return decomposition_table[operation](*args, **kwargs)
            return NotImplemented
        finally:
            self.opened.remove(operation)

    def _written(self, name: str, operation: Any, args: Any, kwargs: Any) -> Any:
        """Compute anew, and then write."""
        outs = [each.name for each in operation._schema.arguments if each.is_out]
        targets = [kwargs[key] for key in outs] or [args[0]]
        functional = (
            "index_put"
            if name == "_index_put_impl_"
            else name.replace("__i", "__")
            if outs or name.endswith("__")
            else name[:-1]
        )
        if name in ("copy_", "fill_", "zero_"):
            results: Any = args[1] if args[1:] else 0
        elif torch.Tag.nondeterministic_seeded in operation.tags and name.endswith("_"):
            results = operation(torch.empty_like(args[0]), *args[1:], **kwargs)
            adopt(self.tracer, results)
        elif (outs or name.endswith("_")) and hasattr(aten, functional) and isinstance(targets[0], torch.Tensor):
            rest = {key: each for key, each in kwargs.items() if key not in outs}
            with self:
                results = getattr(aten, functional)(*args[: 4 if functional == "index_put" else None], **rest)
        elif (results := self._opened(operation, args, kwargs)) is not NotImplemented:
            return results
        else:
            raise Lost(f"{name} writes in place")
        for target, result in zip(targets, results if len(targets) > 1 else [results], strict=True):
            if outs and target.shape != result.shape:
                adopt(self.tracer, target.resize_(result.shape))
            array = known(self.tracer, target)
            if not (isinstance(result, torch.Tensor) and overwritten(self.tracer, array, array_of(result))):
                assign(self.tracer, array, *read(self.tracer, result))
        return targets[0] if len(targets) == 1 else tuple(targets)
