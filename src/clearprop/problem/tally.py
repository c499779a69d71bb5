"""What went amiss in a table's cells, summed over its parts and told once."""

import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import polars as pl

from clearprop.columns.schema import Column
from clearprop.core.arrays import Array
from clearprop.io.cells import Cells

_MANY = 10
"""So many cells of a column cannot all be strays, gaps or new by chance."""


class Tally:
    def __init__(self) -> None:
        self._filled: Counter[Column] = Counter()
        self._unread: Counter[Column] = Counter()
        self._examples: dict[Column, str | None] = {}
        self._uninformed: Counter[Column] = Counter()
        self._informed: set[Column] = set()
        self._rows = self._answered = 0

    def values(self, cells: Cells, column: Column) -> pl.Series:
        """The column's values. Cells that cannot be read are missing, and counted."""
        values, unread, example = cells.convert(column)
        self._filled[column] += values.count()
        if unread:
            self._unread[column] += unread
            self._examples.setdefault(column, example)
        return values

    def note_input(self, column: Column, values: pl.Series, known: Collection[object]) -> None:
        """Note whether a model's input has any value, or any of its `known` categories."""
        if column in self._informed:
            return
        if any(cell and cell in known for cell in values) if known else values.count():
            self._informed.add(column)
        self._uninformed[column] += len(values)

    def note_answers(self, known: Array) -> None:
        """Count rows by the mask of those that have a target."""
        self._rows += len(known)
        self._answered += int(known.sum())

    def add(self, other: Tally) -> None:
        """Take in the tally of a later part."""
        self._filled += other._filled
        self._unread += other._unread
        self._examples = other._examples | self._examples
        self._uninformed += other._uninformed
        self._informed |= other._informed
        self._rows, self._answered = self._rows + other._rows, self._answered + other._answered

    def report(self) -> None:
        """Warn of what was counted, or refuse a table that is of no use."""
        for column, count in self._unread.items():
            example = self._examples[column]
            if count >= _MANY and not self._filled[column]:
                raise ValueError(
                    f"column {column.name!r} should hold {column.kind}s, not {example!r}"
                )
            warnings.warn(column.unread_note(count, example), stacklevel=2)
        for column, rows in self._uninformed.items():
            if rows >= _MANY and column not in self._informed:
                what = "no category that the model knows" if self._filled[column] else "no value"
                warnings.warn(f"column {column.name!r} has {what} in any row", stacklevel=2)
        if self._rows and not self._answered:
            raise ValueError("no row has a target: all are missing or NaN")
        if missing := self._rows - self._answered:
            warnings.warn(f"rows without a target, left out: {missing:,}", stacklevel=2)


@contextmanager
def tallying(tally: Tally | None = None) -> Iterator[Tally]:
    """The caller's tally, which the caller reports, or else one that reports after the block."""
    own = tally or Tally()
    yield own
    if tally is None:
        own.report()
