"""Find the headers and the rows in a CSV file or a workbook. Nothing that looks like a case is passed over."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pipeline.core.errors import FieldError, GoldenError
from pipeline.core.files import read_text
from pipeline.sources import limits
from pipeline.sources.ttk.header import KEYS, SHAPES, header_of, unread_columns
from pipeline.sources.ttk.workbook import read_sheets

_NO_HEADER = "no header row with an op_name or api_name column"
_SHAPES = re.compile(r"[(\[（]([\s(\[（,]|None)*[\d)]")
_DTYPE = re.compile(r"(?i)\b((b?float|b?fp?|u?int|complex|hifloat)\d+|bool\b|float\b|double\b|half\b)")


class Line(NamedTuple):
    origin: str
    cells: list[str]
    problem: str = ""


class Entry(NamedTuple):
    """A row by column, without its empty cells."""

    origin: str
    cells: dict[str, str]
    problem: str  # why they cannot be trusted


@dataclass(frozen=True)
class Table:
    origin: str
    columns: tuple[str, ...]
    rows: list[Entry] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_tables(path: Path) -> list[Table]:
    """One for each header."""
    content = limits.read_case_file(path)
    sheets: Iterable[Iterable[Line]]
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        sheets = (
            (Line(f"{path}[{name}]:{number}", row) for number, row in enumerate(grid, 1) if row)
            for name, grid in read_sheets(path, content)
        )
    else:
        sheets = [_csv_lines(path, content)]
    tables = [table for lines in sheets for table in _tables(lines)]
    if not tables:
        raise GoldenError(f"{path} has {_NO_HEADER}")
    # A sheet of results names its cases too.
    return [_checked(table) for table in list(filter(_has_cases, tables)) or tables]


def _tables(lines: Iterable[Line]) -> list[Table]:
    tables: list[Table] = []
    for origin, line, problem in lines:
        cells = [cell.strip().strip("\ufeff\u200b") for cell in line]
        if columns := header_of(cells):
            named = (name or f"column {number}" for number, name in enumerate(columns, 1))
            tables.append(Table(origin, tuple(named)))
        elif tables and any(cells):
            _add(tables[-1], Line(origin, cells, problem))
        elif _is_case(cells):
            raise GoldenError(f"{origin}: this looks like a case, but above it is {_NO_HEADER}")
    return tables


def _is_case(cells: Iterable[str]) -> bool:
    """It has shapes in one cell and dtypes in another, which a title or a line of a legend has not."""
    cells = list(cells)
    return any(map(_SHAPES.match, cells)) and any(_DTYPE.search(cell) for cell in cells if not _SHAPES.match(cell))


def _has_cases(table: Table) -> bool:
    return any(name in table.columns for name in SHAPES) or any(_is_case(row.cells.values()) for row in table.rows)


def _add(table: Table, line: Line) -> None:
    origin, cells, problem = line
    last = max(i for i, name in enumerate(table.columns) if not name.startswith("column "))
    # A remark that was typed without quotes may hold commas. So may shapes, but they then lose a bracket.
    if table.columns[last] == "remark" and all(cell.count("(") == cell.count(")") for cell in cells[:last]):
        cells = [*cells[:last], ", ".join(filter(None, cells[last:]))]
    named = {name: cell for name, cell in zip(table.columns, cells, strict=False) if cell}
    if any(cells[len(table.columns) :]):
        problem = problem or "more cells than the header has columns; is a cell with commas not in quotes?"
    is_note = not any(key in named for key in KEYS) or cells[0].startswith("#")
    if is_note and not problem and not any(key in named for key in SHAPES) and not _is_case(cells):
        table.warnings.append(f"{origin}: read as a note, since it has no operator and shapes")
    else:
        table.rows.append(Entry(origin, named, problem))
        limits.check_case_count(len(table.rows), origin)


def _checked(table: Table) -> Table:
    try:
        if unread := unread_columns(table.columns, [row.cells for row in table.rows]):
            table.warnings.append(f"{table.origin}: not TTK's columns, and so not read: {', '.join(unread)}")
    except FieldError as error:
        raise GoldenError(f"{table.origin}: {error}") from None
    return table


def _csv_lines(path: Path, content: bytes) -> Iterator[Line]:
    lines = io.StringIO(read_text(content, path), newline="").readlines()
    # Rows are full of commas, whatever the separator, so only the header can tell.
    for delimiter in ",;\t|":
        if any(header_of(cells) for _, cells, _ in _records(lines, delimiter)):
            return (Line(f"{path}:{number}", cells, problem) for number, cells, problem in _records(lines, delimiter))
    return iter(())


def _records(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str], str]]:
    """Each with its first line's number. After a quote that is left open, reading goes on with the next line."""
    done = 0
    while done < len(lines):
        start = done
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                yield done + 1, cells, ""
                done = start + reader.line_num
        except csv.Error as error:
            line = lines[done].rstrip("\r\n").replace("\0", "")
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])
            whole = line.count('"') % 2 == 0 and len(line) <= csv.field_size_limit()  # as with a space after a quote
            done += 1
            yield done, cells, "" if whole else f"{error}; is a quote left open?"
