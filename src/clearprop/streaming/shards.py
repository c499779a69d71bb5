"""The third pass: rows as compact records, dealt at random into shards that each fit in memory.

A record has the row's centred signals, its answers, its weight and its fold. Its features, which
can be twenty times as many, are made again each time that its shard is learnt from.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from clearprop.columns.encoder import Encoder, Expansion
from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.cpu.threads import allowed_cores
from clearprop.io.cells import Cells
from clearprop.recipe.problem import Problem
from clearprop.streaming.rows import CHANGED, Reader, Rows
from clearprop.streaming.survey import draws_for
from clearprop.training.loop import Report
from clearprop.training.many import side_by_side

_NO_FOLD, NO_ROW = -1, -2
_MOST_THREADS = 4


@dataclass(frozen=True)
class Layout:
    """How to read records."""

    signals: int
    expansion: Expansion
    labelled: bool
    weighted: bool

    @classmethod
    def of(cls, encoder: Encoder, problem: Problem) -> Layout:
        labelled, weighted = problem.answers.ndim == 1, problem.weights is not None
        return cls(len(encoder.signals), encoder.expansion, labelled, weighted)

    def unpack(self, shard: Array, threads: int | None) -> tuple[Dataset, Array]:
        """The encoded rows of (records, fields), and their folds. Blanks are in `NO_ROW`."""
        count, width = self.signals, self.expansion.width
        inputs = np.empty((len(shard), width), np.float32)
        pieces = min(threads or allowed_cores(), _MOST_THREADS)
        pairs = zip(np.array_split(shard, pieces), np.array_split(inputs, pieces), strict=True)
        side_by_side([partial(self._expand, *pair) for pair in pairs], pieces, False, here=True)
        answers = shard[:, count].astype(np.int64) if self.labelled else shard[:, count:-2].copy()
        weights = shard[:, -2].copy() if self.weighted else None
        return Dataset(inputs, answers, weights), shard[:, -1].copy()

    def _expand(self, records: Array, inputs: Array, report: Report) -> None:
        for rows in self.expansion.blocks(len(records)):
            self.expansion.expand(records[rows, : self.signals].T.copy(), inputs[rows])


class Judges(NamedTuple):
    """The sample's rows that some network is validated on, sorted by their `Rows.kin`."""

    kin: Array
    folds: Array

    @classmethod
    def of(cls, sample: Rows, folds: Array, members: int) -> Judges | None:
        if sample.kin is None:
            return None
        kin, firsts = np.unique(sample.kin[folds < members], return_index=True)
        return cls(kin, folds[folds < members][firsts])

    def folds_of(self, kin: Array) -> Array:
        """A network must not learn from the kin of the rows that judge it, wherever they lie."""
        at = self.kin.searchsorted(kin).clip(max=len(self.kin) - 1)
        return np.where(self.kin[at] == kin, self.folds[at], _NO_FOLD)


@dataclass(frozen=True)
class Dealer:
    reader: Reader
    encoder: Encoder
    target_centres: Array
    target_scales: Array
    unit_weight: float
    judges: Judges | None
    cut: float | None
    rate: float
    """Rows of lower rank are the sample's, which is dealt apart."""
    counts: Array
    """(parts,): the rows to learn from."""
    shards: int

    def depth(self, rows: int) -> int:
        return -(-rows // self.shards)

    def __call__(self, cells: Cells, at: int) -> Array:
        """A part's pile."""
        if not (count := int(self.counts[at])):
            return np.empty((self.shards, 0, 0), np.float32)
        rows = self.reader.rows(cells, draws_for(self.reader.seed, at, cells.frame.height))
        if (chosen := rows.below(self.cut)).sum() != count:
            raise ValueError(CHANGED)
        folds = np.full(len(rows), _NO_FOLD)
        if self.judges and rows.kin is not None:
            folds = self.judges.folds_of(rows.kin)
        folds[~chosen | (rows.ranks < self.rate)] = NO_ROW
        return self.pile(rows, folds, {}, at, count)

    def pile(
        self, rows: Rows, folds: Array, numbers: Mapping[int, Array], at: int, room: int
    ) -> Array:
        """(shards, depth, fields), with the rows in random places and blanks in the others.

        `numbers` replace those of some signals, as `Encoded.out_of_fold` has them.
        """
        table, signals = rows.table, self.encoder.signals
        columns, answers = table.columns_for(self.encoder), table.answers
        if len(self.target_scales):
            answers = (answers - self.target_centres) / self.target_scales
        answers = answers.reshape(len(rows), -1)
        # The column after the last row is the blank.
        fields = np.zeros((len(signals) + answers.shape[1] + 2, len(rows) + 1), np.float32)
        for index, signal in enumerate(signals):
            own = numbers[index] if index in numbers else signal.numbers(columns[signal.column])
            fields[index, :-1] = signal.centred(own)
        fields[len(signals) : -2, :-1], fields[-1] = answers.T, np.append(folds, NO_ROW)
        if table.weights is not None:
            fields[-2, :-1] = table.weights / self.unit_weight
        order, dealt = np.full(self.shards * self.depth(room), -1), np.flatnonzero(folds != NO_ROW)
        order[: len(dealt)] = dealt
        np.random.default_rng([self.reader.seed, at, 1]).shuffle(order)
        return fields.T.copy().take(order, axis=0).reshape(self.shards, -1, len(fields))
