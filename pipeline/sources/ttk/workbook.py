"""The cells of an xlsx workbook, as text."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

from pipeline.core.errors import GoldenError
from pipeline.sources import limits

MAX_UNPACKED_BYTES = 8 * limits.MAX_FILE_BYTES
_NO_RESULT = "#NO SAVED RESULT"  # stands for a formula that no spreadsheet program has computed yet
FAULTS = {
    _NO_RESULT: "the formula has no saved result",
    **{code: f"the cell is {code}" for code in ("#REF!", "#N/A", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")},
}

_ERROR = re.compile(rb'(<(?:\w+:)?c [^<>]*?\bt=)"e"')
_UNCOMPUTED = re.compile(
    rb'<((?:\w+:)?)c (?![^<>]*\bt="str")[^<>]*?\b(r="\w+")[^<>]*>\s*<\1f\b(?:[^<>]*/>|[^<]*</\1f>)'
    rb"\s*(?:<\1v\s*/>|<\1v></\1v>)?\s*</\1c>"
)
_FILLED = re.compile(rb'[<:]c [^<>]*?\br="([A-Z]+)(\d+)"[^<>]*(?<!/)>(?!</)')


def read_sheets(path: Path, content: bytes) -> Iterator[tuple[str, list[list[str]]]]:
    """Each sheet's name and rows, from cell A1 on."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(_prepared(path, content))
        for name in book.sheet_names:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)  # asks for an option that Python 3.10's build lacks
                sheet = book.get_sheet_by_name(name)
            grid = [list(map(_text, row)) if row.count("") < len(row) else [] for row in sheet.to_python(False)]
            for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
                for row in grid[top + 1 : bottom + 1]:  # down a column, one value stands for several cases
                    if column < min(len(row), len(grid[top])):
                        row[column] = grid[top][column]
            yield name, grid
    except (CalamineError, zipfile.BadZipFile, OSError, ValueError) as error:
        raise GoldenError(f"{path} is not a readable xlsx workbook: {error}") from None


def _prepared(path: Path, content: bytes) -> io.BytesIO:
    """calamine takes `#REF!` and a formula without a result for empty cells, so they are turned into text first."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(copy, "w") as target:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise GoldenError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB")
        for name in dict.fromkeys(archive.namelist()):
            part = archive.read(name)
            if b"sheetData" in part:
                _require_small(path, part)
                part = _ERROR.sub(rb'\1"str"', part)
                part = _UNCOMPUTED.sub(rb'<\1c \2 t="str"><\1v>%b</\1v></\1c>' % _NO_RESULT.encode(), part)
            target.writestr(name, part)
    copy.seek(0)
    return copy


def _require_small(path: Path, sheet: bytes) -> None:
    """calamine allocates the whole rectangle round the filled cells."""
    if filled := _FILLED.findall(sheet):
        last_column = max({column for column, _ in filled}, key=lambda letters: (len(letters), letters))
        last_row = max(map(int, {row for _, row in filled}))
        if last_row * reduce(lambda number, letter: number * 26 + letter - 64, last_column, 0) > limits.MAX_VALUES:
            raise GoldenError(
                f"{path}: a sheet has values as far as column {last_column.decode()} and row {last_row}, "
                f"which is more than the limit of {limits.MAX_VALUES:,} cells"
            )


def _text(value: object) -> str:
    """A sheet has no whole numbers, only floats."""
    return str(int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value)
