"""Decides each column's kind and spelling from the training cells."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import polars as pl

from clearprop.columns.profile import is_named_like_a_code
from clearprop.columns.schema import Column, Kind, native_kind, unknown_order
from clearprop.core.messages import InputError, Note, Option
from clearprop.io.cells import Cells
from clearprop.io.coded import Coded
from clearprop.io.spellings import dates, numbers, words
from clearprop.io.spellings.numbers import Mark

_HEAD_ROWS, _SAMPLE_CELLS = 200, 5000
# How every number and date begins. A column of words fails it, and so skips the parsers.
_MAY_BE_VALUE = re.compile(
    rf"(?s)\d|(?:[^a-z]|{numbers.CURRENCY}|{dates.FIRST_WORD}).*\d|{numbers.CURRENCY} *-$"
)
_LARGEST_EXACT = 2**53
"""Greater whole numbers share their float64 with their neighbours."""

type Texts = Counter[str]
"""Folded cells that are not missing, with their counts."""


def infer_columns(
    cells: Cells, names: Iterable[str | int], kinds: Mapping[str, Kind] = {}
) -> list[Column]:
    """Describe the named columns. `kinds` overrides their kinds, by their exact names.

    What a column's own cells leave open is settled by the options, or else by the other columns.
    """
    decimal, columns = cells.options.decimal or _file_mark(cells), []
    for series in map(cells.series, names):
        declared = cells.kinds.get(series.name)
        if not (declared or cells.options.format) and _holds_ids(series):
            declared = "category"
        column = infer_column(
            series,
            kinds.get(series.name, declared),
            decimal="." if declared == "number" else decimal,  # as a format writes its own numbers
            day_first=cells.options.day_first,
        )
        if column.kind == "number" and not column.decimal and series.dtype == pl.String:
            require_decimal(series, cells.options.separator)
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
    name, native = series.name, native_kind(series)
    if series.dtype in (pl.Categorical, pl.Enum) or _holds_long_codes(series):
        kind = kind or "category"
    if native and kind in (None, native):
        zone = getattr(series.dtype, "time_zone", None) or ""
        flags = series.dtype.is_integer() and (series.min(), series.max()) == (0, 1)
        labels = tuple(words.BOOLEANS) if flags else ()
        return Column(name, native, decimal, day_first=day_first, labels=labels, zone=zone)
    sample = series.drop_nulls()
    if len(sample) > _SAMPLE_CELLS:
        sample = sample.sample(_SAMPLE_CELLS, seed=0)
    trimmed = Coded.of(sample).map(words.trim)
    texts: Texts = trimmed.map(words.fold).counts()
    del texts[None]
    chosen = kind or _text_kind(sample, trimmed.counts(), texts)

    if chosen == "number":
        mark = numbers.proven_mark(series.cast(pl.String)) or decimal
        _, unit, multiples, minutes = numbers.NumberSpelling.of(trimmed.counts(), mark or ".")
        labels = tuple(words.BOOLEANS) if texts.keys() <= words.BOOLEANS.keys() else ()
        return Column(name, chosen, mark, unit, labels=labels, multiples=multiples, minutes=minutes)
    if chosen == "date":
        text = series.cast(pl.String)  # One late 13th of the month may settle the order.
        order = day_first if (shown := dates.proven_day_first(text)) is None else shown
        if order is None and (cell := next(filter(dates.is_ambiguous, dates.ordered(text)), None)):
            raise unknown_order(name, cell)
        return Column(name, chosen, **dates.DateSpelling.of(texts, order)._asdict())
    if chosen == "category" and not native:
        cells, declared = Coded.of(series).counts(), kind is not None
        labels = words.real_labels(cells, declared=declared)
        column = Column(name, chosen, digits=_code_length(texts), labels=labels)
        return replace(column, verbatim=_numbers_would_merge(cells, declared))
    return Column(name, chosen)


def require_decimal(text: pl.Series, separator: str | None) -> None:
    """Refuse to guess at `1,234` where the separator suggests decimal commas."""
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
    text = pl.concat(strings) if strings else pl.Series(dtype=pl.String)
    text = text.filter(text.str.contains("[0-9][.,][0-9]"))
    usual = cells.options.separator in (",", None)
    if usual:  # The separator has made no room for decimal commas, so a remark proves nothing.
        text = text.filter(~text.str.contains(r"\p{L}"))
    mark = None if text.is_empty() else numbers.proven_mark(text)
    if pl.Float64 in head.dtypes:
        return None if mark == "," else "."
    return mark or ("." if usual and not text.str.contains(",").any() else None)


def _holds_ids(series: pl.Series) -> bool:
    """Whether a frame's column is digits that were kept as text, under a name such as shop_id."""
    is_code = series.dtype == pl.String and is_named_like_a_code(series.name)
    return is_code and bool(series.str.contains(r"^\s*[0-9]*\s*$").all())


