"""Turn a row's cells into a `Row`, by TTK's rules for each column."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.core.boxes import row_major
from pipeline.core.errors import FieldError, GoldenError
from pipeline.core.nesting import deep_flat, flat, nest
from pipeline.core.tensors import View
from pipeline.sources.ttk import fields
from pipeline.sources.ttk.cells import parse_cell
from pipeline.sources.ttk.header import ATTRIBUTES, BY_KIND, KNOWN, NOTES
from pipeline.sources.ttk.products import products_of, unknown_chips
from pipeline.sources.ttk.row import Declared, Kind, Row, Shape
from pipeline.sources.ttk.workbook import FAULTS

_NOTHING = ("()", "[]", "{}", "''", "None", "((None,None),)")


def flag(cells: Mapping[str, str], column: str, *, default: bool) -> bool:
    try:
        stated = fields.flag(cells.get(column))
    except ValueError as error:
        raise FieldError(column, str(error)) from None
    return default if stated is None else stated


def parse_row(name: str, cells: Mapping[str, str], folder: Path) -> Row:
    """Raises `FieldError` for the first column that is malformed. Files are named relative to `folder`."""
    columns = _Cells(cells, folder)
    op = cells.get("op_name") or cells.get("api_name")
    if op is None:
        raise FieldError("op_name or api_name", "the cell is empty")
    kind: Kind = "kernel" if "op_name" in cells else "aclnn" if op.startswith("aclnn") else "e2e"
    for column in sorted(KNOWN.intersection(cells).difference(BY_KIND[kind])):
        if cells[column].replace(" ", "") not in _NOTHING:
            raise FieldError(column, f"the column is not supported in {kind} rows")
    for column in BY_KIND[kind]:
        if column not in NOTES and (fault := FAULTS.get(cells.get(column, ""))):
            raise FieldError(column, fault)
    series = columns.read("soc_series", fields.words)
    row = Row(
        name=name,
        op=op,
        kind=kind,
        attributes={key: value for part in ATTRIBUTES for key, value in columns.read(part, fields.attributes).items()},
        closeness=columns.read("precision_tolerances", fields.closeness),
        atols=columns.read("absolute_precision", fields.atols),
        products=products_of(series),
        warnings=tuple(f"soc_series: {problem}" for problem in unknown_chips(series)),
        context={},
    )
    if kind == "kernel":
        return _kernel(row, columns)
    return _with_scalars(_e2e(row, columns), columns) if kind == "aclnn" else _e2e(row, columns)


class _Cells:
    def __init__(self, cells: Mapping[str, str], folder: Path = Path()) -> None:
        self.cells, self.folder = cells, folder

    def read(self, column: str, convert: Callable[[Any], Any]) -> Any:
        return _read(column, self.cells.get(column), convert)

    def shapes(self, column: str) -> list[Any]:
        if column not in self.cells:
            raise FieldError(column, "the cell is empty, or there is no such column")
        shapes: list[Any] = self.read(column, fields.shapes)
        return shapes

    def each(self, column: str, like: list[Any], leaf: Callable[[Any], Any], *, tuples: bool = False) -> list[Any]:
        """One value per flat tensor, None where the row gives none. With `tuples`, a value is itself a tuple."""
        sizes = tuple(len(slot) if isinstance(slot, list) else 1 for slot in like)
        return _each(column, self.cells.get(column), sizes, leaf, tuples)

    def tensors(self, shapes: list[Any], dtypes: str, formats: str, files: str, ranges: str = "") -> list[Any]:
        """The flat tensors, from the columns of these names."""
        tensors: list[Declared | None] = []
        for shape, dtype, layout, file, values in zip(
            flat(shapes),
            self.each(dtypes, shapes, fields.dtype),
            self.each(formats, shapes, fields.text),
            self.each(files, shapes, fields.text),
            self.each(ranges, shapes, fields.data_range, tuples=True),
            strict=True,
        ):
            if shape is None:
                tensors.append(None)
            elif dtype is None:
                raise FieldError(dtypes, f"tensor {len(tensors)} has no dtype")
            else:
                path = self.folder.absolute() / file if file else None
                tensors.append(
                    Declared(
                        shape=shape,
                        dtype=dtype,
                        layout=layout or "ND",
                        file=path,
                        values=values or fields.data_range(()),
                    )
                )
        return tensors


def _read(column: str, text: str | None, convert: Callable[[Any], Any]) -> Any:
    """An empty cell is None. Names may stand without quotes."""
    try:
        if text is None or (column.endswith("binaries") and text in _NOTHING):
            return convert(None)
        if column.endswith(("dtypes", "formats", "binaries", "series")) and not re.match(
            r"""[(\['"（‘“]|None$""", text
        ):
            return convert(tuple(word.strip() for word in text.split(",")))
        if column == "absolute_precision" and re.fullmatch(r"\d+,\d+([eE][-+]?\d+)?", text):
            raise ValueError(f"{text!r} has a decimal comma: write it with a point")
        return convert(parse_cell(text, signed_zero=column == "input_data_ranges"))
    except (ValueError, OverflowError, GoldenError) as error:
        raise FieldError(column, str(error)) from None


@lru_cache(maxsize=1024)  # most cells repeat from row to row
def _each(column: str, text: str | None, sizes: tuple[int, ...], leaf: Callable[[Any], Any], tuples: bool) -> list[Any]:
    def convert(value: Any) -> list[Any]:
        return [None if item is None else leaf(item) for item in fields.spread(value, sizes, tuples)]

    values: list[Any] = _read(column, text, convert)
    return values


def _kernel(row: Row, columns: _Cells) -> Row:
    shapes = columns.shapes("input_shapes")
    inputs, input_context = _side(columns, "input", shapes, "manual_input_binaries", "input_data_ranges")
    rule = re.fullmatch(r"\W*(ELEWISE|REDUCE)\W*", columns.cells.get("output_shapes", "").upper())
    if rule:
        shapes = [_inferred(rule[1], shapes, row.attributes)] * len(columns.read("output_dtypes", fields.words) or [0])
    else:
        shapes = columns.shapes("output_shapes")
    outputs, output_context = _side(columns, "output", shapes, "manual_golden_binaries", "")
    written = columns.read("output_inplace_indexes", lambda value: fields.indexes(value, flat(inputs)))
    columns.read("output_shape_unknown_indexes", lambda value: fields.indexes(value, flat(outputs)))
    context = input_context | output_context
    return replace(row, inputs=inputs, outputs=outputs, inferred=bool(rule), written=written, context=context)


def _inferred(rule: str, inputs: list[Any], attributes: Mapping[str, Any]) -> Shape:
    try:
        shape = np.broadcast_shapes(*(each for each in flat(inputs) if each is not None))
        if rule == "ELEWISE":
            return shape
        stated = attributes.get("axes", attributes.get("axis"))
        axes = range(len(shape))
        reduced = axes if stated is None else [axes[axis] for axis in deep_flat(stated)]
    except (ValueError, IndexError, TypeError) as error:
        raise FieldError("output_shapes", f"{rule} does not fit the inputs' shapes and axes: {error}") from None
    return tuple(1 if axis in reduced else length for axis, length in enumerate(shape))


def _side(
    columns: _Cells, side: str, shapes: list[Any], files: str, ranges: str
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    tensors = columns.tensors(shapes, f"{side}_dtypes", f"{side}_formats", files, ranges)
    layouts = [layout or "ND" for layout in columns.each(f"{side}_formats", shapes, fields.text)]
    originals = _or(columns.each(f"{side}_ori_shapes", shapes, fields.optional_shape, tuples=True), flat(shapes))
    original_layouts = _or(columns.each(f"{side}_ori_formats", shapes, fields.text), layouts)
    tensors = [
        tensor and replace(tensor, original_shape=shape, original_layout=layout)
        for tensor, shape, layout in zip(tensors, originals, original_layouts, strict=True)
    ]
    context = {
        f"{side}_dtypes": columns.each(f"{side}_dtypes", shapes, fields.dtype_name),
        f"{side}_formats": layouts,
        f"{side}_ori_formats": original_layouts,
        f"{side}_ori_shapes": originals,
    }
    if ranges:
        context["input_ranges"] = columns.each(ranges, shapes, tuple, tuples=True)
    return tuple(nest(tensors, shapes)), {key: _tuples(nest(value, shapes)) for key, value in context.items()}


def _e2e(row: Row, columns: _Cells) -> Row:
    shapes = columns.shapes("tensor_view_shapes")
    tensors = columns.tensors(shapes, "tensor_dtypes", "tensor_formats", "manual_tensor_binaries", "input_data_ranges")
    views = zip(
        columns.each("tensor_storage_shapes", shapes, fields.optional_shape, tuples=True),
        columns.each("tensor_view_strides", shapes, fields.strides, tuples=True),
        columns.each("tensor_view_offsets", shapes, lambda offset: fields.shape([offset])[0]),
        strict=True,
    )
    tensors = [tensor and _viewed(tensor, *view) for tensor, view in zip(tensors, views, strict=True)]
    context = {
        "tensor_dtypes": columns.each("tensor_dtypes", shapes, fields.dtype_name),
        "tensor_formats": [layout or "ND" for layout in columns.each("tensor_formats", shapes, fields.text)],
        "input_ranges": columns.each("input_data_ranges", shapes, tuple, tuples=True),
    }
    return replace(
        row,
        inputs=tuple(nest(tensors, shapes)),
        output_dtypes=columns.read("output_dtypes", lambda value: tuple(map(fields.dtype, fields.words(value)))),
        written=columns.read("output_tensor_indexes", lambda value: fields.indexes(value, shapes, gaps=False)),
        golden_api=columns.cells.get("golden_api", "").removeprefix("None"),
        context={key: _tuples(nest(value, shapes)) for key, value in context.items()},
    )


def _with_scalars(row: Row, columns: _Cells) -> Row:
    """Only their dtypes tell how many scalars there are."""
    names = columns.read("scalar_dtypes", fields.scalar_dtypes)
    like = nest([None if name is None else () for name in flat(names)], names)
    scalars = columns.tensors(like, "scalar_dtypes", "", "", "scalar_data_ranges") if like else []
    in_place = columns.read("output_inplace_indexes", lambda value: fields.indexes(value, list(row.inputs), gaps=False))
    context = row.context | {"scalar_dtypes": _tuples(names)}
    return replace(row, scalars=tuple(nest(scalars, like)), in_place=in_place, context=context)


def _viewed(tensor: Declared, storage: Shape | None, strides: Shape | None, offset: int | None) -> Declared:
    shape = tensor.shape
    dense = row_major(shape)
    view = View(shape, strides or dense, offset or 0)
    if len(view.strides) != len(shape):
        raise FieldError("tensor_view_strides", f"{strides} does not have the rank of the shape {shape}")
    reach = view.offset + sum((length - 1) * step for length, step in zip(shape, view.strides, strict=True)) + 1
    reach = reach if tensor.size else view.offset
    storage = storage or (shape if reach <= tensor.size else (reach,))
    if reach > math.prod(storage):
        raise FieldError("tensor_storage_shapes", f"the view {shape} needs {reach} elements, more than {storage} holds")
    return tensor if (storage, view) == (shape, View(shape, dense)) else replace(tensor, shape=storage, view=view)


def _or(values: list[Any], defaults: list[Any]) -> list[Any]:
    return [default if value is None else value for value, default in zip(values, defaults, strict=True)]


def _tuples(nested: list[Any]) -> tuple[Any, ...]:
    return tuple(tuple(entry) if isinstance(entry, list) else entry for entry in nested)
