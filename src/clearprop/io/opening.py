"""Open whatever holds a table as a `Table`."""

import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import polars as pl

from clearprop.io.cells import NoRowsError, ReadOptions
from clearprop.io.formats.detect import identify, read_file, reporting_damage
from clearprop.io.frames import frame_cells
from clearprop.io.partitions.folder import table_files
from clearprop.io.partitions.lazy import dask_partitions, is_dask_frame
from clearprop.io.partitions.parquet import parquet_bytes, parquet_partitions
from clearprop.io.partitions.partition import FilePartition, Partition, naming
from clearprop.io.partitions.scratch import Scratch
from clearprop.io.partitions.sizes import large_bytes, partition_bytes, text_bytes
from clearprop.io.partitions.text import text_partitions
from clearprop.io.source import is_copy, open_binary
from clearprop.io.table import Table

_DIVIDERS = {"csv": text_partitions, "parquet": parquet_partitions}


def is_lazy(source: object) -> bool:
    """Whether it is a Polars LazyFrame or a Dask DataFrame."""
    return isinstance(source, pl.LazyFrame) or is_dask_frame(source)


def is_file(source: object) -> bool:
    """Whether it is a path, bytes or a binary stream."""
    return isinstance(source, str | os.PathLike | bytes) or hasattr(type(source), "read")


def open_table(source: Any, options: ReadOptions | None = None) -> Table:
    """Open a path, a folder, bytes, a binary stream, a frame, an array or a list of rows.

    The table is read into memory, unless it is large and can be divided into partitions.
    """
    options = options or ReadOptions()
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if isinstance(source, pl.LazyFrame):  # Its query runs once, and not again in every pass.
        width = max(len(source.collect_schema()), 1)
        with tempfile.TemporaryFile() as file:
            rows = partition_bytes(width) // (8 * width) + 1
            source.sink_parquet(file, compression="lz4", statistics=False, row_group_size=rows)
            return _open_file(file, None, replace(options, format="parquet", header=True))
    if is_dask_frame(source):
        partitions, size = dask_partitions(source, options.day_first)
    elif path and path.is_dir():
        partitions, size = _folder_partitions(path, options)
    elif is_file(source):
        with open_binary(source) as file:
            if isinstance(source, bytes):
                return Table.of(read_file(file, options))
            return _open_file(file, path, options)
    else:
        return Table.of(frame_cells(source, options.day_first, options.expected))
    table = Table.from_partitions(partitions, size)
    return table if size > large_bytes() else Table.of(table.whole())


def _open_file(file: IO[bytes], path: Path | None, options: ReadOptions) -> Table:
    with reporting_damage():
        options, size = _measure(file, options)
        if size <= large_bytes() or options.format not in _DIVIDERS:
            return Table.of(read_file(file, options))
        return Table.from_partitions(_divide(file, path, options, Scratch()), size)


def _folder_partitions(folder: Path, options: ReadOptions) -> tuple[list[Partition], int]:
    partitions: list[Partition] = []
    total, scratch = 0, Scratch()
    for path, keys in table_files(folder):
        with naming(str(path)), suppress(NoRowsError), open_binary(path) as file:
            found, size = _measure(file, options)
            own: list[Partition]
            if size > partition_bytes() and found.format in _DIVIDERS:
                own = _divide(file, path, found, scratch)
            else:
                own = [FilePartition(name=str(path), path=path.absolute(), options=found)]
            if not partitions:
                # A later file's header is known by the first one's names, however few its rows.
                first = Table.from_partitions(own, size).header
                names, rows = tuple(first.frame.columns), first.options.header_rows or 1
                options = replace(options, expected=names, expected_header_rows=rows)
            partitions += [replace(each, keys=keys) for each in own]
            total += size
    if not partitions:
        raise NoRowsError(f"the folder {folder} has no file with rows of data")
    return partitions, total


def _measure(file: IO[bytes], options: ReadOptions) -> tuple[ReadOptions, int]:
    """The options with the file's format and encoding, and the table's size."""
    options = identify(file, options)
    return options, parquet_bytes(file) if options.format == "parquet" else text_bytes(file)


def _divide(
    file: IO[bytes], path: Path | None, options: ReadOptions, scratch: Scratch
) -> list[Partition]:
    """Partitions that read the file where it is, or that are spilled if `file` is a copy."""
    place = path.absolute() if path and not is_copy(file, path) else None
    divide = _DIVIDERS[str(options.format)]
    return list(divide(file, str(path or "the input"), place, options, scratch))
