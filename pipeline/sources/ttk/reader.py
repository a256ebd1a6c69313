"""Read one column of a row, and spread its values over the row's tensors."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from pipeline.core.errors import FieldError, GoldenError
from pipeline.core.nesting import flat
from pipeline.sources.ttk import fields
from pipeline.sources.ttk.cells import parse_cell
from pipeline.sources.ttk.row import Declared

NOTHING = ("()", "[]", "{}", "''", "None", "((None,None),)")


class Columns:
    def __init__(self, cells: Mapping[str, str], folder: Path) -> None:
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
        if text is None or (column.endswith("binaries") and text in NOTHING):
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
