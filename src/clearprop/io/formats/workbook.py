"""A sheet of an Excel or OpenDocument workbook."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from typing import IO
from xml.etree.ElementTree import ParseError

from clearprop.core.messages import InputError, Option
from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.formats.grid import Grid
from clearprop.io.formats.percents import column_number, percent_cells
from clearprop.io.limits import check_expansion, check_sparse_shape
from clearprop.io.names import fold_name
from clearprop.io.source import magic, size

_HEAD_ROWS = 200
_BLOCK_ROWS = 20_000
_LAST_CELL = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})([0-9]{1,9})"')


def read(file: IO[bytes], options: ReadOptions) -> Cells:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipped := magic(file).startswith(b"PK"):
            with zipfile.ZipFile(file) as archive:
                _check_size(archive, size(file))
            file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        if options.sheet is not None:
            names = [name for name in names if fold_name(name) == fold_name(options.sheet)]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"the file is no workbook, or is damaged or locked: {error}") from error

    filled = [sheet for sheet in sheets if sheet.height]
    tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled
    if len(tables) != 1:
        listed = ", ".join(map(repr, [sheet.name for sheet in tables] or book.sheet_names))
        problem = "several sheets hold tables" if tables else "no table was found"
        raise InputError(t"{problem}; set {Option('sheet')} to one of {listed}")

    sheet = tables[0]
    percents = _percents(file, sheet.name) if zipped else {}
    left = sheet.start[1] if sheet.start else 0

    def rows() -> Iterator[tuple[int, list[str]]]:
        for at, row in islice(enumerate(sheet.iter_rows()), options.skip_lines, None):
            cells = list(map(_text, row))
            for column in (each - left for each in percents.get(at, ())):
                if 0 <= column < len(row) and type(value := row[column]) in (int, float):
                    cells[column] = f"{Decimal(repr(value)).scaleb(2).normalize():f}%"
            yield at + 1, cells

    grid = Grid([row for _, row in islice(rows(), _HEAD_ROWS)], options)
    data = islice(rows(), grid.first_row, None)
    while block := list(islice(data, _BLOCK_ROWS)):
        grid.add_rows(block)
    return grid.cells(replace(options, sheet=sheet.name))


def _check_size(archive: zipfile.ZipFile, packed: int) -> None:
    check_expansion(packed, sum(part.file_size for part in archive.infolist()))
    # A sheet is loaded as a full rectangle, which one far-off cell can make enormous.
    for name in archive.namelist():
        if name.startswith("xl/worksheets/"):
            with archive.open(name) as part:
                if last := _LAST_CELL.search(part.read(4096)):
                    check_sparse_shape(int(last[2]), column_number(last[1]))


def _percents(file: IO[bytes], sheet: str) -> dict[int, list[int]]:
    """By row, the columns whose cells show a percentage."""
    columns = defaultdict(list)
    try:
        with zipfile.ZipFile(file) as archive:
            for row, column in percent_cells(archive, sheet):
                columns[row].append(column)
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"the workbook's formats are damaged: {error}") from error
    return columns


def _text(value: object) -> str:
    """A cell as a CSV file would have it, with all its digits."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
