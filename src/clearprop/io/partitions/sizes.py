"""When a table is too large to hold, and how large its partitions are."""

import os
from typing import IO

import polars as pl

from clearprop.core.messages import InputError
from clearprop.io.source import magic, size

_VARIABLE = "CLEARPROP_STREAM_BYTES"
_LARGE_BYTES = 256 << 20
_PARTITIONS_OF_LARGE = 16
_NARROW_COLUMNS = 4096  # A partition costs time for each column, however short it is.


def large_bytes() -> int:
    """A table whose size is above this is streamed."""
    given = os.environ.get(_VARIABLE, "").strip()
    if given and not given.isdecimal():
        raise InputError(f"{_VARIABLE} is a number of bytes, not {given!r}")
    return int(given) if given else _LARGE_BYTES


def partition_bytes(columns: int = 1) -> int:
    usual = min(large_bytes(), _LARGE_BYTES) // _PARTITIONS_OF_LARGE
    return max(usual, usual * columns // _NARROW_COLUMNS, 1)


def text_bytes(file: IO[bytes]) -> int:
    """The size of a text file: its length, or 8 bytes a cell if that is more."""
    start, length = magic(file, 1 << 16), size(file)
    cells = max(map(start.count, b"\r\n")) + max(map(start.count, b",;\t| "))
    return max(length, 8 * cells * length // max(len(start), 1))


def frame_bytes(frame: pl.DataFrame) -> int:
    """A frame's size: 8 bytes a cell, as it has once its columns are read, and its text."""
    text = [column.str.len_bytes().sum() for column in frame if column.dtype == pl.String]
    others = [c.estimated_size() for c in frame if c.dtype.is_nested() or c.dtype == pl.Binary]
    return 8 * frame.height * frame.width + sum(map(int, text + others))
