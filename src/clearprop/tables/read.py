"""Read a table from a file of any known format, which is told by its content, not its name."""

import warnings
from dataclasses import replace
from typing import IO, Any

import polars as pl

from clearprop.tables import words
from clearprop.tables.cells import Cells, Format, ReadOptions
from clearprop.tables.columns import spellings
from clearprop.tables.formats import arff, delimited, fann, jsonl, libsvm, parquet, workbook
from clearprop.tables.limits import check_width
from clearprop.tables.source import Source, detect_encoding, magic, open_binary, open_text, peek

_SIGNATURES: dict[bytes, Format] = {
    b"PAR1": "parquet",
    b"PK\x03\x04": "xlsx",
    b"\xd0\xcf\x11\xe0": "xlsx",
}
_BINARY_READERS = {"parquet": parquet.read, "xlsx": workbook.read}
_TEXT_READERS = {
    "arff": arff.read,
    "csv": delimited.read,
    "fann": fann.read,
    "jsonl": jsonl.read,
    "libsvm": libsvm.read,
}


def read_table(source: Source, *, encoding: str | None = None, **options: Any) -> pl.DataFrame:
    """Read a table, with typed columns, from a path, bytes or a binary stream.

    The keywords are the fields of `ReadOptions`. Skipped lines, and cells that do not fit their
    column, are reported as warnings. A file that is damaged or ambiguous raises ValueError.
    """
    cells = read_cells(source, ReadOptions(encoding=encoding, **options))
    notes = list(cells.notes)
    frame = pl.DataFrame([_typed(cells, name, notes) for name in cells.frame.columns])
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return frame


def read_cells(source: Source, options: ReadOptions | None = None) -> Cells:
    """Read a table's cells, leaving their columns to be typed by the caller."""
    with open_binary(source) as file:
        try:
            cells = _read(file, options or ReadOptions())
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            cause = str(error).partition("\n")[0]
            raise ValueError(f"the file is damaged or cut off: {cause}") from error
    check_width(cells.frame.width)
    if cells.frame.is_empty():
        raise ValueError("the file has no rows of data")
    return cells


def _read(file: IO[bytes], options: ReadOptions) -> Cells:
    found = options.format or _SIGNATURES.get(magic(file)[:4])
    if found in _BINARY_READERS:
        return _BINARY_READERS[found](file, replace(options, format=found))
    encoding = options.encoding or detect_encoding(file)
    with open_text(file, encoding) as text:
        found = found or ("csv" if options.separator else _text_format(text))
        return _TEXT_READERS[found](text, replace(options, format=found, encoding=encoding))


def _text_format(text: IO[str]) -> Format:
    lines = [line for line in map(str.strip, peek(text)) if line]
    if not lines:
        raise ValueError("the file is empty")
    if arff.matches(lines):
        return "arff"
    if jsonl.matches(lines):
        return "jsonl"
    if libsvm.matches(lines):
        return "libsvm"
    return "fann" if fann.matches(lines) else "csv"


def _typed(cells: Cells, name: str, notes: list[str]) -> pl.Series:
    """A column for people to work with: whole numbers are integers, and labels keep their case."""
    series = cells.frame[name]
    if series.dtype not in (pl.String, pl.Float64) and name not in cells.kinds:
        return series
    column = cells.infer(name)
    if column.kind == "boolean" and not words.fold(series).is_in(["true", "false"]).any():
        column = cells.infer(name, "category")  # so that a model can answer "yes" or "no"
    values, unread, example = cells.convert(column)
    if unread:
        notes.append(column.unread_note(unread, example))
    if column.kind == "category":
        return values.replace(spellings(series, column))
    if column.kind == "number":
        whole = values.cast(pl.Int64, strict=False)
        return whole if whole.equals(values) else values
    return values
