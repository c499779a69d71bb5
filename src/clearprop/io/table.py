"""A table is a sequence of partitions. One that fits in memory has a single partition."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import polars as pl

from clearprop.core.messages import InputError
from clearprop.io.cells import Cells, NoRowsError, ReadNote, summed
from clearprop.io.formats.blocks import stack
from clearprop.io.names import listed
from clearprop.io.partitions.partition import MemoryPartition, Partition
from clearprop.io.partitions.sizes import frame_bytes


class Table:
    """The partitions of a table, in order."""

    def __init__(self, partitions: Sequence[Partition]) -> None:
        self._partitions = partitions
        self.streamed = not isinstance(partitions[0], MemoryPartition)

    @classmethod
    def of(cls, cells: Cells) -> Self:
        """A table in memory."""
        return cls([MemoryPartition(cells=cells)])

    @classmethod
    def from_partitions(cls, partitions: Sequence[Partition], size: int) -> Self:
        """A streamed table. Every partition must have the columns of the first that has rows."""
        first = next((cells for each in partitions if (cells := each.read()).frame.height), None)
        if first is None:
            raise NoRowsError("the table has no rows of data")
        columns = tuple(first.frame.columns)
        table = cls([replace(each, columns=columns) for each in partitions])
        table.header, table.size = _without_rows(first), size
        return table

    @cached_property
    def header(self) -> Cells:
        """Cells of no rows, in which to look for columns."""
        return _without_rows(self[0].read())

    @cached_property
    def size(self) -> int:
        """In bytes, as `sizes.py` counts them."""
        return frame_bytes(self[0].read().frame)

    def __len__(self) -> int:
        return len(self._partitions)

    def __iter__(self) -> Iterator[Partition]:
        return iter(self._partitions)

    def __getitem__(self, at: int) -> Partition:
        return self._partitions[at]

    def cells(self) -> Iterator[Cells]:
        """The cells of each partition that has rows. The pass ends by warning of their notes."""
        notes: tuple[ReadNote, ...] = ()
        first_row = 0
        for partition in self:
            cells = partition.read()
            notes = summed([*notes, *cells.notes])
            if not self.streamed:
                yield cells
            elif cells.frame.height:
                yield replace(cells, first_row=first_row)
                first_row += cells.frame.height
        for note in notes:
            note.warn()

    def whole(self) -> Cells:
        """All the cells. It is for the caller to warn of their notes."""
        return self.joined([each.read() for each in self]) if self.streamed else self[0].read()

    def joined(self, pieces: Iterable[Cells]) -> Cells:
        """The cells of some partitions as one. A column that is text in any is text in all."""
        pieces = list(pieces)
        filled = [cells for cells in pieces if cells.frame.height] or pieces
        return replace(
            filled[0],
            frame=_stacked([cells.frame for cells in filled]),
            options=self.header.options,
            notes=summed(note for cells in pieces for note in cells.notes),
        )


def _without_rows(cells: Cells) -> Cells:
    return replace(cells, frame=cells.frame.clear(), notes=())


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    try:
        return stack(frames)
    except pl.exceptions.PolarsError as error:
        names = frames[0].columns
        for name in names if len(names) > 1 else ():  # Polars does not say which it was.
            _stacked([frame[[name]] for frame in frames])
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"the type of {listed(names)} differs between the partitions: {cause}"
        ) from None
