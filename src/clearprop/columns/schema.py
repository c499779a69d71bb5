"""What a column holds, and how to read any spelling of it as the same values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

import polars as pl

from clearprop.io.spellings import dates, numbers, words
from clearprop.io.spellings.numbers import Mark

Kind = Literal["number", "category", "boolean", "date"]
Ask = Callable[[Callable[[pl.Series], Any]], Any]
"""Puts a question to each part of a column, and gives the first answer other than None."""

_SAMPLE_CELLS = 10_000
# How every number and date begins. It spares a column of words the parsers.
_MAY_BE_VALUE = rf"(?s)^(?:\d|(?:[^a-z]|{numbers.CURRENCY}|{dates.FIRST_WORD}).*\d)"


@dataclass(frozen=True, slots=True)
class Column:
    """A column's kind, and what training learnt of its spelling.

    The spelling settles only what later cells leave open, such as a lone `1,234` or `01/02/2024`.
    """

    name: str
    kind: Kind
    decimal: Mark | None = None
    unit: str = ""  # "gb" for 8GB, "$" for $1,200
    day_first: bool | None = None
    digits: int = 0  # the length of zero-padded codes
    labels: tuple[str, ...] = ()  # words such as "none" that are categories here, not missing

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise ValueError(f"a column's kind is one of {get_args(Kind)}, not {self.kind!r}")

    def unread_note(self, count: int, example: str | None) -> str:
        return (
            f"column {self.name!r}: {count:,} of its cells, such as {example!r}, could not be read "
            f"as a {self.kind} and count as missing"
        )


class Converted(NamedTuple):
    """A column's values, and the cells that held something else and are now null."""

    values: pl.Series
    unread: int = 0
    example: str | None = None


def infer_column(
    series: pl.Series,
    kind: Kind | None = None,
    *,
    decimal: Mark | None = None,
    day_first: bool | None = None,
) -> Column:
    """Describe a series of any type. `kind` overrides the choice of kind.

    `decimal` and `day_first` settle what the cells leave open.
    """
    name = series.name
    if (native := _native_kind(series)) and kind in (None, native):
        return Column(name, native, decimal=decimal, day_first=day_first)
    if series.dtype in (pl.Categorical, pl.Enum):
        kind = kind or "category"
    series = _flatten(series)
    sample = series.drop_nulls()
    if len(sample) > _SAMPLE_CELLS:
        sample = sample.sample(_SAMPLE_CELLS, seed=0)
    text = words.fold(sample).drop_nulls()
    chosen = kind or _text_kind(sample, text)

    if chosen == "number":
        mark = numbers.proven_mark(text) or decimal
        return Column(name, chosen, decimal=mark, unit=numbers.common_unit(text))
    if chosen == "date":
        text = _each_distinct(series, words.fold)  # one late 13th of the month may settle it
        return Column(name, chosen, day_first=_day_first(text, day_first))
    if chosen == "category" and not native:
        labels = words.real_labels(series, declared=kind is not None)
        return Column(name, chosen, digits=_code_length(text), labels=labels)
    return Column(name, chosen)


def convert_column(
    series: pl.Series,
    column: Column,
    *,
    decimal: Mark | None = None,
    day_first: bool | None = None,
    ask: Ask | None = None,
) -> Converted:
    """Read a series of any type as `column`: Float64, String keys, Boolean or Datetime in UTC.

    Missing cells, NaN included, become null. So do infinities and cells that cannot be read, and
    those are counted. An ambiguous cell follows the rest of the series, then `decimal` or
    `day_first`, then the column's spelling in training. Where the series is only a part of its
    column, `ask` stands for the rest of the series.
    """
    series = series.alias(column.name)
    if _native_kind(series) == column.kind:
        return _convert_native(series, column.kind)
    series = _flatten(series)
    if column.kind == "category":
        return Converted(_each_distinct(series, lambda cells: _keys(cells, column)))
    text = _each_distinct(series, words.fold)
    if column.kind == "number":
        if ask:
            shown = ask(shown_mark) if len(numbers.ambiguous(text)) else None
        else:
            shown = numbers.proven_mark(text)
        mark = shown or decimal or column.decimal or "."
        values = _finite(_each_distinct(text, partial(numbers.parse, mark=mark, unit=column.unit)))
        if not values.count():  # a column of 1 and 0 may come back as true and false
            truths = _each_distinct(text, words.booleans).cast(pl.Float64)
            values = values if truths.count() and ask and ask(_shows_digits) else truths
    elif column.kind == "boolean":
        values = _each_distinct(text, words.booleans)
    else:
        order = _day_first(text, column.day_first if day_first is None else day_first, ask)
        values = _each_distinct(text, partial(dates.parse, day_first=bool(order)))
        if values.count() < text.count():
            values = values.fill_null(dates.parse_numbers(text))
    return _with_unread(values.alias(column.name), series, text.is_not_null())


