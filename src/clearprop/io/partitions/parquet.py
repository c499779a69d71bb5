"""A Parquet file as ranges of its rows.

Polars reads any rows of a row group, but maps the whole group into memory to do so. A file with a
huge group is instead read once by PyArrow, a page at a time, into a temporary file.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from clearprop.core.messages import InputError
from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.limits import check_width
from clearprop.io.partitions.partition import FilePartition, Partition
from clearprop.io.partitions.scratch import Scratch
from clearprop.io.partitions.sizes import large_bytes, partition_bytes
from clearprop.io.source import rewound, size

_HUGE_GROUP_BYTES = 300 << 20
_PAGE_BUFFER_BYTES = 1 << 16
_SMALL_SHARE = 256  # A file under this fraction of a large table is not worth importing PyArrow.


@dataclass(frozen=True, kw_only=True)
class ParquetPartition(FilePartition):
    start: int
    stop: int

    def _read(self) -> Cells:
        with self.path.open("rb") as file:  # Given a path, Polars would copy the whole group.
            return Cells(pl.scan_parquet(file)[self.start : self.stop].collect(), self.options)


def parquet_bytes(file: IO[bytes]) -> int:
    """The size in memory: 8 bytes a cell, or the unpacked pages if they are more."""
    table = pl.scan_parquet(rewound(file))
    check_width(width := len(table.collect_schema()))
    if _SMALL_SHARE * size(file) < large_bytes():
        return 8 * width * int(table.select(pl.len()).collect().item())
    with _opened(file) as (_, groups):
        return sum(map(_group_bytes, groups))


def parquet_partitions(
    file: IO[bytes], name: str, path: Path | None, options: ReadOptions, scratch: Scratch
) -> Iterator[Partition]:
    with _opened(file) as (reader, groups):
        sizes = np.cumsum([0, *map(_group_bytes, groups)])
        rows = np.cumsum([0, *(group.num_rows for group in groups)])
        count = -(-sizes[-1] // partition_bytes(reader.metadata.num_columns))
        cuts = np.unique(np.interp(np.linspace(0, sizes[-1], count + 1), sizes, rows).astype(int))
        if path and not any(map(_is_huge, groups)):
            for start, stop in pairwise(cuts.tolist()):
                place = f"{name}, rows {start + 1:,} to {stop:,}"
                yield ParquetPartition(
                    name=place, path=path, options=options, start=start, stop=stop
                )
            return
        stop = 0
        for batch in reader.iter_batches(np.diff(cuts).min()):
            place = f"{name}, rows {stop + 1:,} to {(stop := stop + len(batch)):,}"
            yield from scratch.spill(Cells(pl.DataFrame(batch), options), place)


def _group_bytes(group: Any) -> int:
    return int(max(8 * group.num_rows * group.num_columns, group.total_byte_size))


def _is_huge(group: Any) -> bool:
    columns = range(group.num_columns) if group.total_byte_size > _HUGE_GROUP_BYTES else ()
    return bool(sum(group.column(at).total_compressed_size for at in columns) > _HUGE_GROUP_BYTES)


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[tuple[Any, list[Any]]]:
    """PyArrow's reader, and the description of each row group."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        reader = ParquetFile(file, buffer_size=_PAGE_BUFFER_BYTES, pre_buffer=False)
        yield reader, list(map(reader.metadata.row_group, range(reader.num_row_groups)))
    except (pyarrow.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # the system's, such as a full disk
            raise
        raise InputError(f"the file is damaged or cut off: {error}") from error