def _holds_long_codes(series: pl.Series) -> bool:
    """Whether it is whole numbers that repeat, or that float64 would merge, past its precision."""
    if not (series.dtype.is_integer() and series.count()):
        return False
    if max(abs(int(str(end))) for end in (series.min(), series.max())) <= _LARGEST_EXACT:
        return False
    distinct = series.n_unique()
    return 2 * distinct <= len(series) or series.cast(pl.Float64).n_unique() < 0.9 * distinct


def _text_kind(sample: pl.Series, trimmed: Counter[str], texts: Texts) -> Kind:
    if not texts:
        return "category"
    if len(texts) <= 2:
        found = {words.fold(cell, set(words.DOUBTFUL) - {"na"}) or "" for cell in trimmed} - {""}
        # A lone letter proves nothing: F may be female, and N north.
        if any(found <= set(pair) for pair in words.BOOLEAN_PAIRS) and len("".join(found)) > 1:
            return "boolean"
    texts = Counter({text: count for text, count in texts.items() if text not in numbers.WITHHELD})
    long = _taken(texts, re.compile("[0-9]{17,}").fullmatch)
    likely = _taken(texts, _MAY_BE_VALUE.match)
    if 2 * likely.total() < texts.total() or 2 * long.total() >= texts.total() or _is_codes(texts):
        return "category"
    spelling = numbers.NumberSpelling.of(trimmed, numbers.proven_mark(sample) or ".")
    amounts = _taken(texts, spelling.parse)
    if (texts - amounts).total() <= 1 and _mostly_read(texts, amounts):
        return "number"
    moments = _taken(texts, dates.DateSpelling().written)
    if moments.total() > 1:  # Beside dates, serial numbers are dates that have lost their format.
        moments = _taken(texts, dates.DateSpelling().parse)
    if moments.total() > amounts.total() and _mostly_read(texts, moments):
        return "date"
    if _mostly_read(texts, amounts):
        return "number"
    if 1 < len(units := sorted(numbers.units(texts))) <= 5 and len(texts) > 12:
        mixed = f"mixes the units {', '.join(units)}, so it is read as categories, not as numbers"
        Note(f"column {sample.name!r} {mixed}", sample.name).warn()
    return "category"


def _taken(texts: Texts, parse: Callable[[str], object]) -> Texts:
    return Counter({text: count for text, count in texts.items() if parse(text) is not None})


def _mostly_read(texts: Texts, read: Texts) -> bool:
    """Whether the unread cells are strays, rather than categories such as the last of 1, 2, 3+."""
    strays = texts - read
    share = strays.total() / texts.total()
    if share >= 0.5:
        return False
    if strays.total() <= 1 or share <= 0.02:
        return True
    return len(read) >= 12 and (share <= 0.1 or len(strays) <= 3)


def _is_codes(texts: Texts) -> bool:
    """Whether the cells are zero-padded codes. Two digits are more often a day, month or hour."""
    return all(map(str.isdecimal, texts)) and any(len(t) > 2 and t[0] == "0" for t in texts)


def _code_length(texts: Texts) -> int:
    lengths = set(map(len, texts))
    return lengths.pop() if len(lengths) == 1 and _is_codes(texts) else 0


def _numbers_would_merge(cells: Iterable[str | None], declared: bool) -> bool:
    """Whether codes such as 250.1 and 250.10 would get one key. 1 and 1.0 count if `declared`."""
    keys = Counter(map(words.key, {words.trim(cell) for cell in cells if cell}))
    return any(count > 1 and (declared or "." in key) for key, count in keys.items())
