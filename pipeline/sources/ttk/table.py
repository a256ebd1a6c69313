"""Find the header and the rows in a CSV file or a workbook."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pipeline.core.errors import GoldenError
from pipeline.sources import limits

KEY_COLUMNS = ("op_name", "api_name")
MAX_UNPACKED_BYTES = 8 * limits.MAX_FILE_BYTES

_KEY = re.compile(r"""(?:^|[,;\t|])[ "]*(?:op|api)[ _-]name[ "]*(?:$|[,;\t|])""", re.IGNORECASE)
_NO_HEADER = "no header row with an op_name or api_name column"

Lines = Iterable[tuple[str, list[str]]]  # where each is, and its cells


@dataclass(frozen=True)
class Table:
    origin: str
    columns: tuple[str, ...]
    rows: list[tuple[str, dict[str, str]]]  # where each is, and its cells that are not empty


def read_tables(path: Path) -> list[Table]:
    """One for a CSV file, and one for each sheet that has a header."""
    content = limits.read_case_file(path)
    sheets = _sheets(path, content) if path.suffix.lower() == ".xlsx" else [_csv_lines(path, content)]
    if tables := [table for lines in sheets if (table := _table(lines))]:
        return tables
    raise GoldenError(f"{path} has {_NO_HEADER}")


def _table(lines: Lines) -> Table | None:
    table = None
    for origin, line in lines:
        cells = [cell.strip() for cell in line]
        if not any(cells):
            continue
        if table is None:
            table = _header(origin, cells)
        elif not _is_header(cells):
            table.rows.append((origin, _named(origin, table.columns, cells)))
            limits.check_case_count(len(table.rows), origin)
        elif [name for name in map(_column, cells) if name] != [name for name in table.columns if name]:
            raise GoldenError(f"{origin}: a second, different header; keep one table to a file or sheet")
    return table


def _column(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.lstrip("\ufeff").lower())


def _is_header(cells: list[str]) -> bool:
    return any(len(cell) < 12 and cell[-4:].lower() == "name" and _column(cell) in KEY_COLUMNS for cell in cells)


def _header(origin: str, cells: list[str]) -> Table | None:
    if not _is_header(cells):
        return None
    seen: set[str] = set()
    for name in filter(None, map(_column, cells)):
        if name in seen:
            raise GoldenError(f"{origin}: the column {name!r} is there twice")
        seen.add(name)
    return Table(origin, tuple(map(_column, cells)), [])


def _named(origin: str, columns: tuple[str, ...], cells: list[str]) -> dict[str, str]:
    if any(cells[len(columns) :]):
        raise GoldenError(f"{origin}: more cells than the header has columns; is a cell with commas not in quotes?")
    return {name: cell for name, cell in zip_longest(columns, cells) if name and cell}


def _csv_lines(path: Path, content: bytes) -> Lines:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise GoldenError(
            f"{path}:{line}: the encoding is not UTF-8 (GBK or UTF-16, perhaps): save it as 'CSV UTF-8' or as xlsx"
        ) from None
    lines = io.StringIO(text, newline="").readlines()
    start = next((i for i, line in enumerate(lines) if _KEY.search(line.strip("\r\n"))), None)
    if start is None:
        return
    # Rows are full of commas, whatever the separator, so only the header can tell.
    reader = csv.reader(
        lines[start:], delimiter=max(",;\t|", key=lines[start].count), skipinitialspace=True, strict=True
    )
    number = start + 1
    try:
        for cells in reader:
            yield f"{path}:{number}", cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise GoldenError(f"{path}:{number}: {error}; is a quote left open?") from None


def _sheets(path: Path, content: bytes) -> Iterator[Lines]:
    formulas = _workbook(path, content, computed=False)
    results = None
    for sheet in formulas.worksheets:
        where = f"{path}[{sheet.title}]"
        if sheet.max_row * sheet.max_column > limits.MAX_VALUES:
            raise GoldenError(f"{where} spans more than the limit of {limits.MAX_VALUES:,} cells")
        grid = [list(row) for row in sheet.iter_rows()]
        for row in grid:
            for i, cell in enumerate(row):
                if cell.data_type == "f":
                    results = results or _workbook(path, content, computed=True)
                    row[i] = results[sheet.title][cell.coordinate]
                    if row[i].value is None and row[i].data_type == "n":
                        raise GoldenError(f"{where}: the formula in {cell.coordinate} has no saved result")
        for merged in sheet.merged_cells.ranges:  # down a column, one value stands for several cases
            for row in grid[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
        yield [
            (f"{where}:{number}", ["" if cell.value is None else str(cell.value) for cell in row])
            for number, row in enumerate(grid, 1)
        ]


def _workbook(path: Path, content: bytes, *, computed: bool) -> Any:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no cases
            if sum(part.file_size for part in archive.infolist()) <= MAX_UNPACKED_BYTES:
                return openpyxl.load_workbook(io.BytesIO(content), data_only=computed)
    except Exception as error:  # openpyxl lets the errors of its parsers through
        raise GoldenError(f"{path} is not a readable xlsx workbook: {error}") from None
    raise GoldenError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB")
