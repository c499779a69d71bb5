"""The rows to learn from, and the call of the recipe on them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from clearprop.columns.encoder import Encoder
from clearprop.columns.profile import row_hashes
from clearprop.columns.schema import Column
from clearprop.core.arrays import Array
from clearprop.io.cells import Cells
from clearprop.model import Model, Target
from clearprop.problem.inputs import Tally, infer, tallying
from clearprop.recipe.fit import Stream, fit_model
from clearprop.recipe.options import MAX_CLASSES, MAX_TARGETS, MAX_WEIGHTS, FitOptions


@dataclass(frozen=True)
class Table:
    """The arguments of `fit_model`, and the names of all the columns that the table came with."""

    names: tuple[str, ...]
    columns: Sequence[Column]
    values: Sequence[pl.Series]
    target: Target
    answers: Array
    weights: Array | None = None
    groups: Array | None = None
    stream: Stream | None = None

    @property
    def rows(self) -> int:
        """How many it stands for: more than its length, if it is a stream's sample."""
        return self.stream.extent.rows if self.stream else len(self)

    def __len__(self) -> int:
        return len(self.answers)

    def __getitem__(self, rows: slice | Array) -> Self:
        """Some rows: a slice, which copies nothing, or their numbers."""
        return replace(
            self,
            values=[values[rows] for values in self.values],
            answers=self.answers[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def fit(self, options: FitOptions) -> Model:
        if len(self) < 2:
            raise ValueError(f"there is too little to learn from: {len(self)} sample rows")
        if self.target.labels and not self.stream and np.ptp(self.answers) == 0:
            raise ValueError("the rows to learn from have only one class")
        outputs = len(self.target.labels) or self.answers.shape[1]
        sizes = np.array([len(self.columns), *(options.layers or ()), outputs], float)
        if (weights := sizes[:-1] @ sizes[1:]) > MAX_WEIGHTS:
            raise ValueError(
                f"these layers need {weights:,.0f} weights; the limit is {MAX_WEIGHTS:,}"
            )
        rows = self.values, self.target, self.answers
        model = fit_model(self.columns, *rows, options, self.weights, self.groups, self.stream)
        return replace(model, input_names=self.names)

    def columns_for(self, encoder: Encoder | None) -> list[pl.Series]:
        """The values that an encoder takes, if it was fitted to other rows of this table."""
        assert encoder is not None
        by_name = {values.name: values for values in self.values}
        return [by_name[column.name] for column in encoder.columns]

    def digest(self, hashes: Array | None = None, *more: Array) -> str:
        """Tells it from any other table. `hashes` are its `row_hashes`, if they are at hand."""
        digest = hashlib.sha256(repr((self.columns, self.target)).encode())
        hashes = row_hashes(self.values) if hashes is None and self.values else hashes
        for array in (hashes, self.answers, self.weights, self.groups, *more):
            digest.update(b"" if array is None else array.tobytes())
        return digest.hexdigest()


def check_classes(count: int) -> None:
    if count < 2:
        raise ValueError("the target has only one class, so there is nothing to tell apart")
    if count > MAX_CLASSES:
        raise ValueError(f"the target has {count:,} classes; the limit is {MAX_CLASSES:,}")


def check_targets(count: int) -> None:
    if count > MAX_TARGETS:
        raise ValueError(f"there are {count:,} targets; the limit is {MAX_TARGETS:,}")


def warn_unanswered(known: Array, tally: Tally | None = None) -> None:
    """Report the rows that are left out for want of a target, from the mask of the others."""
    with tallying(tally) as tally:
        tally.note_answers(known)


def group_numbers(cells: Cells, name: str | int) -> Array:
    """(rows,) integers, the same for the same value. A row without one is a group of its own."""
    keys = Tally().read(cells, infer(cells, name, "category"))
    ranks = keys.rank("dense").cast(pl.Int64).fill_null(0).to_numpy()
    return np.unique(np.where(ranks, ranks, -np.arange(len(keys))), return_inverse=True)[1]
