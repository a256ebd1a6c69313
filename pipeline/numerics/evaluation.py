"""Run a reference under the tracer, and without it where the trace is lost."""

import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib import import_module

import numpy as np

from pipeline.core.dtypes import DTYPES, FLOAT32, Array, DType, dtype_of, get_dtype
from pipeline.core.errors import GoldenError, unknown
from pipeline.core.tensors import Slot, Tensor, flatten
from pipeline.numerics.arithmetic import Arithmetic, Formats
from pipeline.numerics.calling import Reference, Returned, argument, call, call_untraced, named, seed_globals
from pipeline.numerics.choices.observer import Observer
from pipeline.numerics.fallback import shake, shaken_errors
from pipeline.numerics.probing import VALUES_ONLY, setting
from pipeline.numerics.recurrences import measured_errors
from pipeline.numerics.result import Result
from pipeline.numerics.trace import arrays
from pipeline.numerics.trace.error import Error, Value
from pipeline.numerics.trace.memory import Lost
from pipeline.numerics.trace.slices import replay
from pipeline.numerics.trace.slices.deferring import widened_later
from pipeline.numerics.trace.tracer import ACTIVE, Tracer
from pipeline.numerics.trace.widths import computable, is_inexact

MEASURABLE = 1 << 24  # elements of a reference's largest intermediate
_COMPLEX_OF = {dtype.part: dtype for dtype in DTYPES.values() if dtype.part}


@dataclass(frozen=True)
class Evaluation:
    results: dict[str, Result]
    fallback: str = ""  # why the reference could not be traced


class Again(Exception):
    """The first run showed that the reference must be run in another way."""


