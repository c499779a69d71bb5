"""Reads columns from a table's partitions, and reports once what was wrong with their cells."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import polars as pl

from clearprop.columns.encoder import Encoder, Values
from clearprop.columns.inference import require_decimal
from clearprop.columns.novelty import MANY, Novelty
from clearprop.columns.schema import Column, convert_column, native_kind
from clearprop.core.messages import InputError, Note
from clearprop.io.cells import Cells
from clearprop.io.coded import Coded
from clearprop.io.spellings import dates, numbers, words
from clearprop.io.table import Table


class ColumnReader:
    """Converts cells, and counts their faults over all partitions.

    Without a `table`, it applies each `Column` as it is, and can be pickled. With one, it reads
    that later table, in which an option or a column's own cells may show another spelling.
    """

    def __init__(self, table: Table | None = None) -> None:
        self._table = table
        self._shown: dict[tuple[str, object], Any] = {}
        self._notes: dict[Column, Note] = {}
        self._filled: Counter[Column] = Counter()
        self._unread: Counter[Column] = Counter()
        self._examples: dict[Column, str | None] = {}
        self.novelty = Novelty()

    def __enter__(self) -> Self:
        """The block ends with a `report`, unless it fails."""
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self.report()

    def read(self, cells: Cells, column: Column) -> pl.Series:
        """The column's values. Cells that cannot be read become missing, and are counted."""
        series, spelt = cells.series(column.name), column
        if self._table is not None and native_kind(series) is None:
            series = series.cast(pl.String)
            if column.kind == "number":
                if cells.options.format == "xlsx" and column.unit != "%":
                    series = series.str.replace("%$", "e-2")  # Training had the stored fractions.
                spelt = self._number_spelling(cells, series, column)
            elif column.kind == "date":
                spelt = self._date_spelling(cells, series, column)
        values, unread, example = convert_column(series, spelt)
        self._filled[column] += values.count()
        if unread:
            self._unread[column] += unread
            self._examples.setdefault(column, example)
        return values

    def read_inputs(self, cells: Cells, encoder: Encoder) -> list[Values]:
        return [self._input(cells, column) for column in encoder.columns]

    def add(self, other: Self) -> None:
        """Add the counts of a later partition's reader."""
        self._filled += other._filled
        self._unread += other._unread
        self._examples = other._examples | self._examples

    def report(self) -> None:
        """Warn of what was counted. Raise if a column holds nothing of its kind."""
        for note in self._notes.values():
            note.warn()
        for column, count in self._unread.items():
            name, kind, example = column.name, column.kind, self._examples[column]
            if count >= MANY and not self._filled[column]:
                raise InputError(t"column {name!r} should hold {kind}s, not {example!r}", name)
            Note(
                t"column {name!r}: {count:,} of its cells, such as {example!r}, could not be read "
                t"as a {kind} and count as missing",
                name,
            ).warn()
        self.novelty.report()

    def _input(self, cells: Cells, column: Column) -> Values:
        if column.kind != "category":
            return self.read(cells, column)
        native_kind(series := cells.series(column.name))  # It refuses a column of lists.
        return Coded.of(series).map(column.key)

    def _number_spelling(self, cells: Cells, text: pl.Series, column: Column) -> Column:
        if cells.kinds.get(text.name) == "number":  # A format writes its own numbers so.
            return replace(column, decimal=".")
        if not (_has_digits(text) or self._first(cells, text, _has_digits)):
            return replace(column, labels=tuple(words.BOOLEANS))  # 1 and 0 came back as yes and no.
        if not column.unit and (signs := self._first(cells, text, _currencies)) and len(signs) > 1:
            raise InputError(t"column {text.name!r} mixes {' and '.join(signs)}", text.name)
        if not len(ambiguous := numbers.ambiguous(text)):
            return column
        mark = self._first(cells, text, numbers.proven_mark) or cells.options.decimal
        if not (mark or column.decimal):
            require_decimal(text, cells.options.separator)
        if mark and mark != (column.decimal or "."):
            self._note_change(column, f"{mark!r} as the decimal mark", ambiguous[0])
        return replace(column, decimal=mark or column.decimal)

    def _date_spelling(self, cells: Cells, text: pl.Series, column: Column) -> Column:
        if not (ordered := dates.ordered(text)):
            return column
        shown = self._first(cells, text, dates.proven_day_first)
        if (day_first := cells.options.day_first if shown is None else shown) is None:
            return column
        if column.day_first not in (None, day_first):
            self._note_change(column, f"the {'day' if day_first else 'month'} first", ordered[0])
        return replace(column, day_first=day_first)

    def _first[T](
        self, cells: Cells, series: pl.Series, show: Callable[[pl.Series], T | None]
    ) -> T | None:
        """The first result of `show` that is not None, for this column in any partition."""
        assert self._table is not None
        name = cells.original_names.get(series.name, series.name)
        if (name, show) not in self._shown:
            results = (show(each.read().series(name).cast(pl.String)) for each in self._table)
            self._shown[name, show] = next((each for each in results if each is not None), None)
        result: T | None = self._shown[name, show]
        return result

    def _note_change(self, column: Column, spelling: str, example: str) -> None:
        name = column.name
        text = t"column {name!r} is read with {spelling} (as in {example!r}), unlike in training"
        self._notes.setdefault(column, Note(text, name))


def _currencies(text: pl.Series) -> list[str]:
    return sorted(text.str.extract(f"(?i)({numbers.CURRENCY})").drop_nulls().unique())


def _has_digits(text: pl.Series) -> bool | None:
    return text.str.contains("[0-9]").any() or None
