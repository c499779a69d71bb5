"""From whatever holds a table to its parts, or to its cells if it is small."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from clearprop.io.cells import Cells, NoRowsError, ReadOptions
from clearprop.io.formats.detect import read_file, reporting_damage
from clearprop.io.partitions.files import inspect
from clearprop.io.partitions.folder import table_files
from clearprop.io.partitions.lazy import dask_parts, is_dask_frame, polars_parts
from clearprop.io.partitions.part import Part, naming
from clearprop.io.partitions.scratch import Scratch
from clearprop.io.partitions.sizes import large_bytes
from clearprop.io.partitions.table import Parts


def is_lazy(table: object) -> bool:
    """Whether it is a Polars LazyFrame or a Dask DataFrame."""
    return isinstance(table, pl.LazyFrame) or is_dask_frame(table)


def is_folder(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir()


def open_table(source: Any, options: ReadOptions | None = None) -> Cells | Parts:
    """The parts of a large table, or else all its cells. `source` is as for `open_parts`."""
    if is_lazy(source) or is_folder(source):
        parts = open_parts(source, options)
        return parts if parts.large else parts.whole()
    with reporting_damage():
        file = inspect(source, options or ReadOptions(), scratch := Scratch())
    if file.size > large_bytes() and file.is_divisible:
        return Parts(file.parts(scratch), file.size, scratch)
    return read_file(file.whole.path, file.whole.options)


def open_parts(source: Any, options: ReadOptions | None = None) -> Parts:
    """The parts of a file, a folder, a binary stream, a Polars LazyFrame or a Dask DataFrame."""
    options, scratch = options or ReadOptions(), Scratch()
    if is_lazy(source):
        split = dask_parts if is_dask_frame(source) else polars_parts
        sized = split(source, options.day_first, scratch)
        return Parts([part for part, _ in sized], sum(size for _, size in sized), scratch)
    if is_folder(source):
        return _folder_parts(Path(source).expanduser(), options, scratch)
    with reporting_damage():
        file = inspect(source, options, scratch)
    return Parts(file.parts(scratch), file.size, scratch)


def _folder_parts(folder: Path, options: ReadOptions, scratch: Scratch) -> Parts:
    parts: list[Part] = []
    size = 0
    for path, keys in table_files(folder):
        with naming(str(path)):
            try:
                file = inspect(path, options, scratch)
            except NoRowsError:
                continue
        own = file.parts(scratch)
        if not parts:
            if not (first := own[0].read()).frame.height and len(own) == 1:
                continue
            # A later file's header is known by the first one's names, however few its rows.
            options = replace(options, expected=tuple(first.frame.columns))
        parts += [replace(part, keys=keys) for part in own]
        size += file.size
    if not parts:
        raise NoRowsError(f"the folder {folder} has no file with rows of data")
    return Parts(parts, size, scratch)
