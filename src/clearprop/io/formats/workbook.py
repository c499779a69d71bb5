"""A sheet of an Excel or OpenDocument workbook."""

import re
import zipfile
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from typing import IO

from clearprop.core.messages import InputError, Option
from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.formats.grid import Grid
from clearprop.io.limits import check_expansion, check_sparse_shape
from clearprop.io.names import fold_name
from clearprop.io.source import magic, size

_HEAD_ROWS = 200
_BLOCK_ROWS = 20_000
_LAST_CELL = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})([0-9]{1,9})"')


def read(file: IO[bytes], options: ReadOptions) -> Cells:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if magic(file).startswith(b"PK"):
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
    head = [list(map(_text, row)) for row in islice(sheet.iter_rows(), _HEAD_ROWS)]
    grid = Grid(head, options)
    rows = enumerate(([_text(value) for value in row] for row in sheet.iter_rows()), 1)
    data = islice(rows, grid.first_row, None)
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
                    letters = enumerate(reversed(last[1]))
                    columns = sum((letter - ord("@")) * 26**i for i, letter in letters)
                    check_sparse_shape(int(last[2]), columns)


def _text(value: object) -> str:
    """A cell as a CSV file would have it, with all its digits."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
