"""Read one file of any known format, which is told by its content, not its name."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO

import polars as pl

from clearprop.io.cells import Cells, Format, NoRowsError, ReadOptions
from clearprop.io.formats import arff, delimited, fann, jsonl, libsvm, parquet, workbook
from clearprop.io.limits import check_width
from clearprop.io.source import Source, detect_encoding, magic, open_binary, open_text, peek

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


def read_file(source: Source, options: ReadOptions) -> Cells:
    with open_binary(source) as file, reporting_damage():
        options = identify(file, options)
        if options.format in _BINARY_READERS:
            cells = _BINARY_READERS[options.format](file, options)
        else:
            with open_text(file, str(options.encoding)) as text:
                cells = _TEXT_READERS[str(options.format)](text, options)
    check_width(cells.frame.width)
    if cells.frame.is_empty():
        raise NoRowsError("the file has no rows of data")
    return cells


def identify(file: IO[bytes], options: ReadOptions) -> ReadOptions:
    """The options with the file's format, and its encoding if it is text."""
    found = options.format or _SIGNATURES.get(magic(file)[:4])
    if found in _BINARY_READERS:
        return replace(options, format=found)
    encoding = options.encoding or detect_encoding(file)
    with open_text(file, encoding) as text:
        found = found or ("csv" if options.separator else _text_format(text))
    return replace(options, format=found, encoding=encoding)


@contextmanager
def reporting_damage() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"the file is damaged or cut off: {cause}") from error


def _text_format(text: IO[str]) -> Format:
    lines = [line for line in map(str.strip, peek(text)) if line]
    if not lines:
        raise NoRowsError("the file is empty")
    if arff.matches(lines):
        return "arff"
    if jsonl.matches(lines):
        return "jsonl"
    if libsvm.matches(lines):
        return "libsvm"
    return "fann" if fann.matches(lines) else "csv"
