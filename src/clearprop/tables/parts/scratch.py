"""Temporary files, for a table that cannot be read from the middle where it lies."""

import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import getpid
from pathlib import Path

import polars as pl

from clearprop.tables.cells import Cells, ReadOptions
from clearprop.tables.parts.part import Part
from clearprop.tables.parts.sizes import frame_bytes, part_bytes

Sized = tuple[Part, int]


class Scratch:
    """A private folder that is made when first needed, and removed with this object."""

    def new_path(self) -> Path:
        return self.folder / uuid.uuid4().hex

    @cached_property
    def folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="clearprop-"))
        weakref.finalize(self, _remove, folder, getpid())
        return folder


@dataclass(frozen=True, kw_only=True)
class SpilledPart(Part):
    path: Path
    options: ReadOptions
    temporary: bool = True

    def _read(self) -> Cells:
        return Cells(pl.read_ipc(self.path.read_bytes()), self.options)


def spill(cells: Cells, name: str, folder: Path) -> Iterator[Sized]:
    """Write the cells to the folder, as one part or more."""
    frame = cells.frame
    rows = part_bytes(frame.width) * frame.height // max(frame_bytes(frame), 1)
    pieces = max(round(frame.height / max(rows, 1)), 1)
    for piece in frame.iter_slices(max(-(-frame.height // pieces), 1)):
        piece.write_ipc(path := folder / uuid.uuid4().hex)
        yield SpilledPart(name=name, path=path, options=cells.options), frame_bytes(piece)


def _remove(folder: Path, owner: int) -> None:
    if getpid() == owner:  # not a fork's copy
        shutil.rmtree(folder, ignore_errors=True)