class Runner:
    """Runs one reference on one set of inputs, as often as its choices need."""

    def __init__(self, reference: Reference, inputs: Mapping[str, Slot], arithmetic: Arithmetic) -> None:
        self.reference, self.inputs, self.arithmetic = reference, inputs, arithmetic
        self.tensors: dict[str, Tensor] = flatten(inputs)
        self.declared = {name: get_dtype(dtype) for name, dtype in reference.dtypes.items()}
        self.formats = self._formats(
            quantised=any(1 < dtype.bits <= 8 and dtype.kind != "bool" for dtype in self.declared.values())
        )
        self.widen_below = 0
        self.fallback = ""
        self.settled, self.defers = False, True
        if reference.library == "torch":
            import_module("torch")

    def run(self, observer: Observer | None = None) -> Evaluation:
        """The first call may raise `Again`, and the observer is then spent."""
        if self.fallback or VALUES_ONLY.get():
            return self._untraced()
        if self.settled:
            return Evaluation(self._traced(Tracer(self.formats, observer)))
        had_torch, tracer = "torch" in sys.modules, Tracer(self.formats, observer)
        try:
            results = self._traced(tracer)
            if tracer.largest and (tracer.strays or tracer.suspect):
                self.defers = False
            elif had_torch == ("torch" in sys.modules) and not self._replan(tracer, results):
                self._clear(tracer)
                self.settled = True
                # Those runs cannot be sliced, and might not fit in memory.
                errors = {} if tracer.largest > MEASURABLE else measured_errors(results, self._jittered)
                return Evaluation(results | {name: replace(results[name], error=each) for name, each in errors.items()})
        except (Lost, Exception) as problem:
            if tracer.largest and not isinstance(problem, Lost | MemoryError):
                self.defers = False
            elif had_torch == ("torch" in sys.modules):
                self.fallback = _why(problem)
        raise Again

    def _formats(self, *, quantised: bool) -> Formats:
        dtypes = [*(tensor.dtype for tensor in self.tensors.values()), *self.declared.values()]
        return Formats.of(self.arithmetic, dtypes, quantised=quantised)

    def _replan(self, tracer: Tracer, results: Mapping[str, Result]) -> bool:
        """By the outputs' dtypes, which only a run can tell."""
        before, dtypes = (
            (self.formats, self.widen_below),
            [result.dtype for result in results.values()],
        )
        self.formats = self._formats(quantised=any(_is_quantised(result, tracer) for result in results.values()))
        if tracer.wrapped < (widest := max(32 if dtype.inexact else dtype.bits for dtype in dtypes)):
            self.widen_below = widest
            self.declared |= {name: result.dtype for name, result in results.items() if not result.dtype.inexact}
        return before != (self.formats, self.widen_below)

    def _clear(self, tracer: Tracer) -> None:
        """Numbers from outside the trace are constants if they stay the same when the inputs change."""
        if tracer.suspect:
            self._traced(other := Tracer(self.formats), shaken=True)
            if other.foreign.digest() != tracer.foreign.digest():
                raise Lost(tracer.suspect)

    def _jittered(self, turn: int) -> dict[str, Result]:
        tracer = Tracer(self.formats)
        tracer.jitter = turn
        return self._traced(tracer)

    def _traced(self, tracer: Tracer, *, shaken: bool = False) -> dict[str, Result]:
        torch = import_module("pipeline.numerics.trace.tensors") if "torch" in sys.modules else None
        tracer.defers = self.defers and tracer.jitter is None
        tracer.widen_below = self.widen_below

        def given(at: int, name: str, tensor: Tensor) -> object:
            error, widen = self._input_error(tracer, name, tensor), self.reference.widen
            array = None
            if widen and tensor.dtype.kind == "float" and tensor.size > replay.SLICE and not shaken:
                array = widened_later(tracer, Value(tensor.typed(), error))
            if array is None:
                array = argument(tensor, widen=widen)
                array = shake(array, 2.0**-8, [at], whole=True) if shaken else array
                array = tracer.show(Value(array, error), array.dtype)
            return torch.tensor_of(array) if torch and self.reference.library == "torch" else array.view(arrays.Watched)

        try:
            with np.errstate(all="ignore"):
                arguments = {name: given(at, name, tensor) for at, (name, tensor) in enumerate(self.tensors.items())}
                seed_globals(self.reference.seed)
                with ExitStack() as stack:
                    stack.enter_context(arrays.PATCHES.applied())
                    if torch:
                        stack.enter_context(torch.following(tracer))
                    stack.enter_context(setting(ACTIVE, tracer))
                    returned = call(self.reference, self.inputs, arguments)
                tracer.line = ""
                outputs = self._checked(named(self.reference, returned))
                return {name: self._result(tracer, name, each) for name, each in outputs.items()}
        finally:
            tracer.memory.clear()

    def _input_error(self, tracer: Tracer, name: str, tensor: Tensor) -> Error:
        """A kernel may round a wider input to the case's 16-bit type, where it meets one."""
        narrow, dtype = self.formats.narrow, tensor.dtype.real
        is_narrow = dtype.inexact and dtype.bits <= 16
        leads = dtype.inexact and not any(
            each.dtype.inexact and each.dtype.real.bits <= 16 for each in self.tensors.values()
        )
        wider = narrow and dtype is not narrow and dtype.bits > 8
        return Error(
            unrounded=tracer.source(f"the input {name}", tensor.size) if wider else None,
            coarse=is_narrow or leads,
            role="given",
        )

    def _result(self, tracer: Tracer, name: str, returned: Returned) -> Result:
        value, dtype = tracer.last_read(returned.array), self._dtype(name, returned.array)
        data, cast = computable(value.data), value.error.cast
        # The reference may fill the same array again when it is next called.
        value = Value(data.copy("K") if np.may_share_memory(data, returned.array) else data, value.error)
        if returned.array.dtype not in (np.float32, np.complex64):  # else the reference asks for float32 work there
            cast = tracer.narrow(value.error.coarse) or cast
        if cast and dtype.inexact and cast.roundoff > dtype.roundoff:  # the last result is one more intermediate
            value = tracer.used(value, value.error.coarse)
        narrow = self.formats.narrow if self.formats.precision != "once" and value.error.coarse else None
        details = {"calls": tracer.calls, "roundoff": (narrow or self.formats.work).roundoff}
        return self._with_roundings(Result(value.data, dtype, value.error, returned.undefined, **details))  # type: ignore[arg-type]

    def _with_roundings(self, result: Result) -> Result:
        roundings = self.arithmetic.roundings
        return replace(result, roundings=roundings) if roundings and not self.arithmetic.precision else result

    def _untraced(self) -> Evaluation:
        def run(widen: bool) -> dict[str, Returned]:
            given = {name: argument(tensor, widen=widen) for name, tensor in self.tensors.items()}
            return self._checked(call_untraced(self.reference, self.inputs, given))

        widen = self.reference.widen
        outputs = own = run(widen)
        errors: dict[str, Error] = {}
        if not VALUES_ONLY.get():
            if not widen and (wide := _attempt(run, own)):
                outputs, widen = wide, True
            errors = shaken_errors(self.reference, self.inputs, self.formats, outputs, widen=widen)
        results = {
            name: Result(computable(array), self._dtype(name, own[name].array), errors.get(name, Error()), undefined)
            for name, (array, undefined) in outputs.items()
        }
        results = {name: self._with_roundings(replace(each, fallback=self.fallback)) for name, each in results.items()}
        return Evaluation(results, self.fallback)

    def _checked(self, outputs: dict[str, Returned]) -> dict[str, Returned]:
        for name in self.reference.dtypes.keys() - {name.partition("/")[0] for name in outputs} - outputs.keys():
            if self.reference.widen:
                raise GoldenError(f"output_dtypes: {unknown('output', name, outputs)}")
        return outputs

    def _dtype(self, name: str, array: Array) -> DType:
        if declared := self.declared.get(name) or self.declared.get(name.partition("/")[0]):
            return declared
        if not (self.reference.widen and is_inexact(array.dtype)):
            return dtype_of(array.dtype)
        first = next((tensor.dtype.real for tensor in self.tensors.values() if tensor.dtype.inexact), FLOAT32)
        return _COMPLEX_OF.get(first, _COMPLEX_OF[FLOAT32]) if array.dtype.kind == "c" else first


def _is_quantised(result: Result, tracer: Tracer) -> bool:
    """Vendors compute such an output in float32. A mask or an index is not one."""
    if result.dtype.inexact:
        return result.dtype.bits <= 8
    return result.dtype.kind == "int" and result.dtype.bits < 64 and (tracer.stepped or result.values.dtype.kind == "f")


def _why(problem: BaseException) -> str:
    """If an exception is the reference's own, the untraced run raises it again."""
    if isinstance(problem, Lost):
        return str(problem)
    return f"under the trace it raises {type(problem).__name__}: {problem}".splitlines()[0][:200]


def _attempt(run: Callable[[bool], dict[str, Returned]], own: Mapping[str, Returned]) -> dict[str, Returned] | None:
    """The outputs for float64 inputs, if the reference takes those and means the same by them."""
    try:
        wide = run(True)
    except Exception:
        return None
    forms = [
        {name: (each.array.shape, is_inexact(each.array.dtype)) for name, each in one.items()} for one in (wide, own)
    ]
    return wide if forms[0] == forms[1] else None
