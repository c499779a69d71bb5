"""From whatever holds a table to a `Table`."""

import io
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from clearprop.io.cells import NoRowsError, ReadOptions
from clearprop.io.formats.detect import read_file, reporting_damage
from clearprop.io.frames import frame_cells
from clearprop.io.partitions.files import inspect
from clearprop.io.partitions.folder import table_files
from clearprop.io.partitions.lazy import dask_partitions, is_dask_frame, polars_partitions
from clearprop.io.partitions.partition import Partition, naming
from clearprop.io.partitions.scratch import Scratch
from clearprop.io.partitions.sizes import large_bytes
from clearprop.io.table import Table


def is_lazy(source: object) -> bool:
    """Whether it is a Polars LazyFrame or a Dask DataFrame."""
    return isinstance(source, pl.LazyFrame) or is_dask_frame(source)


def open_table(source: Any, options: ReadOptions | None = None) -> Table:
    """Open a path, a folder, bytes, a binary stream, a frame, an array or a list of rows.

    The table is read into memory, unless it is large and can be divided into partitions.
    """
    options, scratch = options or ReadOptions(), Scratch()
    is_path = isinstance(source, str | os.PathLike)
    if is_lazy(source):
        split = dask_partitions if is_dask_frame(source) else polars_partitions
        sized = split(source, options.day_first, scratch)
        partitions, size = [each for each, _ in sized], sum(size for _, size in sized)
    elif is_path and (folder := Path(source).expanduser()).is_dir():
        partitions, size = _folder_partitions(folder, options, scratch)
    elif isinstance(source, bytes):
        return Table.of(read_file(source, options))
    elif is_path or isinstance(source, io.IOBase) or hasattr(type(source), "read"):
        with reporting_damage():
            file = inspect(source, options, scratch)
        if file.size <= large_bytes() or not file.is_divisible:
            return Table.of(read_file(file.whole.path, file.whole.options))
        partitions, size = file.partitions(scratch), file.size
    else:
        return Table.of(frame_cells(source, options.day_first))
    table = Table.from_partitions(partitions, size, scratch)
    return table if size > large_bytes() else Table.of(table.whole())


def _folder_partitions(
    folder: Path, options: ReadOptions, scratch: Scratch
) -> tuple[list[Partition], int]:
    partitions: list[Partition] = []
    size = 0
    for path, keys in table_files(folder):
        with naming(str(path)):
            try:
                file = inspect(path, options, scratch)
            except NoRowsError:
                continue
        own = file.partitions(scratch)
        if not partitions:
            if not (first := own[0].read()).frame.height and len(own) == 1:
                continue
            # A later file's header is known by the first one's names, however few its rows.
            options = replace(options, expected=tuple(first.frame.columns))
        partitions += [replace(each, keys=keys) for each in own]
        size += file.size
    if not partitions:
        raise NoRowsError(f"the folder {folder} has no file with rows of data")
    return partitions, size
