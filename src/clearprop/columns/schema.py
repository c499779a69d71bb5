"""A column's kind and spelling, and the conversion of its cells to values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, get_args

import polars as pl

from clearprop.core.messages import InputError, Option
from clearprop.io.cells import Kind as Kind
from clearprop.io.spellings import dates, numbers, words
from clearprop.io.spellings.numbers import Mark

SAMPLE_CELLS = 10_000


@dataclass(frozen=True, slots=True)
class Column:
    """A column's kind, and how its cells are spelt. Model files store these fields by name."""

    name: str
    kind: Kind
    decimal: Mark | None = None  # what 1,234 means
    unit: str = ""  # "gb" for 8GB, "$" for $1,200
    day_first: bool | None = None  # what 01/02/2024 means
    digits: int = 0  # the length of zero-padded codes
    labels: tuple[str, ...] = ()  # words that are values: "none" as a category, "yes" as a number

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise InputError(f"a column's kind is one of {get_args(Kind)}, not {self.kind!r}")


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
    series = series.alias(column.name)
    if native_kind(series) == column.kind:
        return _convert_native(series, column.kind)
    if column.kind == "category":
        return Converted(_each_distinct(series, partial(_keys, column=column)))
    text = folded(series)
    values = _each_distinct(text, partial(_parse, column=column)).alias(column.name)
    return _with_unread(values, _flatten(series), text.is_not_null())


def folded(series: pl.Series) -> pl.Series:
    """Cells of any type as trimmed, lower-case text, which is what the parsers take."""
    return _each_distinct(series, words.fold)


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


def require_day_first(text: pl.Series) -> None:
    """Refuse folded cells that cannot be read without knowing whether the day comes first."""
    if len(cells := dates.ambiguous(text)):
        raise InputError(
            t"in column {text.name!r}, {cells[0]!r} may have the day or the month first; "
            t"set {Option('day_first')}, or write the dates year first",
            text.name,
        )


def spellings(series: pl.Series, column: Column) -> dict[str, str]:
    """Each category key's most common spelling, for showing labels. A tie goes to the first."""
    counts = _flatten(series).to_frame("cell").group_by("cell", maintain_order=True).len()
    cells = counts["cell"]
    return dict(
        counts.with_columns(key=_keys(cells, column), cell=words.trim(cells))
        .drop_nulls()
        .group_by("key", "cell", maintain_order=True)
        .sum()
        .sort("len", descending=True, maintain_order=True)
        .unique("key", keep="first", maintain_order=True)
        .select("key", "cell")
        .iter_rows()
    )


def respelt(series: pl.Series, column: Column) -> pl.Series:
    """A column of categories, with each cell in its category's most common spelling."""
    common = spellings(series, column)
    return _each_distinct(series, lambda cells: _keys(cells, column).replace(common))


def _parse(text: pl.Series, column: Column) -> pl.Series:
    if column.kind == "boolean":
        return words.booleans(text)
    if column.kind == "number":
        values = _finite(numbers.parse(text, column.decimal or ".", column.unit))
        return values.fill_null(words.booleans(text).cast(float)) if column.labels else values
    values = dates.parse(text, day_first=bool(column.day_first))
    if column.day_first is None:
        require_day_first(text)
        if values.count() < text.count():
            values = values.fill_null(dates.parse(text, day_first=True))
    return values.fill_null(dates.parse_numbers(text)) if values.count() < text.count() else values


def _keys(series: pl.Series, column: Column) -> pl.Series:
    return words.keys(words.fold(series, column.labels), column.digits)


def _each_distinct(series: pl.Series, read: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`read(series)`, reading each distinct cell once if the series is long and repeats itself."""
    series = _flatten(series)
    if len(series) <= SAMPLE_CELLS or 2 * series.head(SAMPLE_CELLS).n_unique() > SAMPLE_CELLS:
        return read(series)
    text = series.cast(pl.String)
    distinct = text.drop_nulls().unique(maintain_order=True)
    values = read(distinct)
    if values.equals(distinct, check_dtypes=True):
        return text
    return text.replace_strict(distinct, values, default=None, return_dtype=values.dtype)


def _flatten(series: pl.Series) -> pl.Series:
    """The series in a type that can be cast to text: times become seconds, and zones UTC."""
    if series.dtype == pl.Time:
        return series.cast(pl.Int64) / 1e9
    if series.dtype == pl.Duration:
        return series.dt.total_seconds(fractional=True)
    if isinstance(series.dtype, pl.Datetime) and series.dtype.time_zone:
        return series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return series


def _convert_native(series: pl.Series, kind: Kind) -> Converted:
    if kind == "boolean":
        return Converted(series)
    if kind == "date":
        return Converted(_flatten(series).cast(dates.DATETIME))
    values = series if series.dtype == pl.Float64 else _flatten(series).cast(pl.Float64)
    if (finite := _finite(values)) is values:
        return Converted(values)
    return _with_unread(finite, values, values.is_infinite())


def _finite(values: pl.Series) -> pl.Series:
    # A finite sum clears every value at once, and costs far less than a mask.
    return values if values.sum() * 0 == 0 else values.set(~values.is_finite(), None)


def _with_unread(values: pl.Series, cells: pl.Series, filled: pl.Series) -> Converted:
    unread = cells.filter(filled & values.is_null())
    return Converted(values, len(unread), str(unread[0]) if len(unread) else None)
