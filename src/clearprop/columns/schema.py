"""A column's kind and spelling, and the conversion of its cells to values."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, get_args

import numpy as np
import polars as pl

from clearprop.core.messages import InputError, Option
from clearprop.io.cells import Kind as Kind
from clearprop.io.coded import Coded, flattened
from clearprop.io.spellings import dates, numbers, words
from clearprop.io.spellings.numbers import Mark

DATETIME = pl.Datetime("us")
_MANY_ROWS = 2000


@dataclass(frozen=True)
class Column:
    """A column's kind, and how its cells are spelt. Model files store these fields by name."""

    name: str
    kind: Kind
    decimal: Mark | None = None  # what 1,234 means
    unit: str = ""  # "gb" for 8GB, "$" for $1,200
    day_first: bool | None = None  # what 01/02/2024 means
    digits: int = 0  # the length of zero-padded codes
    labels: tuple[str, ...] = ()  # words that are values: "none" as a category, "yes" as a number
    multiples: bool = False  # whether 5k is 5,000
    minutes: bool = False  # whether 58:30 is minutes and seconds
    first_year: int = dates.POSIX_FIRST_YEAR  # the earliest that two digits can mean
    zone: str = ""  # that of a time that names none
    verbatim: bool = False  # whether 250.1 and 250.10 are two categories

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise InputError(f"a column's kind is one of {get_args(Kind)}, not {self.kind!r}")

    @cached_property
    def number_spelling(self) -> numbers.NumberSpelling:
        return numbers.NumberSpelling(self.decimal or ".", self.unit, self.multiples, self.minutes)

    @cached_property
    def date_spelling(self) -> dates.DateSpelling:
        return dates.DateSpelling(self.day_first, self.first_year, self.zone)

    def key(self, cell: str) -> str | None:
        """A cell's category, or None if it is missing."""
        text = words.fold(cell, self.labels)
        return text if text is None or self.verbatim else words.key(text, self.digits)

    def value(self, cell: str) -> float | None:
        """A number, 0 or 1, or a date's microseconds. NaN is missing, and None cannot be read."""
        if (text := words.fold(cell)) is None:
            return math.nan
        if self.kind == "date":
            if self.day_first is None and text[4:5] != "-" and dates.is_ambiguous(text):
                raise unknown_order(self.name, text)
            return self.date_spelling.parse(text)
        if self.kind == "number" and (number := self.number_spelling.parse(text)) is not None:
            return number
        spelt_out = self.kind == "boolean" or self.labels or text in ("true", "false")
        return words.boolean(text) if spelt_out else None


class Converted(NamedTuple):
    """A column's values, with the count and an example of the cells that could not be read."""

    values: pl.Series
    unread: int = 0
    example: str | None = None


def convert_column(series: pl.Series, column: Column) -> Converted:
    """Read a series of any type as `column`: Float64, String keys, Boolean or Datetime in UTC.

    A cell's value depends only on the cell and on `column`. Missing cells, NaN included, become
    null. So do infinities and cells that cannot be read, and those are counted.
    """
    series, kind = series.alias(column.name), column.kind
    if native_kind(series) == kind:
        return _convert_native(series, column)
    if kind == "category":
        return Converted(Coded.of(series).map(column.key).series(column.name, pl.String))
    if kind == "number" and series.dtype == pl.String and len(series) > _MANY_ROWS:
        values = _finite(column.number_spelling.parse_regular(series)).rechunk()
        rest = np.flatnonzero(values.is_null() & series.is_not_null())
        others = _convert_text(series.gather(rest), column)
        return others._replace(values=values.scatter(rest, others.values) if len(rest) else values)
    return _convert_text(series, column)


def native_kind(series: pl.Series) -> Kind | None:
    """The kind that the series' type gives it, or None for text."""
    dtype = series.dtype
    if dtype.is_numeric():
        return "number"
    if dtype.is_temporal():
        return "number" if dtype in (pl.Duration, pl.Time) else "date"
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        what = t"{dtype}, not numbers, text, booleans or dates; convert it or leave it out"
        raise InputError(t"column {series.name!r} holds " + what, series.name)
    return "boolean" if dtype == pl.Boolean else None


def unknown_order(name: str, cell: str) -> InputError:
    return InputError(
        t"in column {name!r}, {cell!r} may have the day or the month first; "
        t"set {Option('day_first')}, or write the dates year first",
        name,
    )


def spellings(series: pl.Series, key: Callable[[str], str | None]) -> dict[str | None, str]:
    """Each category's most common spelling, for showing labels. A tie goes to the first."""
    counts: Counter[str] = Coded.of(series).map(words.trim).counts()
    common = {key(cell): cell for cell, _ in reversed(counts.most_common()) if cell is not None}
    common.pop(None, None)
    return common


def _convert_text(series: pl.Series, column: Column) -> Converted:
    cells = Coded.of(series)
    read = cells.map(column.value)
    dtype: Any = {"number": pl.Float64, "boolean": pl.Boolean, "date": DATETIME}[column.kind]
    plain = pl.Int64 if column.kind == "date" else pl.Float64
    values = read.map(lambda value: value + 0 if value == value else None)
    pairs = zip(cells.cells, read.cells, strict=True)
    failed = [cell is not None and value is None for cell, value in pairs]
    unread = cells.codes[np.take(failed, cells.codes)] if any(failed) else cells.codes[:0]
    example = cells.cells[unread[0]] if len(unread) else None
    return Converted(values.series(column.name, plain).cast(dtype), len(unread), example)


def _convert_native(series: pl.Series, column: Column) -> Converted:
    if column.kind == "boolean":
        return Converted(series)
    if column.kind == "date":
        if column.zone and not getattr(series.dtype, "time_zone", None):
            return _convert_text(series, column)
        microseconds = series if series.dtype == DATETIME else series.dt.epoch("us")
        return Converted(microseconds.cast(DATETIME))
    values = series if series.dtype == pl.Float64 else flattened(series).cast(pl.Float64)
    if series.dtype.is_integer() or (finite := _finite(values)) is values:
        return Converted(values)
    unread = values.filter(values.is_infinite())
    return Converted(finite, len(unread), str(unread[0]) if len(unread) else None)


def _finite(values: pl.Series) -> pl.Series:
    # A finite sum clears every value at once, and costs far less than a mask.
    return values if values.sum() * 0 == 0 else values.set(~values.is_finite(), None)
