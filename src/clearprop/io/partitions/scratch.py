"""Temporary files, for a table that cannot be read from the middle where it lies."""

import shutil
import subprocess
import sys
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import getpid
from pathlib import Path

import polars as pl

from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.partitions.partition import Partition
from clearprop.io.partitions.sizes import frame_bytes, partition_bytes

Sized = tuple[Partition, int]

_SWEEP = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


class Scratch:
    """A private folder that is made when first needed, and removed with this object.

    It can be as large as the table, and a killed process removes nothing. So a second process
    waits on a pipe, which closes however this one ends, and then removes the folder.
    """

    def new_path(self) -> Path:
        return self.folder / uuid.uuid4().hex

    @cached_property
    def folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="clearprop-"))
        command = [sys.executable, "-I", "-S", "-c", _SWEEP, str(folder)]
        sweeper = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        weakref.finalize(self, _remove, folder, sweeper, getpid())
        return folder


@dataclass(frozen=True, kw_only=True)
class SpilledPartition(Partition):
    path: Path
    options: ReadOptions
    temporary: bool = True

    def _read(self) -> Cells:
        return Cells(pl.read_ipc(self.path.read_bytes()), self.options)


def spill(cells: Cells, name: str, folder: Path) -> Iterator[Sized]:
    """Write the cells to the folder, as one partition or more."""
    frame = cells.frame
    rows = partition_bytes(frame.width) * frame.height // max(frame_bytes(frame), 1)
    pieces = max(round(frame.height / max(rows, 1)), 1)
    for piece in frame.iter_slices(max(-(-frame.height // pieces), 1)):
        piece.write_ipc(path := folder / uuid.uuid4().hex)
        yield SpilledPartition(name=name, path=path, options=cells.options), frame_bytes(piece)


def _remove(folder: Path, sweeper: subprocess.Popen[bytes], owner: int) -> None:
    if getpid() == owner:  # not a fork's copy
        shutil.rmtree(folder, ignore_errors=True)
        sweeper.kill()
        sweeper.communicate()
