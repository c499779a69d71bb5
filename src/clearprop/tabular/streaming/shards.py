"""Rows as compact records, shuffled into shards that each fit in memory.

A record has the row's centred signals, its targets, its weight and its fold. It is encoded again
each time that its shard is learnt from.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clearprop.columns.encoder import Encoder
from clearprop.columns.reader import ColumnReader
from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.core.lookup import LookupRows
from clearprop.cpu.encoding import Encoding
from clearprop.io.cells import Cells
from clearprop.tabular.holdout import Holdout
from clearprop.tabular.objective import Objective
from clearprop.tabular.rows import CHANGED, RowParser, Rows
from clearprop.tabular.sample import draws_for

_NO_FOLD, NO_ROW = -1, -2
_BLOCK_ROWS = 4000


@dataclass(frozen=True)
class ShardReader:
    signals: int
    encoding: Encoding
    """Of signals that are already centred."""
    labelled: bool
    weighted: bool

    def read(self, shard: Array) -> tuple[LookupRows, Dataset, Array]:
        """From (records, fields): the inputs, the data, and the folds. A blank's is `NO_ROW`."""
        count, layout = self.signals, self.encoding.layout
        numbers = np.empty((len(shard), layout.numbers), np.float32)
        for first in range(0, len(shard), _BLOCK_ROWS):
            block = slice(first, first + _BLOCK_ROWS)
            numbers[block] = self.encoding.rows(shard[block, :count].T.astype(float, "C")).numbers
        inputs = LookupRows(numbers, layout)
        targets = shard[:, count].astype(np.int64) if self.labelled else shard[:, count:-2].copy()
        weights = shard[:, -2].copy() if self.weighted else None
        return inputs, Dataset(inputs, targets, weights), shard[:, -1].copy()


class GroupFolds(NamedTuple):
    """The sorted groups that some member is validated on. It must not learn from their rows."""

    groups: Array
    folds: Array

    @classmethod
    def of(cls, sample: Rows, folds: Array, members: int) -> GroupFolds | None:
        if sample.groups is None:
            return None
        groups, firsts = np.unique(sample.groups[folds < members], return_index=True)
        return cls(groups, folds[folds < members][firsts])

    def look_up(self, groups: Array) -> Array:
        at = self.groups.searchsorted(groups).clip(max=len(self.groups) - 1)
        return np.where(self.groups[at] == groups, self.folds[at], _NO_FOLD)


@dataclass(frozen=True)
class ShardWriter:
    """Makes a block of records from each partition: (shards, depth, fields), a slice a shard."""

    parser: RowParser
    encoder: Encoder
    objective: Objective
    group_folds: GroupFolds | None
    holdout: Holdout
    rate: float
    """Rows with lower draws are in the sample, which has a block of its own."""
    counts: Mapping[int, int]
    shards: int

    def depth(self, rows: int) -> int:
        return -(-rows // self.shards)

    def __call__(self, cells: Cells, at: int) -> Array:
        if at not in self.counts:
            return np.empty((self.shards, 0, 0), np.float32)
        draws = draws_for(self.parser.seed, at, cells.frame.height)
        rows, _ = self.parser.parse(cells, draws, ColumnReader())
        if (chosen := self.holdout.sides(rows)[0]).sum() != self.counts[at]:
            raise ValueError(CHANGED)
        folds = np.full(len(rows), _NO_FOLD)
        if self.group_folds and rows.groups is not None:
            folds = self.group_folds.look_up(rows.groups)
        folds[~chosen | (rows.draws < self.rate)] = NO_ROW
        return self.block(rows, folds, rows.signals_for(self.encoder), at, self.counts[at])

    def block(
        self, rows: Rows, folds: Array, numbers: Sequence[Array], at: int, room: int
    ) -> Array:
        """The rows in random places, with blanks in the others. `numbers` are their signals'."""
        signals = self.encoder.signals
        targets = self.objective.targets(rows.y).reshape(len(rows), -1)
        # The column after the last row is the blank.
        fields = np.zeros((len(signals) + targets.shape[1] + 2, len(rows) + 1), np.float32)
        for index, signal in enumerate(signals):
            fields[index, :-1] = signal.centred(numbers[index])
        fields[len(signals) : -2, :-1], fields[-1] = targets.T, np.append(folds, NO_ROW)
        if (weights := self.objective.weights(rows)) is not None:
            fields[-2, :-1] = weights
        order, kept = np.full(self.shards * self.depth(room), -1), np.flatnonzero(folds != NO_ROW)
        order[: len(kept)] = kept
        np.random.default_rng([self.parser.seed, at, 1]).shuffle(order)
        return fields.T.copy().take(order, axis=0).reshape(self.shards, -1, len(fields))
