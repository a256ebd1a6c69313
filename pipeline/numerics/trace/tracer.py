"""The state of one traced run."""

import sys
import sysconfig
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from pipeline.core.dtypes import FLOAT16, Array, DType
from pipeline.numerics.arithmetic import Formats
from pipeline.numerics.choices.observer import Observer
from pipeline.numerics.probing import CEILING
from pipeline.numerics.trace.error import (
    BLANK,
    NEGLIGIBLE,
    SHARE,
    Error,
    Source,
    Value,
    combined,
    repeats,
    sample,
)
from pipeline.numerics.trace.memory import Cell, Lost, Memory, layout_of, root_of
from pipeline.numerics.trace.slices.graph import Window
from pipeline.numerics.trace.slices.replay import computed, viewed
from pipeline.numerics.trace.widths import WIDE, fits, is_inexact, narrowed, widened

MOST_CALLS = 100_000  # a reference that loops over single elements would take hours
MOST_NUMBERS = 16  # exact values that may leave as Python numbers: an eps or a scale, but not the terms of a sum

# The tracer that the reference's calls go to. It is None while a rule is at work.
ACTIVE: ContextVar["Tracer | None"] = ContextVar("tracer", default=None)

_PACKAGE = str(Path(__file__).parents[2])
_OURS = (f"{_PACKAGE}/numerics/", f"{_PACKAGE}/core/")
_INSTALLED = (*(sysconfig.get_path(key) for key in ("stdlib", "purelib", "platlib")), str(Path(np.__file__).parents[1]))


@cache
def is_library(file: str) -> bool:
    """Whether this code is no part of a reference. The built-in operators' is."""
    return file.startswith(_OURS) or (file.startswith(_INSTALLED) and not file.startswith(_PACKAGE))


