"""Some consecutive rows of a table, and how to read them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from clearprop.core.messages import InputError
from clearprop.io.cells import Cells, NoRowsError, ReadOptions
from clearprop.io.formats.detect import read_file, reporting_damage
from clearprop.io.names import fold_name, listed
from clearprop.io.source import open_binary


@dataclass(frozen=True, kw_only=True)
class Partition(ABC):
    """It holds where its rows are and not the rows, so it is small enough to pickle."""

    name: str
    """For errors: the file, and the place in it."""
    keys: Mapping[str, str | None] = field(default_factory=dict)
    """The columns that its folders add to every row, as `year=2024` does."""
    columns: tuple[str, ...] = ()
    """The table's columns. Empty until they are known."""

    def read(self) -> Cells:
        """Its cells, which may have no rows."""
        with naming(self.name):
            return self._conformed(self._read())

    @abstractmethod
    def _read(self) -> Cells: ...

    def _conformed(self, cells: Cells) -> Cells:
        """The cells with the columns of the table, in its order."""
        frame = cells.frame
        for name, value in self.keys.items():
            if name not in frame:
                key = pl.repeat(value, frame.height, dtype=pl.String, eager=True)
                frame = frame.with_columns(key.alias(name))
        if self.columns and not frame.height:
            frame = pl.DataFrame(schema=dict.fromkeys(self.columns, pl.String))
        elif self.columns and tuple(frame.columns) != self.columns:
            frame = _with_columns(frame, self.columns)
        return replace(cells, frame=frame)


@dataclass(frozen=True, kw_only=True)
class MemoryPartition(Partition):
    """All the cells of a table that fits in memory."""

    cells: Cells
    name: str = "the table"

    def read(self) -> Cells:
        return self.cells

    _read = read


@dataclass(frozen=True, kw_only=True)
class FilePartition(Partition):
    """A whole file."""

    path: Path
    options: ReadOptions

    def _read(self) -> Cells:
        try:
            with open_binary(self.path) as file:
                return read_file(file, self.options)
        except NoRowsError:
            return Cells(pl.DataFrame(), self.options)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Say in an error which partition or file is at fault."""
    try:
        with reporting_damage():
            yield
    except ValueError as error:
        raise InputError(t"{name}: {error}") from error


def _with_columns(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Names match whatever their case and spaces, as a later file's do."""
    wanted = set(names)
    spare = {fold_name(name): name for name in frame.columns if name not in wanted}
    found = {name: name if name in frame else spare.pop(fold_name(name), None) for name in names}
    used = set(found.values())
    if None in used or len(names) != frame.width:
        lacking = [name for name, own in found.items() if own is None]
        extra = [name for name in frame.columns if name not in used]
        faults = {"lacks": lacking, "adds": extra}
        how = " and ".join(f"{verb} {listed(which)}" for verb, which in faults.items() if which)
        raise InputError(f"its columns are not those of the first partition: it {how}")
    return pl.DataFrame([frame[str(own)].alias(name) for name, own in found.items()])
