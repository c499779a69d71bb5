"""Reads any part's cells as the sample's were read, and tells which rows belong together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from clearprop.columns.profile import row_hashes
from clearprop.columns.schema import Column
from clearprop.core.arrays import Array
from clearprop.io.cells import Cells
from clearprop.model import Target
from clearprop.problem.answers import UNKNOWN, read_answers
from clearprop.problem.inputs import Tally
from clearprop.problem.table import Table

CHANGED = "its rows changed while the table was being read"


@dataclass(frozen=True)
class Rows:
    """Rows that have a target and a weight. Each array has an entry a row."""

    table: Table
    hashes: Array
    """Of the inputs."""
    kin: Array | None
    """uint64, the same for rows that must be held out together: a group's, or copies."""
    ranks: Array
    """Uniform numbers, by which samples are drawn."""
    places: Array
    """The rows with the highest are held out. NaN where the time is unknown."""

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, mask: Array) -> Self:
        if mask.all():
            return self
        kin = None if self.kin is None else self.kin[mask]
        table = self.table[np.flatnonzero(mask)]
        return type(self)(table, self.hashes[mask], kin, self.ranks[mask], self.places[mask])

    def below(self, cut: float | None) -> Array:
        """The mask of the rows to learn from. Without a `cut`, they are all."""
        return np.ones(len(self), bool) if cut is None else self.places < cut


@dataclass(frozen=True)
class Reader:
    names: tuple[str, ...]
    """As `Table.names`."""
    columns: Sequence[Column]
    target: Target
    targets: tuple[str, ...]
    """The columns that hold the answers."""
    seed: int
    amounts: Sequence[Column] = ()
    """How the targets of a regression are spelt."""
    labels: pl.Series | None = None
    """The target's labels as its cells are, if only exactly those match."""
    group: Column | None = None
    time: Column | None = None
    weight: str | None = None
    class_weights: Array | None = None
    has_copies: bool = False
    """Whether rows that are alike are copies, rather than alike by chance."""

    def rows(self, cells: Cells, draws: Array, tally: Tally | None = None) -> Rows:
        """`draws` are as `survey.draws_for` gives them."""
        tally = tally or Tally()
        known, answers = self._answers(cells, tally)
        weights = self._weights(cells, known, answers)
        if weights is not None:
            known, counted = known.copy(), weights > 0
            known[known], answers, weights = counted, answers[counted], weights[counted]

        def read(column: Column) -> pl.Series:
            values = tally.read(cells, column)
            return values if len(answers) == len(known) else values.filter(known)

        values, (ranks, places) = list(map(read, self.columns)), draws[:, known]
        hashes, groups = row_hashes(values), None
        if self.group:  # A row without a group is a group of its own.
            keys = read(self.group)
            groups = np.where(keys.is_null(), places.view(np.uint64), keys.hash())
        kin = groups if self.group else hashes if self.has_copies else None
        if self.time:
            times = Tally().read(cells, self.time).filter(known)
            places = times.to_physical().cast(pl.Float64).to_numpy()
        elif kin is not None:
            places = pl.Series(kin).hash(self.seed % 2**64).to_numpy() / 2.0**64
        table = Table(self.names, self.columns, values, self.target, answers, weights, groups)
        return Rows(table, hashes, kin, ranks, places)

    def _answers(self, cells: Cells, tally: Tally) -> tuple[Array, Array]:
        if self.labels is None:
            target = replace(self.target, names=self.targets)
            known, answers = read_answers(cells, target, tally, self.amounts)
        else:
            given = as_labels(cells.frame[self.targets[0]]).cast(self.labels.dtype)
            tally.note_answers(known := given.is_not_null().to_numpy())
            numbers = range(len(self.labels))
            found = given.drop_nulls().replace_strict(self.labels, numbers, default=UNKNOWN)
            answers = found.cast(pl.Int64).to_numpy()
        if answers.ndim == 1 and (answers == UNKNOWN).any():
            raise ValueError(f"it has a label that the first pass did not find; perhaps {CHANGED}")
        return known, answers

    def _weights(self, cells: Cells, known: Array, answers: Array) -> Array | None:
        weights = None
        if self.weight:
            weights = Tally().read(cells, Column(self.weight, "number")).to_numpy()[known]
            if not (weights >= 0).all():
                raise ValueError("sample_weight must hold finite numbers of at least 0")
        if self.class_weights is None:
            return weights
        return np.asarray(self.class_weights[answers] * (1 if weights is None else weights))


def as_labels(cells: pl.Series) -> pl.Series:
    """Cells that can be compared across parts, and are null where they are missing."""
    if cells.dtype in (pl.Categorical, pl.Enum):
        return cells.cast(pl.String)
    return cells.fill_nan(None) if cells.dtype.is_float() else cells
