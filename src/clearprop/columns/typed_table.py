"""Read all of a table, from a file of any known format or a folder of them."""

from typing import Any

import polars as pl

from clearprop.columns.inference import infer_column, infer_columns
from clearprop.columns.reader import ColumnReader
from clearprop.columns.schema import Column, spellings
from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.coded import Coded
from clearprop.io.forks import safe_from_fork
from clearprop.io.opening import open_table
from clearprop.io.source import Source
from clearprop.io.spellings.dates import fixed_zone, zone_named


@safe_from_fork
def read_table(source: Source, *, encoding: str | None = None, **options: Any) -> pl.DataFrame:
    """Read a table, with typed columns, from a file, a folder, bytes or a binary stream.

    The keywords are listed in docs/files.md. Skipped lines, and cells that do not fit their
    column, are reported as warnings. A file that is damaged or ambiguous raises ValueError.
    """
    cells = read_cells(source, ReadOptions(encoding=encoding, **options))
    frame, reader = cells.frame, ColumnReader()
    untyped = [
        each.name
        for each in frame
        if each.dtype in (pl.String, pl.Float64) or each.name in cells.kinds
    ]
    typed = [_typed(cells, column, reader) for column in infer_columns(cells, untyped)]
    for note in cells.notes:
        note.warn()
    reader.report()
    return frame.with_columns(typed)


def read_cells(source: Source, options: ReadOptions | None = None) -> Cells:
    """Read a table's cells, leaving their columns to be typed by the caller."""
    return open_table(source, options).whole()


def _typed(cells: Cells, column: Column, reader: ColumnReader) -> pl.Series:
    """A column for people to work with: whole numbers are integers, and labels keep their case."""
    series = cells.frame[column.name]
    if column.kind == "boolean" and not series.str.contains("(?i)true|false").any():
        column = infer_column(series, "category")  # so that a model can answer "yes" or "no"
    if column.kind == "category":
        keys, common = Coded.of(series).map(column.key), spellings(series, column.key)
        return keys.map(common.get).series(series.name, pl.String)
    values = reader.read(cells, column)
    if column.kind == "number":
        whole = values.cast(pl.Int64, strict=False)
        return whole if whole.equals(values) else values
    if column.zone:
        return values.cast(pl.Datetime("us", fixed_zone(zone_named(column.zone).utcoffset(None))))
    return values
