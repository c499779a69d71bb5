"""A Parquet file as ranges of its rows.

Polars reads any rows of a row group, but maps all of the group to do so. A huge group is instead
read once, a page at a time, by PyArrow, and its rows wait in temporary files.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any, NamedTuple

import polars as pl

from clearprop.io.cells import Cells
from clearprop.io.limits import check_width
from clearprop.io.partitions.partition import FilePartition, Partition
from clearprop.io.partitions.scratch import Scratch, spill
from clearprop.io.partitions.sizes import large_bytes, partition_bytes
from clearprop.io.source import size

_HUGE_GROUP_BYTES = 300 << 20
_PAGE_BUFFER_BYTES = 1 << 16
_SMALL_SHARE = 256  # A file under this fraction of a large table is not worth importing PyArrow.


@dataclass(frozen=True, kw_only=True)
class ParquetPartition(FilePartition):
    first_row: int
    rows: int

    def _read(self) -> Cells:
        with self.path.open("rb") as file:  # Given a path, Polars would copy the whole group.
            table = pl.scan_parquet(file).slice(self.first_row, self.rows).collect()
        return Cells(table, self.options)


class _Group(NamedTuple):
    rows: int
    size: int
    huge: bool = False


def parquet_bytes(file: IO[bytes]) -> int:
    """The size in memory: 8 bytes a cell, or the unpacked pages if they are more."""
    table = pl.scan_parquet(file)
    check_width(width := len(table.collect_schema()))
    if _SMALL_SHARE * size(file) < large_bytes():
        return 8 * width * int(table.select(pl.len()).collect().item())
    with _opened(file) as reader:
        return sum(group.size for group in _groups(reader))


def parquet_partitions(whole: FilePartition, scratch: Scratch) -> Iterator[Partition]:
    def name(first: int, rows: int) -> str:
        return f"{whole.name}, rows {first + 1:,} to {first + rows:,}"

    with _opened(str(whole.path)) as reader:
        most, first = partition_bytes(reader.metadata.num_columns), 0
        for at, group in _runs(_groups(reader), most):
            step = -(-group.rows // -(-group.size // most))
            if group.huge:
                for batch in reader.iter_batches(step, row_groups=[at]):
                    cells = Cells(pl.DataFrame(batch), whole.options)
                    yield from (p for p, _ in spill(cells, name(first, len(batch)), scratch.folder))
                    first += len(batch)
                continue
            for done in range(0, group.rows, step):
                partition = ParquetPartition(
                    **vars(whole), first_row=first, rows=min(step, group.rows - done)
                )
                yield replace(partition, name=name(first, partition.rows))
                first += partition.rows


def _runs(groups: list[_Group], most: int) -> Iterator[tuple[int, _Group]]:
    """Each group after its number, but small neighbours as one, of at most `most` bytes."""
    at, run = 0, _Group(0, 0)
    for number, group in enumerate(groups):
        if run.rows and run.size + group.size > most:
            yield at, run
            run = _Group(0, 0)
        at, run = number, _Group(run.rows + group.rows, run.size + group.size, group.huge)
    if run.rows:
        yield at, run


def _groups(reader: Any) -> list[_Group]:
    groups = []
    for group in map(reader.metadata.row_group, range(reader.num_row_groups)):
        rows, unpacked = group.num_rows, group.total_byte_size
        columns = range(group.num_columns) if unpacked > _HUGE_GROUP_BYTES else ()
        stored = sum(group.column(at).total_compressed_size for at in columns)
        in_memory = max(8 * rows * group.num_columns, unpacked)
        groups.append(_Group(rows, in_memory, stored > _HUGE_GROUP_BYTES))
    return groups


@contextmanager
def _opened(file: IO[bytes] | str) -> Iterator[Any]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(file, buffer_size=_PAGE_BUFFER_BYTES, pre_buffer=False) as reader:
            yield reader
    except (pyarrow.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # the system's, such as a full disk
            raise
        raise ValueError(f"the file is damaged or cut off: {error}") from error
