"""What is known of each array, kept by address. Views share it, whichever library made them."""

import weakref
from bisect import bisect_right, insort
from typing import Any

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.numerics.trace.error import Error, Value, expanded, is_array, is_zero, merged
from pipeline.numerics.trace.widths import WIDE, narrowed, widened

Layout = tuple[int, tuple[int, ...], tuple[int, ...], np.dtype[Any]]  # address, shape, strides, dtype


class Lost(BaseException):
    """The reference did something that the trace cannot follow. Its own `except` clauses must not catch this."""


def layout_of(array: Array) -> Layout:
    return array.__array_interface__["data"][0], array.shape, array.strides, array.dtype


def root_of(array: Array) -> Array:
    """The array that lives as long as this one's memory."""
    while isinstance(base := getattr(array.base, "base", None) if _is_shell(array.base) else array.base, np.ndarray):
        array = base
    return array


def _is_shell(base: object) -> bool:
    """What `as_strided` puts between an array and its view."""
    return not isinstance(base, np.ndarray) and hasattr(base, "__array_interface__")


def _part(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


class Cell:
    """One allocation. The reference sees it in its own dtype; `wide` has the float64 values, where those differ."""

    def __init__(self, array: Array, wide: Array | None, error: Error) -> None:
        self.layout: Layout = layout_of(array)
        self.start, self.stop = self.layout[0], self.layout[0] + array.nbytes
        self.part = _part(array.dtype)
        self.wide, self.error = wide, error
        # For views, the same by position in memory, with two entries for a complex number.
        self.flat_wide: Array | None = None
        self.flat_variance: Array | None = None
        self.flat_error: Error | None = None  # what `flat_variance` leaves out
        self.written = 0  # elements written since; only the flat form holds them
        self.owner: Any = None
        self.node: Any = None  # what is still to be computed into it; see `slices`

    def read(self, array: Array, layout: Layout) -> Value:
        if layout == self.layout and not self.written:
            return Value(array if self.wide is None else self.wide, self.error)
        if _part(array.dtype) != self.part:
            if not self.error.exact and self._has_variance():
                raise Lost("it reads the bits of a computed value")
            return Value(array, Error(coarse=self.error.coarse))
        error = self._flatten()
        data = array if self.flat_wide is None else self._view(self.flat_wide, layout)
        if self.written and data is not array:
            data = data.copy()
        if self.flat_variance is None:
            return Value(data, error)
        variance = self._view(self.flat_variance, layout)
        if variance.dtype.kind == "c":
            variance = variance.real + variance.imag
        elif self.written:
            variance = variance.copy()
        return Value(data, error.sized(error.relative, variance))

    def write(self, array: Array, value: Value) -> None:
        """Change a part."""
        layout = layout_of(array)
        if _part(array.dtype) != self.part:
            if self.wide is not None or not (self.error.exact and value.error.exact):
                raise Lost("it writes the bits of a computed value")
            array[...] = value.data
            return
        error = self._flatten()
        if not self.written:
            whole = Value(self._own_values(), error)
            if self.flat_wide is not None:
                self.flat_wide = self.flat_wide.copy()
            if not error.exact:
                self.flat_variance = whole.full_variance() + (0 if self.flat_variance is None else self.flat_variance)
            self.written = 1 + (0 if error.exact else whole.data.size)
        size = (self.stop - self.start) // self.part.itemsize
        visible = narrowed(value.data, array.dtype)
        if self.flat_wide is None and visible is not value.data and array.dtype.kind not in "biu":
            self.flat_wide = widened(self._own_values())
        if self.flat_variance is None and not value.error.exact:
            self.flat_variance = np.zeros(size)
        if self.flat_variance is not None:
            self._view(self.flat_variance, layout)[...] = self._halves(value.variance(), array.dtype)
        if self.flat_wide is not None:
            self._view(self.flat_wide, layout)[...] = widened(value.data)
        array[...] = visible
        self.error = self.flat_error = merged([error, value.error], [self.written, array.size], 0.0, 0.0)
        self.written += array.size

    def _has_variance(self) -> bool:
        error = self._flatten()
        return not (is_zero(error.relative) and is_zero(error.absolute)) or bool(np.any(self.flat_variance))

    def _flatten(self) -> Error:
        if self.flat_error is None:
            error, (_, shape, _, dtype) = self.error, self.layout
            if self.wide is not None:
                self.flat_wide = self._flat(widened(self.wide))
            if error.exact or (error.uniform and dtype.kind != "c"):
                self.flat_error = error
            else:
                kept = 0.0 if is_array(error.relative) or dtype.kind == "c" else error.relative
                data = self._view(self._own_values(), self.layout) if is_zero(kept) else np.empty(0)
                variance = Value(data, error).variance() if is_zero(kept) else error.absolute
                self.flat_variance = self._flat(self._halves(expanded(variance, shape), dtype))
                self.flat_error = error.sized(kept, 0.0)
        return self.flat_error

    def _own_values(self) -> Array:
        """Flat, as float64 if there is that form."""
        if self.flat_wide is not None:
            return self.flat_wide
        return self.memory().view(self.part)

    def memory(self) -> Array:
        return np.asarray(self.owner() if isinstance(self.owner, weakref.ref) else self.owner).ravel("K")

    def _flat(self, values: Array) -> Array:
        _, shape, strides, dtype = self.layout
        alike = all(a * dtype.itemsize == b * values.itemsize for a, b in zip(values.strides, strides, strict=False))
        if alike and values.flags.c_contiguous and values.shape == shape:
            return values.reshape(-1).view(np.float64)
        flat = np.empty((self.stop - self.start) // self.part.itemsize)
        self._view(flat, self.layout)[...] = values
        return flat

    def _view(self, flat: Array, layout: Layout) -> Array:
        address, shape, strides, dtype = layout
        unit, step = self.part.itemsize, flat.itemsize
        kind = np.dtype(f"c{2 * step}") if dtype.kind == "c" else flat.dtype
        return np.ndarray(shape, kind, flat, (address - self.start) // unit * step, [s // unit * step for s in strides])

    @staticmethod
    def _halves(variance: Any, dtype: np.dtype[Any]) -> Any:
        return variance * (0.5 + 0.5j) if dtype.kind == "c" else variance


class Memory:
    def __init__(self) -> None:
        self._starts: list[int] = []
        self._cells: dict[int, Cell] = {}
        self._freed: list[Cell] = []

    def find(self, address: int) -> Cell | None:
        while self._freed:
            if self._cells.get((cell := self._freed.pop()).start) is cell:
                del self._cells[cell.start], self._starts[bisect_right(self._starts, cell.start) - 1]
        place = bisect_right(self._starts, address)
        return cell if place and address < (cell := self._cells[self._starts[place - 1]]).stop else None

    def cells(self) -> list[Cell]:
        self.find(0)
        return list(self._cells.values())

    def add(self, array: Array, wide: Array | None, error: Error, *, keep: bool = False) -> Cell:
        """`array` is dense. It is forgotten when it is freed; `keep` it if it does not own its memory."""
        cell = Cell(array, wide, error)
        if not array.size:
            return cell
        if self.find(cell.start) is None:
            insort(self._starts, cell.start)
        self._cells[cell.start], freed = cell, self._freed

        def forget(_: object) -> None:
            cell.__dict__ = {"start": cell.start, "stop": cell.stop, "node": None}
            freed.append(cell)

        cell.owner = array if keep else weakref.ref(root_of(array), forget)
        return cell

    def write(self, array: Array, value: Value) -> None:
        """`value` has the shape of `array`, and is this call's to keep."""
        if not array.size:
            return
        cell = self.find((layout := layout_of(array))[0]) or self._adopt(array)
        if (layout[0], array.nbytes, _part(array.dtype)) != (cell.start, cell.stop - cell.start, cell.part):
            cell.write(array, value)
            return
        if (visible := narrowed(value.data, array.dtype)) is not array:
            array[...] = visible
        cell.layout, cell.error, cell.written = layout, value.error, 0
        cell.wide = (
            None if visible is value.data or array.dtype.kind in "biu" or array.dtype in WIDE else widened(value.data)
        )
        cell.flat_wide = cell.flat_variance = cell.flat_error = None

    def clear(self) -> None:
        for cell in self._cells.values():
            cell.owner = None  # its callback refers to the cell
        self._starts, self._cells = [], {}

    def _adopt(self, array: Array) -> Cell:
        root = root_of(array)
        if not root.flags.forc:
            raise Lost("it writes into memory of unknown extent")
        cell = self.add(root, None, Error())
        cell.part = _part(array.dtype)
        return cell