def shown_mark(series: pl.Series) -> Mark | None:
    """The decimal mark that cells of any type show."""
    return numbers.proven_mark(_each_distinct(_flatten(series), words.fold))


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
    return _each_distinct(_flatten(series), lambda cells: _keys(cells, column).replace(common))


def _keys(series: pl.Series, column: Column) -> pl.Series:
    return words.keys(words.fold(series, column.labels), column.digits)


def _each_distinct(series: pl.Series, read: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`read(series)`, reading each distinct cell once if the series is long and repeats itself."""
    if len(series) <= _SAMPLE_CELLS or 2 * series.head(_SAMPLE_CELLS).n_unique() > _SAMPLE_CELLS:
        return read(series)
    text = series.cast(pl.String)
    distinct = text.drop_nulls().unique()
    values = read(distinct)
    if values.equals(distinct, check_dtypes=True):
        return text
    return text.replace_strict(distinct, values, default=None, return_dtype=values.dtype)


def _native_kind(series: pl.Series) -> Kind | None:
    """The kind that the series' type gives it, or None for text."""
    dtype = series.dtype
    if dtype.is_numeric():
        return "number"
    if dtype.is_temporal():
        return "number" if dtype in (pl.Duration, pl.Time) else "date"
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        raise ValueError(
            f"column {series.name!r} holds {dtype}, not numbers, text, booleans or dates; "
            "convert it or leave it out"
        )
    return "boolean" if dtype == pl.Boolean else None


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


def _text_kind(cells: pl.Series, text: pl.Series) -> Kind:
    """The kind of a column of text, from its `cells` and their folded `text` without nulls."""
    if text.is_empty():
        return "category"
    if text.n_unique() <= 2:
        found = set(words.fold(cells, set(words.DOUBTFUL) - {"na"}).drop_nulls().unique())
        # A lone letter proves nothing: F may be female, and N north.
        if any(found <= set(pair) for pair in words.BOOLEAN_PAIRS) and len("".join(found)) > 1:
            return "boolean"
    if 2 * text.str.contains(_MAY_BE_VALUE).sum() < len(text) or _is_codes(text):
        return "category"
    mark = numbers.proven_mark(text) or "."
    amounts = numbers.parse(text, mark, numbers.common_unit(text))
    if amounts.null_count() <= 1 and _mostly_read(text, amounts):
        return "number"
    written = dates.parse(text, day_first=True).fill_null(dates.parse(text, day_first=False))
    # Beside dates, serial numbers are dates that have lost their format.
    moments = written.fill_null(dates.parse_numbers(text)) if written.count() > 1 else written
    if moments.count() > amounts.count() and _mostly_read(text, moments):
        return "date"
    return "number" if _mostly_read(text, amounts) else "category"


def _mostly_read(text: pl.Series, values: pl.Series) -> bool:
    """Whether the unread cells are strays, rather than categories such as the last of 1, 2, 3+."""
    strays = text.filter(values.is_null())
    share = len(strays) / len(text)
    if share >= 0.5:
        return False
    if len(strays) <= 1 or share <= 0.02:
        return True
    return values.n_unique() > 12 and (share <= 0.1 or strays.n_unique() <= 3)


def _is_codes(text: pl.Series) -> bool:
    """Whether the cells are zero-padded codes. Two digits are more often a day, month or hour."""
    return text.str.contains("^0[0-9]{2,}$").any() and text.str.contains("^[0-9]+$").all()


def _code_length(text: pl.Series) -> int:
    lengths = text.str.len_bytes().unique()
    return int(lengths[0]) if len(lengths) == 1 and _is_codes(text) else 0


def _shown_order(series: pl.Series) -> bool | None:
    return dates.proven_day_first(_each_distinct(_flatten(series), words.fold))


def _shows_digits(series: pl.Series) -> bool | None:
    return _flatten(series).cast(pl.String).str.contains("[0-9]").any() or None


def _day_first(text: pl.Series, otherwise: bool | None, ask: Ask | None = None) -> bool | None:
    proven = dates.proven_day_first(text)
    if ask and len(dates.ambiguous(text)):
        whole = ask(_shown_order)
        proven = next((order for order in (whole, otherwise, proven) if order is not None), None)
    if proven is not None:
        return proven
    if otherwise is None and len(open_cells := dates.ambiguous(text)):
        raise ValueError(
            f"in column {text.name!r}, {open_cells[0]!r} may have the day or the month first; "
            "set the option day_first, or write the dates year first"
        )
    return otherwise
