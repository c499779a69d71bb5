"""Decides each column's kind and spelling from the training cells."""

from collections.abc import Iterable, Mapping

import polars as pl

from clearprop.columns.schema import (
    SAMPLE_CELLS,
    Column,
    Kind,
    folded,
    native_kind,
    require_day_first,
)
from clearprop.core.messages import InputError, Option
from clearprop.io.cells import Cells
from clearprop.io.spellings import dates, numbers, words
from clearprop.io.spellings.numbers import Mark

_HEAD_ROWS = 200
# How every number and date begins. A column of words fails it, and so skips the parsers.
_MAY_BE_VALUE = rf"(?s)^(?:\d|(?:[^a-z]|{numbers.CURRENCY}|{dates.FIRST_WORD}).*\d)"


def infer_columns(
    cells: Cells, names: Iterable[str | int], kinds: Mapping[str, Kind] = {}
) -> list[Column]:
    """Describe the named columns. `kinds` overrides their kinds, by their exact names.

    What a column's own cells leave open is settled by the options, or else by the other columns.
    """
    decimal, columns = cells.options.decimal or _file_mark(cells), []
    for series in map(cells.series, names):
        declared = cells.kinds.get(series.name)
        column = infer_column(
            series,
            kinds.get(series.name, declared),
            decimal="." if declared == "number" else decimal,  # as a format writes its own numbers
            day_first=cells.options.day_first,
        )
        if column.kind == "number" and not column.decimal and series.dtype == pl.String:
            require_decimal(folded(series), cells.options.separator)
        columns.append(column)
    return columns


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
    if (native := native_kind(series)) and kind in (None, native):
        return Column(name, native, decimal=decimal, day_first=day_first)
    if series.dtype in (pl.Categorical, pl.Enum):
        kind = kind or "category"
    sample = series.drop_nulls()
    if sampled := len(sample) > SAMPLE_CELLS:
        sample = sample.sample(SAMPLE_CELLS, seed=0)
    text = folded(sample).drop_nulls()
    chosen = kind or _text_kind(sample, text)

    if chosen == "number":
        mark = numbers.proven_mark(text)
        if sampled and not mark:
            mark = numbers.proven_mark(folded(series))
        labels = tuple(words.BOOLEANS) if words.are_booleans(text) else ()
        return Column(name, chosen, mark or decimal, numbers.common_unit(text), labels=labels)
    if chosen == "date":
        text = folded(series)  # One late 13th of the month may settle the order.
        if (shown := dates.proven_day_first(text)) is None and day_first is None:
            require_day_first(text)
        return Column(name, chosen, day_first=day_first if shown is None else shown)
    if chosen == "category" and not native:
        labels = words.real_labels(series, declared=kind is not None)
        return Column(name, chosen, digits=_code_length(text), labels=labels)
    return Column(name, chosen)


def require_decimal(text: pl.Series, separator: str | None) -> None:
    """Refuse to guess at a folded `1,234` where the separator suggests decimal commas."""
    if separator in (",", None):
        return
    if len(cells := numbers.ambiguous(text)) and (separator == ";" or "," in cells[0]):
        raise InputError(
            t"in column {text.name!r}, the mark in {cells[0]!r} may set off decimals or "
            t"thousands; set {Option('decimal')} to '.' or ','",
            text.name,
        )


def _file_mark(cells: Cells) -> Mark | None:
    """The decimal mark that the first rows of all the columns show."""
    head = cells.frame.head(_HEAD_ROWS)
    strings = [series for series in head if series.dtype == pl.String]
    text = words.fold(pl.concat(strings)) if strings else pl.Series(dtype=pl.String)
    text = text.filter(text.str.contains("[0-9][.,][0-9]"))
    mark = None if text.is_empty() else numbers.proven_mark(text)
    if pl.Float64 in head.dtypes:
        return None if mark == "," else "."
    # Where the separator has not made room for decimal commas, a point is a decimal point.
    plain = cells.options.separator in (",", None) and not text.str.contains(",").any()
    return mark or ("." if plain else None)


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
