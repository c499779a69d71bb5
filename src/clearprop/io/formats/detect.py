"""Read one file of any known format, which is told by its content, not its name."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

import polars as pl

from clearprop.core.messages import InputError
from clearprop.io.cells import Cells, Format, NoRowsError, ReadOptions
from clearprop.io.formats import arff, delimited, fann, jsonl, libsvm, workbook
from clearprop.io.limits import check_width
from clearprop.io.source import detect_encoding, magic, open_text, peek, rewound

_SIGNATURES: dict[bytes, Format] = {
    b"PAR1": "parquet",
    b"PK\x03\x04": "xlsx",
    b"\xd0\xcf\x11\xe0": "xlsx",
}
_TEXT_FORMATS: dict[Format, Any] = {"arff": arff, "jsonl": jsonl, "libsvm": libsvm, "fann": fann}


def read_file(file: IO[bytes], options: ReadOptions) -> Cells:
    with reporting_damage():
        options = identify(file, options)
        if options.format == "parquet":
            check_width(len(pl.read_parquet_schema(rewound(file))))
            cells = Cells(pl.read_parquet(rewound(file)), options)
        elif options.format == "xlsx":
            cells = workbook.read(file, options)
        else:
            with open_text(file, str(options.encoding)) as text:
                cells = _TEXT_FORMATS.get(options.format or "csv", delimited).read(text, options)
    check_width(cells.frame.width)
    if cells.frame.is_empty():
        raise NoRowsError("the file has no rows of data")
    return cells


def identify(file: IO[bytes], options: ReadOptions) -> ReadOptions:
    """The options with the file's format, and its encoding if it is text."""
    found = options.format or _SIGNATURES.get(magic(file)[:4])
    if found in _SIGNATURES.values():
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
        raise InputError(f"the file is damaged or cut off: {cause}") from error


def _text_format(text: IO[str]) -> Format:
    lines = [line for line in map(str.strip, peek(text)) if line]
    if not lines:
        raise NoRowsError("the file is empty")
    return next((name for name, module in _TEXT_FORMATS.items() if module.matches(lines)), "csv")
