"""Read all of a table, from a file of any known format or a folder of them."""

import warnings
from typing import Any

import polars as pl

from clearprop.columns.schema import respelt
from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.opening import open_table
from clearprop.io.source import Source
from clearprop.io.spellings import words


def read_table(source: Source, *, encoding: str | None = None, **options: Any) -> pl.DataFrame:
    """Read a table, with typed columns, from a file, a folder, bytes or a binary stream.

    The keywords are listed in docs/files.md. Skipped lines, and cells that do not fit their
    column, are reported as warnings. A file that is damaged or ambiguous raises ValueError.
    """
    cells = read_cells(source, ReadOptions(encoding=encoding, **options))
    notes = list(map(str, cells.notes))
    frame = pl.DataFrame([_typed(cells, name, notes) for name in cells.frame.columns])
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return frame


def read_cells(source: Source, options: ReadOptions | None = None) -> Cells:
    """Read a table's cells, leaving their columns to be typed by the caller."""
    return open_table(source, options).whole()


def _typed(cells: Cells, name: str, notes: list[str]) -> pl.Series:
    """A column for people to work with: whole numbers are integers, and labels keep their case."""
    series = cells.frame[name]
    if series.dtype not in (pl.String, pl.Float64) and name not in cells.kinds:
        return series
    column = cells.infer(name)
    if column.kind == "boolean" and not words.fold(series).is_in(["true", "false"]).any():
        column = cells.infer(name, "category")  # so that a model can answer "yes" or "no"
    if column.kind == "category":
        return respelt(series, column)
    values, unread, example = cells.convert(column)
    if unread:
        notes.append(column.unread_note(unread, example))
    if column.kind == "number":
        whole = values.cast(pl.Int64, strict=False)
        return whole if whole.equals(values) else values
    return values
