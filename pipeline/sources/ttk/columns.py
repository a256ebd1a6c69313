"""Turn a row's cells into a `Row`, by TTK's rules for each column."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.core.boxes import row_major
from pipeline.core.errors import FieldError
from pipeline.core.nesting import deep_flat, flat, nest
from pipeline.core.tensors import View
from pipeline.sources.ttk import fields
from pipeline.sources.ttk.header import ATTRIBUTES, BY_KIND, KNOWN, NOTES
from pipeline.sources.ttk.products import products_of, unknown_chips
from pipeline.sources.ttk.reader import NOTHING, Columns
from pipeline.sources.ttk.row import Declared, Kind, Row, Shape
from pipeline.sources.ttk.workbook import FAULTS


def flag(cells: Mapping[str, str], column: str, *, default: bool) -> bool:
    try:
        stated = fields.flag(cells.get(column))
    except ValueError as error:
        raise FieldError(column, str(error)) from None
    return default if stated is None else stated


def parse_row(name: str, cells: Mapping[str, str], folder: Path) -> Row:
    """Raises `FieldError` for the first column that is malformed. Files are named relative to `folder`."""
    columns = Columns(cells, folder)
    op = cells.get("op_name") or cells.get("api_name")
    if op is None:
        raise FieldError("op_name or api_name", "the cell is empty")
    kind: Kind = "kernel" if "op_name" in cells else "aclnn" if op.startswith("aclnn") else "e2e"
    for column in sorted(KNOWN.intersection(cells).difference(BY_KIND[kind])):
        if cells[column].replace(" ", "") not in NOTHING:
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


def _kernel(row: Row, columns: Columns) -> Row:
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
    columns: Columns, side: str, shapes: list[Any], files: str, ranges: str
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


def _e2e(row: Row, columns: Columns) -> Row:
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


def _with_scalars(row: Row, columns: Columns) -> Row:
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