class Tracer:
    def __init__(self, formats: Formats, observer: Observer | None = None) -> None:
        self.formats, self.observer, self.memory = formats, observer, Memory()
        self.calls: Counter[tuple[str, str, int]] = Counter()
        self.line = ""  # the user's, that is being run
        self.widen_below = 0  # bits: narrower integer arithmetic that would wrap is done in int64
        self.wrapped = 64  # the bits of the narrowest that did wrap
        self.stepped = False  # a float was cut to an integer or to an 8-bit float
        self.ceiling = CEILING.get()
        self.scalars = False  # the reference has been given one
        # Numbers that came from outside the trace. If they are `suspect`, they may have been made from the inputs.
        self.foreign, self.suspect = xxhash.xxh3_64(), ""
        self.jitter: int | None = None  # with this seed, each error is drawn and added, and not carried
        self.defers = False  # large results wait until they are read
        self.largest = 0  # the elements of the largest that did
        self.strays = False  # code that the trace did not see made something, and may have read one too early
        self.feeding: set[int] = set()  # the cells that waiting results will read
        self._count = self._numbers = 0

    def begin(self) -> None:
        """At each call that the reference makes."""
        self._count += 1
        if self._count > MOST_CALLS:
            raise Lost(f"it makes more than {MOST_CALLS:,} calls")
        frame: Any = sys._getframe(2)
        while frame and is_library(frame.f_code.co_filename):
            frame = frame.f_back
        self.line = f"{frame.f_code.co_filename.rpartition('/')[2]}:{frame.f_lineno}" if frame else ""

    def source(self, name: str, size: int) -> Source:
        self.calls[name, self.line, size] += 1
        return Source(name, self.line, size)

    def again(self, source: Source, size: int) -> Source:
        """The same source, with fewer independent errors."""
        if size != source.size:
            self.calls[source.name, source.line, size] += 1
        return source._replace(size=size)

    def read(self, array: Array, *, trusted: bool = False) -> Value:
        """An array that the trace has not seen made is a constant, if it is `trusted` or proves to be one."""
        if isinstance(found := self.peek(array, trusted=trusted), Value):
            return found
        cell = self.memory.find((layout := layout_of(array))[0])
        assert cell
        self._fill(cell)
        return cell.read(array, layout)

    def peek(self, array: Array, *, trusted: bool = False) -> Value | Window:
        """Like `read`, but a result that is still to be computed stays so."""
        if not array.size:
            return Value(array)
        if (cell := self.memory.find((layout := layout_of(array))[0])) is None or cell.error is BLANK:
            return self._foreign(array, trusted)
        if (node := cell.node) is None or array.dtype != node.dtype:
            self._fill(cell)
            return cell.read(array, layout)
        strides = tuple(stride // array.itemsize for stride in array.strides)
        window = Window(node, array.shape, strides, (layout[0] - cell.start) // array.itemsize)
        return window if node.depth else Value(window.of(node.value.data, []), node.value.error)

    def _foreign(self, array: Array, trusted: bool) -> Value:
        self.strays |= not trusted and not isinstance(array.base, np.ndarray)
        if not is_inexact(array.dtype) or not array.any():
            return Value(array)
        if not trusted:
            self.foreign.update(array.tobytes())
            self.suspect = self.suspect or f"an array is computed outside the trace, before {self.line or 'the end'}"
        return Value(array, Error(unrounded=self.source("a constant", array.size)))

    def last_read(self, array: Array) -> Value:
        """Once the reference has returned, and will not look at its memory again."""
        found = self.peek(array)
        return viewed(found, computed(self, found.node), []) if isinstance(found, Window) else found

    def write(self, array: Array, value: Value) -> None:
        cell = self.memory.find(layout_of(array)[0]) if self.defers and array.size else None
        if cell:
            self._fill(cell)
        if cell and cell.start in self.feeding:  # what waits to read it must do so first
            for other in self.memory.cells():
                self._fill(other)
            self.feeding.clear()
        self.memory.write(array, value)

    def _fill(self, cell: Cell) -> None:
        if (node := cell.node) is not None:
            visible = cell.memory().view(node.dtype).reshape(node.shape)
            cell.node, value = None, computed(self, node, visible)
            self.memory.write(visible, value)
            self.feeding.add(cell.start)

    @contextmanager
    def replaying(self) -> Iterator[None]:
        """The slices have a thread each, and torch must not follow them."""
        with ExitStack() as stack:
            if torch := sys.modules.get("torch"):
                stack.enter_context(torch._C._DisableTorchDispatch())
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(1)
            yield

    def number(self, number: Any) -> Value:
        data = np.asarray(number)
        if data.dtype.kind == "b":
            return Value(data)
        self.foreign.update(data.tobytes())
        self.strays |= number != number
        value = Value(data, Error(unrounded=Source("a constant", self.line, -1)))
        return value if self.jitter is None else self._drawn(value, True)

    def doubt(self, numbers: Sequence[Any]) -> None:
        """NumPy can make a scalar of its own from one of the trace's, and not tell."""
        if self.scalars and any(isinstance(each, np.inexact) for each in numbers):
            self.suspect = self.suspect or f"a number is computed outside the trace, before {self.line}"

    def leave(self, array: Array) -> Array:
        """The values of an array that the reference turns into Python numbers."""
        value = self.read(array)
        if is_inexact(array.dtype):
            self._numbers += array.size
            if not value.error.exact or self._numbers > MOST_NUMBERS:
                raise Lost(f"values become Python numbers at {self.line}")
        return widened(value.data)

    def show(self, value: Value, dtype: np.dtype[Any]) -> Array:
        """A new array of `dtype` for the reference, that stands for the value."""
        value = value if self.jitter is None else self._drawn(value, value.error.coarse)
        visible = narrowed(value.data, dtype)
        wide = None if visible is value.data or dtype in WIDE or not is_inexact(dtype) else widened(value.data)
        dense = root_of(visible).nbytes == visible.nbytes and min(visible.strides, default=1) > 0
        if not (dense and visible.flags.writeable) or self.memory.find(layout_of(visible)[0]):
            visible = visible.copy("K")
        self.memory.add(visible, wide, value.error)
        return visible

    def _drawn(self, value: Value, coarse: bool) -> Value:
        """With an error of the allowed size added. Equal values get equal ones, as they would in a kernel."""
        if value.data.dtype not in WIDE or value.error.role == "given":
            return value
        data, error = rounded = self.used(value, coarse)
        if error.exact:
            return value
        bits = np.asarray(data.real + data.imag, np.float64).reshape(-1).view(np.uint64) + np.uint64(self.jitter or 0)
        for _ in range(2):
            bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
        draws = bits.view(np.int64).reshape(data.shape) * (3**0.5 / 2**63)
        state = Error(unrounded=error.unrounded if rounded is value else None, coarse=error.coarse, role=error.role)
        return Value(np.asarray(data + draws * np.sqrt(rounded.variance())), state)

    def rounding(self, dtype: DType, source: Source, count: float = 1.0) -> Error:
        """Of `count` roundings to `dtype`. Vector units flush float32 subnormals whatever the case says."""
        tiny = 2.0**dtype.min_exponent
        floor = tiny * dtype.roundoff if dtype is FLOAT16 and not self.formats.flush else tiny
        return Error(count * SHARE * dtype.roundoff**2, floor**2 / 3, {source: 1.0})

    def narrow(self, coarse: bool, *, matrix: bool = False) -> DType | None:
        """The 16-bit type that a value may be rounded to here."""
        precision = self.formats.precision
        return self.formats.narrow if coarse and (precision == "eager" or (matrix and precision == "fused")) else None

    def used(self, value: Value, coarse: bool, *, matrix: bool = False) -> Value:
        """The value after the rounding that it may get on its way into an operation."""
        data, error = value
        if error.unrounded is None:
            return value
        dtype = self.narrow(coarse, matrix=matrix)
        if error.cast and self.formats.precision != "once" and (not dtype or error.cast.roundoff > dtype.roundoff):
            dtype = error.cast
        if error.exact:
            dtype = dtype or self.formats.work
            if fits(data, dtype):
                return value
        if dtype is None:
            return value
        source = error.unrounded
        if (few := repeats(data, dtype.roundoff)) and not fits(sample(data), dtype):  # equal values round alike
            source = source._replace(size=few)
        rounding = self.rounding(dtype, source)
        if rounding.absolute < NEGLIGIBLE:  # the operation that made the value has allowed for that
            rounding = rounding.sized(rounding.relative, 0.0)
        elif matrix:  # a kernel may have scaled it down first, and so nearer to underflow
            rounding = rounding.sized(rounding.relative, 32 * rounding.absolute)
        return Value(data, combined(data, [error, rounding], error))
