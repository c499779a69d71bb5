"""A Dask DataFrame as partitions.

Its query runs once, as each later pass would otherwise run it again. The rows then wait on the
workers if there is a Dask client, and otherwise in a temporary file.
"""

import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from clearprop.core.messages import InputError
from clearprop.io.cells import Cells
from clearprop.io.frames import frame_cells
from clearprop.io.partitions.partition import Partition, naming
from clearprop.io.partitions.scratch import Scratch
from clearprop.io.partitions.sizes import frame_bytes


@dataclass(frozen=True, kw_only=True)
class WorkerPartition(Partition):
    """A partition that a Dask cluster holds."""

    future: Any
    day_first: bool | None

    def task(self) -> Any:
        """`read()` as a Dask `Delayed`, which runs on the worker that has the rows."""
        from dask.delayed import delayed

        alone = delayed(replace(self, future=None), traverse=False)
        return delayed(WorkerPartition._cells_of)(alone, self.future)

    def _read(self) -> Cells:
        return frame_cells(self.future.result(), self.day_first)

    def _cells_of(self, frame: Any) -> Cells:
        with naming(self.name):
            return self._conformed(frame_cells(frame, self.day_first))


def is_dask_frame(table: object) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(table, module.DataFrame)


def dask_partitions(table: Any, day_first: bool | None) -> tuple[list[Partition], int]:
    """The partitions, and their total size."""
    from dask.delayed import delayed

    client = None
    with suppress(KeyError, ValueError):
        client = sys.modules["distributed"].default_client()
    frames = {f"partition {at}": frame for at, frame in enumerate(table.to_delayed())}
    scratch = Scratch()

    def spill(name: str, frame: Any) -> tuple[list[Partition], int]:
        with naming(name):
            cells = frame_cells(frame, day_first)
            return list(scratch.spill(cells, name)), frame_bytes(cells.frame)

    try:
        if client is None:
            task = delayed(spill, name="spill")  # Dask would pickle the file to make up a name.
            tasks = delayed([task(name, frame) for name, frame in frames.items()])
            spilled = tasks.compute(scheduler="threads")
            return [each for own, _ in spilled for each in own], sum(size for _, size in spilled)
        held = [
            WorkerPartition(name=name, future=future, day_first=day_first)
            for name, future in zip(frames, client.compute(list(frames.values())), strict=True)
        ]
        sizes = [delayed(frame_bytes)(partition.task().frame) for partition in held]
        return list(held), client.compute(delayed(sum)(sizes)).result()
    except InputError:
        raise
    except Exception:
        for name, frame in frames.items():  # Dask does not say which one it could not compute.
            try:
                delayed(len)(frame).compute()
            except Exception as cause:
                raise InputError(f"{name}: {type(cause).__name__}: {cause}") from cause
        raise
