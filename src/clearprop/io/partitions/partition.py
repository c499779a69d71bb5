"""Some consecutive rows of a table, and how to get them."""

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


@dataclass(frozen=True, kw_only=True)
class Partition(ABC):
    """Small enough to pickle, as it holds where its rows lie, not the rows."""

    name: str
    """For errors: the file, and the place in it."""
    keys: Mapping[str, str | None] = field(default_factory=dict)
    """The values that its folders give every row, as `year=2024` does."""
    columns: tuple[str, ...] = ()
    """The table's columns. Empty until they are known."""
    temporary: bool = False
    """Whether it lies in a temporary file, which other machines may not see."""

    def read(self) -> Cells:
        """Its cells, perhaps of no rows. They `convert` as the `Column` given says, and no more."""
        with naming(self.name):
            try:
                return self._conformed(self._read())
            except FileNotFoundError as error:
                if self.temporary:
                    raise ValueError(
                        "its temporary copy cannot be found from here; where workers are on other "
                        "machines, set TMPDIR to a folder that they share"
                    ) from error
                raise

    @abstractmethod
    def _read(self) -> Cells: ...

    def _conformed(self, cells: Cells) -> Cells:
        """The cells with the columns of the table, in its order."""
        frame = cells.frame
        for name, value in self.keys.items():
            if name not in frame:
                frame = frame.with_columns(
                    pl.repeat(value, frame.height, dtype=pl.String, eager=True).alias(name)
                )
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
            return read_file(self.path, self.options)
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
    lacking = [name for name, own in found.items() if own is None]
    if lacking or len(names) != frame.width:
        extra = [name for name in frame.columns if name not in found.values()]
        faults = [
            f"{how} {listed(which)}"
            for how, which in (("lacks", lacking), ("adds", extra))
            if which
        ]
        raise ValueError(
            f"its columns are not those of the first partition: it {' and '.join(faults)}"
        )
    return pl.DataFrame([frame[str(own)].alias(name) for name, own in found.items()])
