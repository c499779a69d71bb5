"""A temporary file, for the rows of a table that cannot be read from the middle."""

import mmap
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from clearprop.core.messages import InputError
from clearprop.io.cells import Cells
from clearprop.io.partitions.partition import Partition
from clearprop.io.partitions.sizes import frame_bytes, partition_bytes


class Scratch:
    """A file without a name, which the system removes even if this process is killed.

    Other processes need a name, so pickling it makes one named copy, and gives that copy's path.
    """

    def __init__(self) -> None:
        self._lock, self._file = threading.Lock(), tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def spill(self, cells: Cells, name: str) -> Iterator[Partition]:
        """Write the cells to the file, as one partition or more."""
        frame, rest = cells.frame, replace(cells, frame=pl.DataFrame())
        count = max(round(frame_bytes(frame) / partition_bytes(frame.width)), 1)
        for piece in frame.iter_slices(-(-frame.height // count)) if frame.height else [frame]:
            data = piece.write_ipc(None, compression="lz4").getvalue()
            with self._lock:
                start = self._file.tell()
                self._file.write(data)
                self._file.flush()
            yield SpilledPartition(name=name, file=self, start=start, length=len(data), cells=rest)
            rest = replace(rest, notes=())

    def open(self, _mode: str) -> mmap.mmap:
        """Like `Path.open`: each reader has a position of its own."""
        return mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)

    def __reduce__(self) -> tuple[type[Path], tuple[Path]]:
        with self._lock:
            return Path, (self._named_copy,)

    @cached_property
    def _named_copy(self) -> Path:
        self._folder = tempfile.TemporaryDirectory(prefix="clearprop-")
        weakref.finalize(self, self._folder.cleanup)
        self._file.seek(0)
        with (path := Path(self._folder.name, "rows")).open("wb") as copy:
            shutil.copyfileobj(self._file, copy)
        return path


@dataclass(frozen=True, kw_only=True)
class SpilledPartition(Partition):
    file: Scratch | Path
    start: int
    length: int
    cells: Cells
    """Without their frame."""

    def _read(self) -> Cells:
        if isinstance(self.file, Path) and not self.file.exists():
            raise InputError(
                "its temporary copy cannot be found from here; if workers are on other machines, "
                "set TMPDIR to a folder that they share"
            )
        with self.file.open("rb") as file:
            file.seek(self.start)
            return replace(self.cells, frame=pl.read_ipc(file.read(self.length)))
