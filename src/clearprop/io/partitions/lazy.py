"""A Polars LazyFrame or a Dask DataFrame as partitions.

Its query runs once, as a slice of a filter or a join would run all of it again. The rows wait in
temporary files, or on the workers if there is a Dask client.
"""

import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from clearprop.io.cells import Cells
from clearprop.io.frames import frame_cells
from clearprop.io.partitions.partition import Partition, naming
from clearprop.io.partitions.scratch import Scratch, Sized, spill
from clearprop.io.partitions.sizes import frame_bytes, large_bytes, partition_bytes


@dataclass(frozen=True, kw_only=True)
class HeldPartition(Partition):
    """The rows themselves, of a table that proved small."""

    cells: Cells

    def _read(self) -> Cells:
        return self.cells


@dataclass(frozen=True, kw_only=True)
class WorkerPartition(Partition):
    """A partition that a Dask cluster holds."""

    partition: Any
    """A `Future`."""
    day_first: bool | None

    def task(self) -> Any:
        """`read()` as a Dask `Delayed`, which runs where the partition lies."""
        from dask.delayed import delayed

        alone = delayed(replace(self, partition=None), traverse=False)
        return delayed(WorkerPartition._cells_of)(alone, self.partition)

    def _read(self) -> Cells:
        return frame_cells(self.partition.result(), self.day_first)

    def _cells_of(self, partition: Any) -> Cells:
        with naming(self.name):
            return self._conformed(frame_cells(partition, self.day_first))


def is_dask_frame(table: object) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(table, module.DataFrame)


def polars_partitions(table: pl.LazyFrame, day_first: bool | None, scratch: Scratch) -> list[Sized]:
    held: list[Cells] = []
    partitions: list[Sized] = []
    size = 0
    rows = max(partition_bytes(width := len(table.collect_schema())) // (8 * max(width, 1)), 1)
    for batch in table.collect_batches(chunk_size=rows):
        held.append(frame_cells(batch, day_first))
        size += frame_bytes(batch)
        while held and size > large_bytes():
            partitions += spill(held.pop(0), f"batch {len(partitions) + 1:,}", scratch.folder)
    return partitions or [
        (HeldPartition(name="the table", cells=c), frame_bytes(c.frame)) for c in held
    ]


def dask_partitions(table: Any, day_first: bool | None, scratch: Scratch) -> list[Sized]:
    from dask.delayed import delayed

    try:
        return _dask_partitions(table, day_first, scratch)
    except Exception as error:
        # Dask does not say which partition it could not compute, so each is tried alone.
        for at, each in enumerate(
            () if str(error).startswith("partition ") else table.to_delayed()
        ):
            try:
                delayed(len)(each).compute()
            except Exception as cause:
                raise ValueError(f"partition {at}: {type(cause).__name__}: {cause}") from cause
        raise


def _dask_partitions(table: Any, day_first: bool | None, scratch: Scratch) -> list[Sized]:
    from dask.delayed import delayed

    if (client := _client()) is None:
        spilling = delayed(partial(_spill_partition, day_first=day_first, folder=scratch.folder))
        tasks = [spilling(each, f"partition {at}") for at, each in enumerate(table.to_delayed())]
        return [sized for spilled in delayed(tasks).compute() for sized in spilled]
    partitions = [
        WorkerPartition(name=f"partition {at}", partition=future, day_first=day_first)
        for at, future in enumerate(client.compute(table.to_delayed()))
    ]
    sizes = client.gather(
        client.compute([delayed(_cells_bytes)(partition.task()) for partition in partitions])
    )
    return list(zip(partitions, sizes, strict=True))


def _client() -> Any:
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].default_client()
    return None


def _cells_bytes(cells: Cells) -> int:
    return frame_bytes(cells.frame)


def _spill_partition(table: Any, name: str, day_first: bool | None, folder: Path) -> list[Sized]:
    with naming(name):
        return list(spill(frame_cells(table, day_first), name, folder))
