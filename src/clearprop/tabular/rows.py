"""Rows to learn from, and the parser that makes them from any partition's cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from clearprop.columns.encoder import Encoder
from clearprop.columns.inference import infer_columns
from clearprop.columns.profile import row_hashes
from clearprop.columns.reader import ColumnReader
from clearprop.columns.schema import Column, convert_column
from clearprop.core.arrays import Array
from clearprop.core.messages import InputError
from clearprop.io.cells import Cells
from clearprop.tabular.target import UNKNOWN, TargetParser

CHANGED = "its rows changed while the table was being read"


@dataclass(frozen=True)
class Rows:
    """Rows that have a target and a weight above 0. Each array has one entry for each row."""

    values: Sequence[pl.Series]
    """The input columns, as `convert_column` gives them."""
    y: Array
    """Indices of labels, or (rows, targets) numbers or yeses."""
    weights: Array | None
    groups: Array | None
    """uint64, the same for rows that are held out together: a group's rows, or copies of a row."""
    draws: Array
    """Uniform numbers, by which samples are drawn."""
    positions: Array
    """The rows with the highest are held out: their times, or else uniform numbers."""

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, mask: Array) -> Self:
        if mask.all():
            return self
        chosen = pl.Series(mask)  # Each column becomes one chunk, which NumPy reads in place.
        arrays = {n: each[mask] for n, each in vars(self).items() if isinstance(each, np.ndarray)}
        return replace(
            self, values=[each.filter(chosen).rechunk() for each in self.values], **arrays
        )

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        columns = zip(*(each.values for each in pieces), strict=True)
        names = [name for name, each in vars(pieces[0]).items() if isinstance(each, np.ndarray)]
        arrays = {name: np.concatenate([vars(each)[name] for each in pieces]) for name in names}
        return replace(pieces[0], values=[pl.concat(c, rechunk=True) for c in columns], **arrays)

    def columns_for(self, encoder: Encoder | None) -> list[pl.Series]:
        """The values that an encoder takes, if it was fitted to other rows of the same table."""
        assert encoder is not None
        by_name = {values.name: values for values in self.values}
        return [by_name[column.name] for column in encoder.columns]

    def signals_for(self, encoder: Encoder | None) -> list[Array]:
        assert encoder is not None
        return encoder.numbers(self.columns_for(encoder))


@dataclass(frozen=True)
class RowParser:
    columns: Sequence[Column]
    target: TargetParser
    weight: Column | None
    group: Column | None
    time: Column | None
    seed: int
    copies_agree_in: Sequence[int] = ()
    """Rows that agree in these columns are copies. It is empty if rows may agree by chance."""

    def parse(self, cells: Cells, draws: Array, reader: ColumnReader) -> tuple[Rows, int]:
        """The usable rows, and how many have no target. `draws` come from `draws_for`."""
        known, y = self.target.parse(cells, reader)
        if y.ndim == 1 and (y == UNKNOWN).any():
            raise ValueError(f"it has a label that the first pass did not find; perhaps {CHANGED}")

        def read(column: Column) -> pl.Series:
            """A column may be read twice, and its faults are counted as an input's."""
            return convert_column(cells.series(column.name), column).values.filter(known)

        values = [reader.read(cells, column) for column in self.columns]
        if len(y) < len(known):
            values = [each.filter(known) for each in values]
        weights, groups, (draws, positions) = None, None, draws[known].T
        if self.weight:
            weights = read_weights(cells, self.weight, known)
        if self.group:  # A row without a group is a group of its own.
            keys = read(self.group)
            groups = np.where(keys.is_null(), positions.view(np.uint64), keys.hash())
        if self.time:
            positions = read(self.time).to_physical().cast(pl.Float64).to_numpy()
        rows = Rows(values, y, weights, groups, draws, positions)
        return self.grouped(rows if weights is None else rows[weights > 0]), len(known) - len(y)

    def grouped(self, rows: Rows) -> Rows:
        """Make copies a group, and give a group's rows one position unless they have times."""
        if self.copies_agree_in:
            rows = replace(rows, groups=row_hashes([rows.values[i] for i in self.copies_agree_in]))
        if rows.groups is None or self.time:
            return rows
        hashes = pl.Series(rows.groups).hash(self.seed % 2**64).to_numpy()
        return replace(rows, positions=hashes / 2.0**64)


def read_weights(cells: Cells, column: Column | str, rows: Array) -> Array:
    """The weights of the rows in a mask."""
    if isinstance(column, str):
        [column] = infer_columns(cells, [column], {cells.series(column).name: "number"})
    weights = convert_column(cells.series(column.name), column).values.to_numpy()[rows]
    if not (weights >= 0).all():
        raise InputError(f"{column.name} must hold finite numbers of at least 0", column.name)
    return np.asarray(weights)
